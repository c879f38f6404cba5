"""What the page of one request shows: a named part for each of its jobs, the worst first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from bot.database import Row
from bot.replies.place import Place
from bot.replies.view import View, view_of
from bot.service.answers import place_for, rank
from bot.service.fleet import Fleet
from bot.service.ticket import Ticket
from bot.service.ticket_store import TicketStore, first_line, plan_in, result_in
from bot.settings import Settings
from bot.tables import OPEN, RUNS
from runner.formats.events import Progress
from runner.formats.job import Job
from runner.formats.report import Report
from runner.formats.text import redact
from runner.repros.localise import gpus_needed
from templates import say


@dataclass(frozen=True)
class Part:
    state: str  # one of WORST_FIRST, or `answered` for a command that runs nothing
    heading: str
    lines: Sequence[str] = ()
    view: View | None = None
    name: str = ""
    commands: Sequence[str] = ()
    reply: str = ""  # in Markdown, where there is no report
    is_watched: bool = False
    is_final: bool = True

    @property
    def links(self) -> dict[str, str]:
        return self.view.links if self.view else {}


@dataclass(frozen=True)
class JobPage:
    thread: str
    thread_url: str
    title: str
    head: str | None
    head_url: str
    user: str
    created: float
    is_open: bool
    notes: Sequence[str]
    parts: Sequence[Part]

    @property
    def heading(self) -> str:
        """The worst result, and what is still open beside it."""
        counts = Counter(part.state if part.is_final else "running" for part in self.parts)
        worst = self.parts[0]
        return say(
            "page_heading", worst=worst, total=len(self.parts), running=counts["running"], cancelled=counts["cancelled"]
        )


def blanked_view(report: Report, place: Place, secrets: list[str]) -> View:
    """A runner does not know the bot's secrets, so it cannot have blanked them."""
    return view_of(report.blanked(secrets), place)


def job_page(ticket: Ticket, settings: Settings, store: TicketStore, fleet: Fleet) -> JobPage:
    repo, secrets = ticket.repo_as_written, settings.secrets()
    place, home, head = place_for(settings, repo, ticket.number), f"{settings.web_url}/{repo}", ticket.head

    def part(row: Row) -> Part:
        if result := result_in(row):
            view = blanked_view(result.report, place, secrets)
            found = Part(result.report.verdict, view.headline, view=view)
        elif ticket.state not in OPEN:
            found = _without_a_report(ticket, store)
        elif progress := fleet.progress_of(row.workflow):
            found = _running(progress, place, secrets)
        else:
            fitting = [r for r in fleet.runners if r.fits(row.label, gpus_needed(plan_in(row).job.repro))]
            facts = {"has_runner": any(r.is_alive for r in fitting), "offline": [r.name for r in fitting]}
            found = Part("queued", say("page_queued"), [say("page_waits", label=row.label, **facts)])
        lines = [redact(line, secrets) for line in found.lines]
        return replace(
            found,
            name=row.origin,
            is_watched=bool(row.watched),
            is_final=bool(row.report) or ticket.state not in OPEN,
            lines=lines,
            commands=[redact(command, secrets) for command in _commands(plan_in(row).job)],
        )

    parts = sorted(
        map(part, store.jobs_of(ticket.id)), key=lambda found: rank(found.state, is_watched=found.is_watched)
    )
    return JobPage(
        thread=f"{repo}#{ticket.number}",
        thread_url=f"{home}/{'pull' if ticket.request['issue'].get('pull_request') else 'issues'}/{ticket.number}",
        title=redact(ticket.title or "", secrets),
        head=head,
        head_url=f"{home}/commit/{quote(head or '', safe='')}",
        user=ticket.user,
        created=ticket.created,
        is_open=ticket.state in OPEN,
        notes=ticket.notes or (),
        parts=parts or [_without_a_report(ticket, store)],
    )


def _running(progress: Progress, place: Place, secrets: list[str]) -> Part:
    lines = [
        progress.stage and f"{progress.stage}.",
        say("time_left", left_s=progress.left_s),
        *progress.narrowed[-12:],
    ]
    if not (progress.report and progress.report.verdict in ("slower", "faster")):
        return Part("running", say("page_running"), list(filter(None, lines)))
    view = blanked_view(progress.report, place, secrets)
    state = "slower" if progress.report.verdict == "slower" else "running"
    return Part(
        state, say("page_running_with", headline=view.headline), [*filter(None, lines), say("page_so_far")], view
    )


def _commands(job: Job) -> list[str]:
    return [variant.command for variant in job.variants or () if variant.command] or [job.repro.command]


def _without_a_report(ticket: Ticket, store: TicketStore) -> Part:
    """The request's reply starts with a title in bold."""
    if ticket.state in OPEN:
        return Part("queued", say("page_reading"))
    title, _, rest = store.reply_to(ticket).removeprefix("**").partition("**")
    state = "cancelled" if ticket.state == "cancelled" else "failed" if ticket.verb in RUNS else "answered"
    return Part(
        state, first_line(title) or say("title_not_started"), reply=rest.lstrip(".,: ").partition("\n[Full report](")[0]
    )
