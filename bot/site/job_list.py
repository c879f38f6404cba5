"""The lists of jobs on the front page, with their search, filters and paging."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import sqlalchemy as sa
from pydantic import BaseModel, Field

from bot.database import Database, Row
from bot.service.fleet import Fleet
from bot.settings import Settings
from bot.site.search import DAY_S, conditions_for, start_of
from bot.tables import OPEN, RUNS, WORST_FIRST, jobs, tickets
from runner.formats.text import redact
from templates import say

PAGE_SIZE = 50
RESULTS = [name for name in WORST_FIRST if name not in ("running", "queued")]
_BRIEF = [column for column in tickets.c if column.name not in ("request", "notes", "words", "commits")]
_IS_CLOSED = tickets.c.state.not_in([*OPEN, "ignored"]) & tickets.c.verb.in_(RUNS)
_RESULT = sa.case((tickets.c.state == "cancelled", "cancelled"), else_=sa.func.coalesce(tickets.c.outcome, "failed"))


class Filters(BaseModel):
    q: str = Field(default="", max_length=200)
    result: str = Field(default="", pattern=f"^({'|'.join(RESULTS)})?$")
    state: str = Field(default="", pattern="^(slower|paused|not_judged|recovered|fine)?$")  # of a watched benchmark
    repo: str = Field(default="", pattern=r"^[\w./-]*$")
    until: date | None = None
    page: int = Field(default=1, ge=1, le=10**6)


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


def _paged(db: Database, query: sa.Select[tuple[object, ...]], page: int) -> tuple[Sequence[Row], bool]:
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
        rows, _ = _paged(self.db, self._select().where(is_queued).order_by(tickets.c.id), 1)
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
            listed.append(self._listed(row, "running" if row.id in running else "queued", summary))
        return listed, self.db.rows(sa.select(sa.func.count()).where(is_queued))[0][0]

    def finished(self, filters: Filters) -> tuple[list[Listed], bool]:
        """A hidden job matches no filter, since a match would tell something about it."""
        wanted = conditions_for(filters.q)
        wanted += [_RESULT.is_not_distinct_from(filters.result)] if filters.result else []
        wanted += [tickets.c.repo == filters.repo.lower()] if filters.repo else []
        wanted += [tickets.c.created < start_of(filters.until) + DAY_S] if filters.until else []
        query = self._select().where(_IS_CLOSED, *wanted, *[~self.is_hidden] * bool(wanted))
        rows, has_more = _paged(self.db, query.order_by(tickets.c.id.desc()), filters.page)
        return [self._listed(row, row.result, row.summary) for row in rows], has_more

    def last_week(self) -> Counter[str]:
        """How many jobs had each result."""
        is_recent = tickets.c.created > time.time() - 7 * DAY_S
        return Counter(row[0] for row in self.db.rows(sa.select(_RESULT).where(_IS_CLOSED, is_recent, ~self.is_hidden)))

    def _select(self) -> sa.Select[tuple[object, ...]]:
        return sa.select(*_BRIEF, self.is_hidden.label("is_hidden"), _RESULT.label("result"))

    def _listed(self, row: Row, state: str, summary: str) -> Listed:
        title, summary = (redact(text, self.settings.secrets()) for text in (row.title or "", summary))
        address = f"{self.settings.web_url}/{row.repo}/issues/{row.number}"  # GitHub leads on to a pull request
        return Listed(
            row.id, row.is_hidden, row.created, row.user, f"{row.repo}#{row.number}", address, title, state, summary
        )
