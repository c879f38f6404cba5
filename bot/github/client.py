"""GitHub's API through PyGithub, as an App or with a token. Nothing is repeated behind the caller's back."""

import base64
import json
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urljoin

import requests
from github import Auth, Github, GithubException

from bot.settings import Settings
from runner.formats.problem import Problem

Json = dict[str, Any]
_API_VERSION = "2022-11-28"  # later ones drop `merge_commit_sha`
_PAGE, _MOST_PAGES = 100, 51
_TIMEOUT_S, _MOST_REDIRECTS = 20, 3
_TOKEN_LIFE_S = 50 * 60  # an installation's token lasts an hour


class Unavailable(Exception):
    """A fault that passes: a 5xx, a rate limit or a lost connection. A request may have taken effect all the same."""

    def __init__(self, reason: str, wait_s: float = 0) -> None:
        super().__init__(reason)
        self.wait_s = wait_s


class Refused(Problem):
    def __init__(self, status: int, what: str, message: str) -> None:
        super().__init__("github_refused", status=status, what=what, message=message)
        self.status = status


class BadCredentials(Refused):
    """A token that was rotated or revoked. The operator mends that, so the service waits it out."""


def _translated(error: GithubException, path: str) -> Exception:
    headers = {key.lower(): value for key, value in (error.headers or {}).items()}
    message = str(error.data.get("message", "")) if isinstance(error.data, dict) else ""
    if error.status == 401:
        return BadCredentials(401, path, message)
    is_limited = (
        "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0" or "rate limit" in message.lower()
    )
    if error.status == 429 or (error.status == 403 and is_limited):
        reset_s = (
            float(headers["x-ratelimit-reset"]) - time.time()
            if headers.get("x-ratelimit-remaining") == "0" and "x-ratelimit-reset" in headers
            else 60
        )
        return Unavailable("rate limit", float(headers.get("retry-after", reset_s)))
    return Unavailable(f"status {error.status}") if error.status >= 500 else Refused(error.status, path, message)


