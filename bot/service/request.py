"""What a delivery asks for, if anything. Nothing here is trusted beyond GitHub's signature."""

import re
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field

from bot.threads.thread import is_our_own
from runner.formats.stored import Document, Frozen, Migrations, upgraded

FORMAT = 1
MIGRATIONS: Migrations = {}
MALFORMED = (
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    RecursionError,
)  # what a payload of the wrong shape raises


class Request(Frozen):
    format: int = FORMAT
    kind: Literal["comment", "labeled", "pushed", "withdrawn"]
    key: str  # the same for every delivery of one event
    repo: str = Field(pattern=r"^[\w.-]+/[\w.-]+$")
    number: int = Field(gt=0, lt=2**31)
    user: str
    private: bool = True
    issue: dict[str, Any]  # as it stood at that moment
    at: AwareDatetime | None = None
    comment: dict[str, Any] | None = None
    label: str | None = None
    head: str | None = None
    body_may_be_newer: bool = False  # found by catching up, after the issue had changed

    @classmethod
    def load(cls, document: Document) -> Self:
        return cls.model_validate(upgraded(document, FORMAT, MIGRATIONS))


def _kept(item: dict[str, Any]) -> dict[str, Any]:
    user = item.get("user") or {}
    fields = {key: item[key] for key in ("id", "number", "title", "body", "created_at", "updated_at") if key in item}
    return fields | {
        "user": {"login": user.get("login"), "type": user.get("type")},
        "pull_request": bool(item.get("pull_request")),
    }


def is_our_label(text: str, label: str) -> bool:
    return text == label or text.startswith(f"{label}:")


def request_in(event: str, payload: dict[str, Any], name: str, label: str) -> Request | None:
    """`name` is the bot's and `label` the one that asks for a benchmark."""
    action, repository = payload.get("action"), payload.get("repository") or {}
    common = {"repo": repository.get("full_name"), "private": repository.get("private") is not False}
    if event == "issue_comment" and action == "created":
        comment, issue = payload["comment"], payload["issue"]
        user = comment.get("user") or {}
        body = comment.get("body") or ""
        if (
            f"@{name}".lower() not in body.lower()
            or user.get("type") == "Bot"
            or is_our_own(body)
            or not user.get("login")
        ):
            return None
        facts = {
            "user": user["login"],
            "at": comment.get("created_at"),
            "comment": _kept(comment),
            "issue": _kept(issue),
        }
        key = f"comment-{common['repo']}-{int(comment['id'])}".lower()
        return Request.model_validate({"kind": "comment", "key": key, "number": issue["number"], **common, **facts})
    if event == "check_run" and action == "rerequested" and (run := payload["check_run"])["name"] == name:
        return _rerun_of(run, payload, common)
    if event not in ("pull_request", "pull_request_target"):  # GitHub Actions gives the same payload under both names
        return None
    pull, applied = payload["pull_request"], (payload.get("label") or {}).get("name") or ""
    kinds = {"labeled": "labeled", "unlabeled": "withdrawn"} if is_our_label(applied, label) else {}
    if any(is_our_label(present.get("name") or "", label) for present in pull.get("labels") or ()):
        kinds |= {"synchronize": "pushed", "closed": "withdrawn"}
    if action not in kinds:
        return None
    head, at = pull["head"]["sha"], pull.get("updated_at")
    key = f"{action}-{common['repo']}-{pull['number']}-{head}-{at}-{applied}".lower()
    facts = {"user": (payload.get("sender") or {}).get("login") or "", "at": at, "label": applied or None, "head": head}
    issue = _kept(pull) | {"pull_request": True}
    return Request.model_validate(
        {"kind": kinds[action], "key": key, "number": pull["number"], "issue": issue, **common, **facts}
    )


def _rerun_of(run: dict[str, Any], payload: dict[str, Any], common: dict[str, Any]) -> Request | None:
    """The button on a check run approves its commit again. The pull request is named in the check run's own mark."""
    marked = re.fullmatch(r"(\d{1,9})-\w+", run.get("external_id") or "")
    if not (number := int(marked[1]) if marked else next((p["number"] for p in run.get("pull_requests") or ()), None)):
        return None
    key = f"rerequested-{common['repo']}-{int(run['id'])}-{run.get('completed_at')}".lower()
    facts = {
        "user": payload["sender"]["login"],
        "head": run["head_sha"],
        "at": datetime.now(UTC).replace(microsecond=0),
    }
    issue = {"number": number, "pull_request": True}
    return Request.model_validate({"kind": "labeled", "key": key, "number": number, "issue": issue, **common, **facts})
