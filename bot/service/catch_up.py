"""Fetch what was delivered while the bot was down. GitHub never sends a delivery again by itself."""

import json
import logging
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from bot.github.client import GitHub, Json, Refused
from bot.service.request import request_in
from bot.service.ticket_store import TicketStore
from bot.settings import Settings

log = logging.getLogger(__name__)
_FACT, _ATTEMPTS = "caught_up_to", "redeliveries"
_MOST_ATTEMPTS = 5  # each failed attempt is a new and recent delivery, so nothing else would end them
_OVERLAP = timedelta(minutes=2)  # for clocks that differ; a repeat is recognised anyway
_SAME_MOMENT = timedelta(seconds=2)
_MOST_PAGES = 100


def catch_up(settings: Settings, store: TicketStore, github: GitHub) -> None:
    now = datetime.now(UTC)
    if last := store.fact(_FACT):
        since = max(datetime.fromisoformat(last) - _OVERLAP, now - timedelta(days=min(3, settings.retention_days)))
        if github.is_app:
            _redeliver(store, github, since)
        for repo in () if github.is_app else settings.repos:
            try:
                _read_comments(settings, store, github, repo, since)
            except Refused as refused:
                log.warning("could not catch up", extra={"repo": repo, "reason": str(refused)})
    store.set_fact(_FACT, now.isoformat())


def _redeliver(store: TicketStore, github: GitHub, since: datetime) -> None:
    deliveries: list[Json] = []
    query: Json = {"per_page": 100}
    for _ in range(_MOST_PAGES):
        headers, page = github.as_app("GET", "/app/hook/deliveries", query)
        recent = [delivery for delivery in page if datetime.fromisoformat(delivery["delivered_at"]) >= since]
        deliveries += recent
        cursor = re.search(r'cursor=([^&>]+)[^>]*>; rel="next"', headers.get("link", ""))
        if not cursor or len(recent) < len(page):
            break
        query = {**query, "cursor": unquote(cursor[1])}
    # A delivery that was refused, for its signature or its form, would be refused again.
    arrived = {d["guid"] for d in deliveries if 200 <= d["status_code"] < 300 or d["status_code"] in (400, 401)}
    earlier = json.loads(store.fact(_ATTEMPTS) or "{}")
    attempts = {guid: earlier.get(guid, 0) + 1 for guid in {d["guid"] for d in deliveries} - arrived}
    store.set_fact(_ATTEMPTS, json.dumps(attempts))
    missed = {
        d["guid"]: d["id"]
        for d in reversed(deliveries)
        if 0 < attempts.get(d["guid"], 0) <= _MOST_ATTEMPTS
        and d["event"] in ("check_run", "issue_comment", "pull_request")
    }
    for delivery in missed.values():
        github.as_app("POST", f"/app/hook/deliveries/{delivery}/attempts")
    if missed:
        log.info("asked for missed deliveries", extra={"count": len(missed)})


def _read_comments(settings: Settings, store: TicketStore, github: GitHub, repo: str, since: datetime) -> None:
    """A token cannot list an App's deliveries, but the commands themselves are there to be read."""
    api = github.repo(repo)
    for comment in api.pages("/issues/comments", since=since.strftime("%Y-%m-%dT%H:%M:%SZ")):
        is_unedited = comment["updated_at"] == comment["created_at"]
        if is_unedited and f"@{settings.name}".lower() in (comment.get("body") or "").lower():
            issue = api.get(f"/issues/{int(comment['issue_url'].rpartition('/')[2])}")
            payload = {"action": "created", "comment": comment, "issue": issue, "repository": api.get("")}
            if (request := request_in("issue_comment", payload, settings.name, settings.label)) and request.at:
                has_changed = datetime.fromisoformat(issue["updated_at"]) > request.at + _SAME_MOMENT
                store.accept(request.model_copy(update={"body_may_be_newer": has_changed}))
