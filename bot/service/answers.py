"""What a ticket's comment and check run say at each stage."""

import re
from collections.abc import Sequence

from bot.replies import safety
from bot.replies.comment import LARGEST_BYTES, notice, reply
from bot.replies.view import Place
from bot.service.ticket_store import Answer, Row
from bot.settings import Settings
from runner.formats.report import Report
from runner.formats.text import redact
from templates import say

# A failed measurement says nothing about the PR, so only a slowdown fails the check.
_CONCLUSIONS = {
    "slower": "failure",
    "failed": "neutral",
    "inconclusive": "neutral",
    "measured": "neutral",
    "faster": "success",
    "no_change": "success",
}


def first_line(text: str) -> str:
    return re.sub(r"[*`\\\u200b]", "", text.partition("\n")[0])[:250]


class Answers:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._secrets = settings, settings.secrets()

    def place(self, ticket: Row) -> Place:
        settings, repo = self._settings, ticket.request["repo"]
        has_page = settings.public_url and (not ticket.private or settings.status_password)
        page = f"{(settings.public_url or '').rstrip('/')}/jobs/{ticket.id}" if has_page else None
        return Place(f"{repo}#{ticket.number}", repo, f"{settings.web_url}/{repo}", page, settings.web_url)

    def of_text(self, ticket: Row, text: str, conclusion: str | None, *, is_running: bool = False) -> Answer:
        """With no `conclusion`, the check run is still going."""
        text = redact(text, self._secrets)
        if ticket.kind == "comment":
            return Answer(text)
        check = {
            "name": self._settings.name,
            "head_sha": ticket.request["head"],
            "output": {"title": first_line(text), "summary": text},
        }
        status = "completed" if conclusion else "in_progress" if is_running else "queued"
        return Answer(text, check | {"status": status} | ({"conclusion": conclusion} if conclusion else {}))

    def of_message(self, ticket: Row, title: str, text: str, conclusion: str = "neutral") -> Answer:
        return self.of_text(ticket, notice("message", title=say(title), text=text), conclusion)

    def of_reports(self, ticket: Row, reports: Sequence[Report], origins: Sequence[str]) -> Answer:
        """The worst first."""
        order = list(_CONCLUSIONS)
        ranked = sorted(zip(reports, origins, strict=True), key=lambda pair: order.index(pair[0].verdict))
        room = LARGEST_BYTES // len(ranked) - 400
        parts = [
            reply(report, self.place(ticket), room) + "\n" + safety.prose(say("ran_from", origin=origin), 300) + "\n"
            for report, origin in ranked
        ]
        conclusion = _CONCLUSIONS[ranked[0][0].verdict]
        is_advice = conclusion == "failure" and not self._settings.slower_fails_check
        return self.of_text(ticket, "\n---\n\n".join(parts), "neutral" if is_advice else conclusion)
