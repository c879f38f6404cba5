"""Make GitHub show what the replies table says: each comment, check run and issue exactly once."""

import logging
import secrets
import threading
import time

import sqlalchemy as sa

from bot.database import Database, Row
from bot.github.client import BadCredentials, GitHub, Refused, Repo, Unavailable
from bot.service.intake import backoff_s
from bot.settings import Settings
from bot.tables import replies
from bot.threads.thread import MARKER
from runner.sandboxes.folders import try_lock

log = logging.getLogger(__name__)
PATIENCE_S = 300  # of a process that is about to end, for an outage of GitHub's to pass
_LONGEST_LIMIT_S, _LAST_WORDS_S = 3660, 5  # a cancelled workflow leaves its step 7.5 s
_MOST_REFUSALS = 5  # a locked or deleted thread stays that way
# For each kind of reply: where it is posted, where it is edited, and the key by which GitHub's answer names it.
_ROUTES = {
    "comment": ("/issues/{}/comments", "/issues/comments", "id"),
    "check": ("/check-runs", "/check-runs", "id"),
    "issue": ("/issues", "/issues", "number"),
}


class Outbox:
    def __init__(self, settings: Settings, store: Database, github: GitHub) -> None:
        self._store, self._github, self._lock = store, github, settings.data_dir / "outbox.lock"
        # Several events may share a data folder, each with a token for its own repository.
        self._is_unsent = replies.c.pending & sa.func.lower(replies.c.repo).in_([r.lower() for r in settings.repos])

    def _set(self, reply: Row, **values: object) -> None:
        self._store.change(replies.update().where(replies.c.key == reply.key).values(values))

    def send_due(self) -> bool:
        """False when there was nothing to send, or another process is sending."""
        with open(self._lock, "a") as lock:
            return try_lock(lock.fileno()) and self._send_batch()

    def _send_batch(self) -> bool:
        query = sa.select(replies.c.key).where(self._is_unsent, replies.c.retry_at <= time.time())
        due = self._store.rows(query.order_by(replies.c.ticket).limit(50))
        for (key,) in due:
            reply = self._store.rows(replies.select().where(replies.c.key == key))[0]
            try:
                self._send(reply, self._github.repo(reply.repo))
                self._set(reply, pending=replies.c.version != reply.version, failures=0)
            except sa.exc.SQLAlchemyError:
                raise
            except Exception as error:  # whatever one reply meets, those behind it are sent
                # Bad credentials get mended, and a token cannot make check runs at all.
                is_final = not isinstance(error, Unavailable | BadCredentials)
                is_hopeless = isinstance(error, Refused) and key.startswith("check")
                gives_up = is_final and (reply.failures >= _MOST_REFUSALS or is_hopeless)
                wait_s = max(backoff_s(reply.failures + 1), error.wait_s if isinstance(error, Unavailable) else 0)
                self._set(
                    reply,
                    pending=not gives_up,
                    failures=reply.failures + 1,
                    retry_at=time.time() + wait_s * (not gives_up),
                )
                log.warning(
                    "reply dropped" if gives_up else "reply delayed", extra={"reply": key, "reason": str(error)}
                )
        return bool(due)

    def has_unsent(self) -> bool:
        return self._store.row(sa.select(replies.c.key).where(self._is_unsent).limit(1)) is not None

    def send_all(self, cancel: threading.Event | None = None) -> bool:
        """For a process that is about to end. It waits out a rate limit. False if something is still unsent."""
        started, is_cancelled = time.monotonic(), False
        deadline = started + PATIENCE_S
        while self.has_unsent() and time.monotonic() < deadline:
            if not is_cancelled:
                is_cancelled = bool(cancel and cancel.is_set())
                limited = min(self._github.limited_until + _LAST_WORDS_S, started + _LONGEST_LIMIT_S)
                deadline = time.monotonic() + _LAST_WORDS_S if is_cancelled else max(deadline, limited)
            if not self.send_due():
                time.sleep(0.2)
        return not self.has_unsent()

    def _send(self, reply: Row, api: Repo) -> None:
        kind = reply.key.partition("-")[0]
        collection, item, identity = _ROUTES[kind]

        def content(nonce: str) -> dict[str, object]:
            mark = (
                {"external_id": nonce}
                if kind == "check"
                else {"body": f"{reply.content['body']}\n{MARKER} {nonce} -->"}
            )
            return {**reply.content, **mark}

        if remote_id := reply.remote_id or (reply.nonce and self._find(reply, api, kind)):
            try:
                edit = {key: value for key, value in content(reply.nonce).items() if key not in ("head_sha", "title")}
                api.send("PATCH", f"{item}/{remote_id}", edit)
                self._set(reply, remote_id=remote_id)
                return
            except Refused as refused:
                if refused.status != 404:  # deleted, so it is posted anew
                    raise
        nonce = reply.nonce if reply.nonce and not remote_id else f"{reply.number}-{secrets.token_hex(12)}"
        self._set(reply, nonce=nonce, remote_id=None)
        self._set(reply, remote_id=api.send("POST", collection.format(reply.number), content(nonce))[identity])

    @staticmethod
    def _find(reply: Row, api: Repo, kind: str) -> int | None:
        """What an earlier POST made, if it did. Nobody can copy the nonce before that, so the first match is ours."""
        if kind == "check":
            runs = api.get(
                f"/commits/{reply.content['head_sha']}/check-runs",
                check_name=reply.content["name"],
                filter="all",
                per_page=100,
            )
            return next((run["id"] for run in runs["check_runs"] if run.get("external_id") == reply.nonce), None)
        collection, _, identity = _ROUTES[kind]
        newest_issues = {"state": "all", "per_page": 100}
        posts = (
            api.get(collection, **newest_issues)[::-1]
            if kind == "issue"
            else api.pages(collection.format(reply.number))
        )
        return next((post[identity] for post in posts if reply.nonce in (post.get("body") or "")), None)
