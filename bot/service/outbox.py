"""Make GitHub show what the replies table says: each comment and check run exactly once."""

import logging
import secrets
import time

import sqlalchemy as sa

from bot.github.client import GitHub, Refused, Repo, Unavailable
from bot.service.intake import backoff_s
from bot.service.tables import replies
from bot.service.ticket_store import Row, TicketStore
from bot.threads.thread import MARKER

log = logging.getLogger(__name__)
_MOST_REFUSALS = 5  # a locked or deleted thread stays that way


class Outbox:
    def __init__(self, store: TicketStore, github: GitHub) -> None:
        self._store, self._github = store, github

    def _set(self, reply: Row, **values: object) -> None:
        self._store.change(replies.update().where(replies.c.key == reply.key).values(values))

    def send_due(self) -> bool:
        """False when there was nothing to send."""
        query = sa.select(replies.c.key).where(replies.c.pending, replies.c.retry_at <= time.time())
        due = self._store.rows(query.order_by(replies.c.ticket).limit(50))
        for (key,) in due:
            reply = self._store.rows(replies.select().where(replies.c.key == key))[0]
            try:
                self._send(reply, self._github.repo(reply.repo))
                self._set(reply, pending=replies.c.version != reply.version, failures=0)
            except (Unavailable, Refused) as error:
                # Bad credentials get mended, and a token cannot make check runs at all.
                is_final = isinstance(error, Refused) and error.status != 401
                gives_up = is_final and (reply.failures >= _MOST_REFUSALS or key.startswith("check"))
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

    def _send(self, reply: Row, api: Repo) -> None:
        is_check = reply.key.startswith("check")

        def content(nonce: str) -> dict[str, object]:
            if is_check:
                return {**reply.content, "external_id": nonce}
            return {"body": f"{reply.content['body']}\n{MARKER} {nonce} -->"}

        if remote_id := reply.remote_id or (reply.nonce and self._find(reply, api, is_check)):
            try:
                edit = {key: value for key, value in content(reply.nonce).items() if key != "head_sha"}
                api.send("PATCH", f"/check-runs/{remote_id}" if is_check else f"/issues/comments/{remote_id}", edit)
                self._set(reply, remote_id=remote_id)
                return
            except Refused as refused:
                if refused.status != 404:  # deleted, so it is posted anew
                    raise
        nonce = reply.nonce if reply.nonce and not remote_id else secrets.token_hex(12)
        self._set(reply, nonce=nonce, remote_id=None)
        made = api.send("POST", "/check-runs" if is_check else f"/issues/{reply.number}/comments", content(nonce))
        self._set(reply, remote_id=made["id"])

    @staticmethod
    def _find(reply: Row, api: Repo, is_check: bool) -> int | None:
        """What an earlier POST made, if it did. Nobody can copy the nonce before that, so the first match is ours."""
        if is_check:
            runs = api.get(
                f"/commits/{reply.content['head_sha']}/check-runs",
                check_name=reply.content["name"],
                filter="all",
                per_page=100,
            )
            return next((run["id"] for run in runs["check_runs"] if run.get("external_id") == reply.nonce), None)
        return next(
            (c["id"] for c in api.pages(f"/issues/{reply.number}/comments") if reply.nonce in (c.get("body") or "")),
            None,
        )
