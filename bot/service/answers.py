"""What a ticket's comment and check run say at each stage."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from bot.replies import safety
from bot.replies.comment import LARGEST_BYTES, notice, provisional, reply
from bot.replies.headline import headline_of
from bot.replies.place import Place
from bot.service.ticket import Ticket
from bot.service.ticket_store import Answer, JobPlan, Result, TicketStore, first_line
from bot.settings import Settings
from bot.tables import WORST_FIRST
from runner.formats.events import Progress
from runner.formats.text import redact
from templates import say

log = logging.getLogger(__name__)
_CONCLUSIONS = {"slower": "failure", "faster": "success", "no_change": "success"}  # all others say nothing about a PR
_MOST_IN_FULL, _MOST_LISTED = 10, 100


@dataclass(frozen=True)
class Standing:
    """Where a ticket's first unfinished job is."""

    position: int = 0
    runners: int = 0
    progress: Progress | None = None

    @property
    def running(self) -> bool:
        return self.progress is not None


def edit_pause_s(running_s: float) -> float:
    """A workflow's token has 1,000 requests an hour, so edits grow rarer. A job makes about 40 in its first hour."""
    return min(max(running_s / 6, 10), 300)


def rank(state: str, *, is_watched: bool) -> tuple[bool, int]:
    """The worst first. A watched benchmark that told nothing says nothing against a pull request, so it comes last."""
    return is_watched and state in ("failed", "inconclusive"), WORST_FIRST.index(state)


def place_for(settings: Settings, repo: str, number: int | None = None, page: str | None = None) -> Place:
    """`page` is a path on the bot's own site."""
    address = f"{settings.public_url.rstrip('/')}/{page}" if settings.public_url and page else None
    return Place(f"{repo}#{number}" if number else None, repo, f"{settings.web_url}/{repo}", address, settings.web_url)


class Answers:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._secrets = settings, settings.secrets()

    def place(self, ticket: Ticket) -> Place:
        can_be_opened = not ticket.private or self._settings.status_password
        return place_for(
            self._settings, ticket.repo_as_written, ticket.number, f"jobs/{ticket.id}" if can_be_opened else None
        )

    def of_text(self, ticket: Ticket, text: str, conclusion: str | None, *, is_running: bool = False) -> Answer:
        """With no `conclusion`, the check run is still going."""
        text = redact(text, self._secrets)
        if ticket.kind == "comment":
            return Answer(text)
        check = {
            "name": self._settings.name,
            "head_sha": ticket.head,
            "output": {"title": first_line(text), "summary": text},
        }
        check |= {"details_url": page} if (page := self.place(ticket).page) else {}
        status = "completed" if conclusion else "in_progress" if is_running else "queued"
        return Answer(text, check | {"status": status} | ({"conclusion": conclusion} if conclusion else {}))

    def of_message(self, ticket: Ticket, title: str, text: str, conclusion: str = "neutral") -> Answer:
        return self.of_text(ticket, notice("message", title=say(title), text=text), conclusion)

    def of_progress(
        self, ticket: Ticket, plans: Sequence[JobPlan], standing: Standing, minutes: int | None = None
    ) -> Answer:
        so_far = provisional(standing.progress, self.place(ticket))
        facts = {"plans": plans, "label": plans[0].label, "estimate_min": minutes, "page": self.place(ticket).page}
        text = notice("progress", so_far=so_far, **facts, **vars(standing))
        return self.of_text(ticket, text, None, is_running=standing.running)

    def of_results(self, ticket: Ticket, results: Sequence[Result]) -> Answer:
        """The worst first. A watched benchmark gets more than a line only if it is slower, or stands alone."""
        ranked = sorted(results, key=lambda result: rank(result.report.verdict, is_watched=bool(result.plan.watched)))
        in_full = [
            r for r in ranked if not r.plan.watched or r.plan.fixes or r.report.verdict == "slower" or not ranked[1:]
        ]
        place = replace(self.place(ticket), bot=self._settings.name if ticket.kind == "comment" else None)
        rows = [(r.plan.origin, headline_of(r.report, place), r.report) for r in ranked]
        parts = (
            [notice("results", rows=rows[:_MOST_LISTED], more=len(rows[_MOST_LISTED:]), page=place.page)]
            if ranked[1:]
            else []
        )
        is_advice = (
            any(r.plan.watched and r.report.verdict == "slower" for r in ranked)
            and not self._settings.watch_fails_check
        )
        notes = notice("notes", notes=[*(ticket.notes or ()), *[say("watched_advise")] * is_advice])
        room = (LARGEST_BYTES - len("".join([*parts, notes]).encode())) // max(len(in_full[:_MOST_IN_FULL]), 1) - 400
        for result in in_full[:_MOST_IN_FULL]:
            origin = safety.prose(say("ran_from", origin=result.plan.origin), 300)
            parts.append(f"{reply(result.report, place, room)}\n{origin}\n")
        parts[0] += f"\n{notes}" if notes.strip() else ""
        answer = self.of_text(ticket, "\n---\n\n".join(parts), self._conclusion(ranked))
        return replace(answer, outcome=ranked[0].report.verdict)

    def _conclusion(self, ranked: Sequence[Result]) -> str:
        settings = self._settings
        fails = (
            settings.slower_fails_check and (not r.plan.watched or settings.watch_fails_check)
            for r in ranked
            if r.report.verdict == "slower"
        )
        conclusion = _CONCLUSIONS.get(ranked[0].report.verdict, "neutral")
        is_in_doubt = any(r.report.results_differ or r.report.breaks_a_benchmark for r in ranked)
        return "neutral" if (not any(fails) if conclusion == "failure" else is_in_doubt) else conclusion

    def conclude(self, store: TicketStore, ticket: Ticket) -> None:
        """Answer a ticket whose jobs have all finished."""
        try:
            answer = self.of_results(ticket, store.results_of(ticket.id))
        except sa.exc.SQLAlchemyError:
            raise
        except Exception:  # a runner's report is not trusted to render
            log.exception("report not rendered", extra={"ticket": ticket.id})
            answer = self.of_message(ticket, "title_failed", say("bad_report"))
        store.move(ticket, "answered", answer)
        log.info("answered", extra={"ticket": ticket.id, "summary": first_line(answer.comment)})