class GitHub:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.github_api_url.rstrip("/")
        self._token = settings.github_token.get_secret_value() if settings.github_token else None
        self._app: Auth.AppAuth | None = None
        if settings.github_app_id and settings.github_app_key:
            key = settings.github_app_key.get_secret_value()
            try:
                self._app = Auth.AppAuth(
                    str(settings.github_app_id), key if "-----" in key else Path(key).expanduser().read_text()
                )
                self._app.create_jwt()
            except Exception as error:
                raise Problem("bad_app_key", error=type(error).__name__) from None
        self._tokens: dict[str, tuple[str, float]] = {}
        self._local = threading.local()  # PyGithub's client is not thread-safe
        self._quiet_until: dict[str, float] = defaultdict(float)  # by credential, since each has a limit of its own

    @property
    def is_app(self) -> bool:
        return self._app is not None

    @property
    def limited_until(self) -> float:
        """On the monotonic clock: when the last of the rate limits that were met ends."""
        return max(self._quiet_until.values(), default=0)

    def token(self, repo: str | None) -> str | None:
        if not self._app or not repo:
            return self._token
        token, until = self._tokens.get(repo, ("", 0.0))
        if until < time.monotonic():
            installation = self.as_app("GET", f"/repos/{repo}/installation")[1]["id"]
            token = self.as_app("POST", f"/app/installations/{installation}/access_tokens")[1]["token"]
            self._tokens[repo] = token, time.monotonic() + _TOKEN_LIFE_S
        return token

    def _send(
        self, authorization: str | None, verb: str, path: str, query: Json | None, body: Json | None
    ) -> tuple[Json, Any]:
        credential = "the App" if (authorization or "").startswith("Bearer") else authorization or ""
        if (wait_s := self._quiet_until[credential] - time.monotonic()) > 0:
            raise Unavailable("rate limit", wait_s)
        if not hasattr(self._local, "client"):
            pace: Json = {"seconds_between_requests": None, "seconds_between_writes": None}
            self._local.client = Github(
                base_url=self._url, retry=None, timeout=_TIMEOUT_S, user_agent="perfbot", **pace
            )
        headers = {"X-GitHub-Api-Version": _API_VERSION, "Accept": "application/vnd.github+json"}
        headers |= {"Authorization": authorization} if authorization else {}
        try:
            answer = self._following(verb, path, query, headers, body)
        except GithubException as error:
            if isinstance(translated := _translated(error, path), Unavailable) and translated.wait_s:
                self._quiet_until[credential] = time.monotonic() + min(translated.wait_s, 3600)
            if isinstance(translated, BadCredentials):
                self._tokens.clear()
            raise translated from None
        except (requests.RequestException, ValueError, RuntimeError) as error:
            raise Unavailable(type(error).__name__) from None
        return answer

    def _following(
        self, verb: str, path: str, query: Json | None, headers: Json, body: Json | None
    ) -> tuple[Json, Any]:
        """A write to a repository that has moved is answered with 307, which PyGithub takes for a success."""
        for _ in range(_MOST_REDIRECTS):
            status, answered, text = self._local.client.requester.requestJson(verb, path, query, dict(headers), body)
            data = json.loads(text) if text and (status < 300 or text.startswith("{")) else None
            if status < 300:
                return answered, data
            target = urljoin(f"{self._url}/", answered.get("location", ""))
            if status not in (302, 307, 308) or not target.startswith(f"{self._url}/"):  # the token stays with its host
                break
            path, query = target, None
        raise GithubException(status, data, answered)

    def as_app(self, verb: str, path: str, query: Json | None = None) -> tuple[Json, Any]:
        """Headers and body."""
        assert self._app
        return self._send(f"Bearer {self._app.create_jwt()}", verb, path, query, None)

    def request(
        self, verb: str, path: str, body: Json | None = None, query: Json | None = None, *, repo: str | None = None
    ) -> Any:
        token = self.token(repo)
        return self._send(token and f"token {token}", verb, path, query, body)[1]

    def gist(self, path: str) -> Any:
        """An App's token, which that of a workflow is too, cannot read gists. They are public, so none is needed."""
        try:
            return self.request("GET", f"/gists/{path}")
        except Refused as refused:
            if refused.status != 403:
                raise
            return self._send(None, "GET", f"/gists/{path}", None, None)[1]

    def repo(self, name: str, *, through: str | None = None) -> "Repo":
        """`through` is the repository whose installation gives the token, for reading another that is public."""
        return Repo(self, name, through or name)


class Repo:
    def __init__(self, github: GitHub, name: str, through: str) -> None:
        self.github, self.name, self._through = github, name, through

    def send(self, verb: str, path: str, body: Json | None = None, query: Json | None = None) -> Any:
        return self.github.request(verb, f"/repos/{self.name}{path}", body, query, repo=self._through)

    def get(self, path: str, **query: object) -> Any:
        return self.send("GET", path, query=dict(query) or None)

    def find(self, path: str, **query: object) -> Any:
        """None where it does not exist."""
        try:
            return self.get(path, **query)
        except Refused as refused:
            if refused.status in (404, 410):
                return None
            raise

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        for page in range(1, _MOST_PAGES + 1):
            items = self.get(path, per_page=_PAGE, page=page, **query)
            yield from items
            if len(items) < _PAGE:
                return

    def git_token(self) -> str | None:
        return self.github.token(self._through)

    def can_write(self, login: str) -> bool:
        """`author_association` and labels are no permissions, so GitHub is asked."""
        found = self.find(f"/collaborators/{quote(login, safe='')}/permission") if login else None
        return bool(found and found.get("permission") in ("admin", "maintain", "write"))

    def file(self, path: str, ref: str | None = None) -> bytes | None:
        """From the default branch, unless `ref` is given."""
        found = self.find(f"/contents/{quote(path)}", **({"ref": ref} if ref else {}))
        return base64.b64decode(found["content"]) if isinstance(found, dict) and "content" in found else None
