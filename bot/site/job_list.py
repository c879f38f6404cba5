"""The lists of jobs on the front page, with their search, filters and paging."""

import calendar
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import sqlalchemy as sa
from pydantic import BaseModel, Field

from bot.database import Database, Row
from bot.service.fleet import Fleet
from bot.settings import Settings
from bot.tables import OPEN, RUNS, WORST_FIRST, jobs, tickets
from runner.formats.text import redact, tidy
from templates import say

PAGE_SIZE = 50
RESULTS = [name for name in WORST_FIRST if name not in ("running", "queued")]
_BRIEF = [column for column in tickets.c if column.name not in ("request", "notes")]
_RESULT = sa.case((tickets.c.state == "cancelled", "cancelled"), else_=sa.func.coalesce(tickets.c.outcome, "failed"))


class Filters(BaseModel):
    q: str = Field(default="", max_length=200)
    result: str = Field(default="", pattern=f"^({'|'.join(RESULTS)})?$")
    repo: str = Field(default="", pattern=r"^[\w./-]*$")
    until: date | None = None
    page: int = Field(default=1, ge=1, le=10**6)

    @property
    def words(self) -> list[str]:
        return tidy(self.q).lower().split()


@dataclass(frozen=True)
class Listed:
    id: int
    is_hidden: bool
    created: float
    user: str
    thread: str
    thread_url: str
    title: str
    state: str
    summary: str


def paged(db: Database, query: sa.Select[tuple[object, ...]], page: int) -> tuple[Sequence[Row], bool]:
    """One page of rows, and whether another follows."""
    rows = db.rows(query.offset((page - 1) * PAGE_SIZE).limit(PAGE_SIZE + 1))
    return rows[:PAGE_SIZE], len(rows) > PAGE_SIZE


@dataclass(frozen=True)
class JobList:
    settings: Settings
    db: Database
    is_hidden: sa.ColumnElement[bool]  # of a ticket, for this visitor

    def queue(self, fleet: Fleet) -> tuple[list[Listed], int]:
        """The first of the open jobs, and their number. Positions are counted now, since a comment's may be old."""
        is_queued = tickets.c.state == "queued"
        rows, _ = paged(self.db, self._select().where(is_queued).order_by(tickets.c.id), 1)
        open_jobs = self.db.rows(
            sa.select(jobs.c.ticket, jobs.c.workflow, jobs.c.queue).where(
                ~jobs.c.finished, jobs.c.ticket.in_([row.id for row in rows])
            )
        )
        running = {job.ticket: progress for job in open_jobs if (progress := fleet.progress_of(job.workflow))}
        queues, positions, listed = {job.ticket: job.queue for job in open_jobs}, Counter[str | None](), []
        for row in rows:
            positions[queue := queues.get(row.id)] += row.id not in running
            summary = say("list_open", progress=running.get(row.id), position=positions[queue]).replace("`", "")
            listed.append(self._listed(row, "", summary))
        return listed, self.db.rows(sa.select(sa.func.count()).where(is_queued))[0][0]

    def finished(self, filters: Filters) -> tuple[list[Listed], bool]:
        """A hidden job matches no filter, since a match would tell something about it."""
        texts = (
            tickets.c.title,
            tickets.c.summary,
            tickets.c.user,
            tickets.c.repo + "#" + sa.cast(tickets.c.number, sa.String),
        )
        wanted = [sa.or_(*(text.icontains(word, autoescape=True) for text in texts)) for word in filters.words]
        wanted += [_RESULT.is_not_distinct_from(filters.result)] if filters.result else []
        wanted += [tickets.c.repo == filters.repo.lower()] if filters.repo else []
        wanted += [tickets.c.created < calendar.timegm(filters.until.timetuple()) + 86400] if filters.until else []
        is_closed = tickets.c.state.not_in([*OPEN, "ignored"]) & tickets.c.verb.in_(RUNS)
        query = self._select().where(is_closed, *wanted, *[~self.is_hidden] * bool(wanted))
        rows, has_more = paged(self.db, query.order_by(tickets.c.id.desc()), filters.page)
        return [self._listed(row, row.result, row.summary) for row in rows], has_more

    def _select(self) -> sa.Select[tuple[object, ...]]:
        return sa.select(*_BRIEF, self.is_hidden.label("is_hidden"), _RESULT.label("result"))

    def _listed(self, row: Row, state: str, summary: str) -> Listed:
        title, summary = (redact(text, self.settings.secrets()) for text in (row.title or "", summary))
        address = f"{self.settings.web_url}/{row.repo}/issues/{row.number}"  # GitHub leads on to a pull request
        return Listed(
            row.id, row.is_hidden, row.created, row.user, f"{row.repo}#{row.number}", address, title, state, summary
        )
