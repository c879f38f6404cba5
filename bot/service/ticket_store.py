"""The record of every accepted delivery and what became of it. A ticket and its reply always change together."""

import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from bot.service import tables
from bot.service.request import Request
from bot.service.tables import OPEN, facts, jobs, replies, tickets
from runner.formats.job import Job
from runner.formats.report import Report
from runner.formats.stored import Document

Row = sa.Row[Any]


@dataclass(frozen=True)
class Plan:
    job: Job
    origin: str
    label: str | None = None


@dataclass(frozen=True)
class Answer:
    comment: str
    check: Document | None = None  # for a labelled PR


class TicketStore:
    def __init__(self, engine: sa.Engine) -> None:
        tables.migrate(engine)
        self._engine = engine
        # SQLite makes a second writer sleep and poll. Threads that queue on a lock instead are served at once.
        self._writer = threading.Lock() if engine.dialect.name == "sqlite" else nullcontext()

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        with self._writer, self._engine.begin() as db:
            yield db

    def rows(self, query: sa.Executable) -> Sequence[Row]:
        with self._engine.connect() as db:
            return db.execute(query).all()

    def change(self, statement: sa.Executable) -> int:
        with self._writing() as db:
            return db.execute(statement).rowcount

    def accept(self, request: Request) -> bool:
        """False for one that was accepted before."""
        row = request.model_dump(include={"key", "number", "user", "private", "kind"})
        try:
            with self._writing() as db:
                db.execute(
                    tickets.insert(),
                    {
                        **row,
                        "repo": request.repo.lower(),
                        "created": time.time(),
                        "request": request.model_dump(mode="json"),
                    },
                )
        except sa.exc.IntegrityError:
            return False
        return True

    def ticket(self, ticket: int) -> Row | None:
        return next(iter(self.rows(tickets.select().where(tickets.c.id == ticket))), None)

    def update(self, ticket: int, **values: object) -> None:
        self.change(tickets.update().where(tickets.c.id == ticket).values(values))

    def in_thread(self, ticket: Row) -> Sequence[Row]:
        """The thread's other tickets from people with write permission, newest first."""
        same = (tickets.c.repo == ticket.repo) & (tickets.c.number == ticket.number) & (tickets.c.id != ticket.id)
        return self.rows(
            tickets.select().where(same, tickets.c.verb.is_not(None)).order_by(tickets.c.id.desc()).limit(200)
        )

    def withdrawals(self, ticket: Row) -> Sequence[Row]:
        same = (tickets.c.repo == ticket.repo) & (tickets.c.number == ticket.number)
        return self.rows(tickets.select().where(same, tickets.c.kind == "withdrawn"))

    def jobs_of(self, ticket: int) -> Sequence[Row]:
        return self.rows(jobs.select().where(jobs.c.ticket == ticket).order_by(jobs.c.id))

    def plans_of(self, ticket: int) -> list[Plan]:
        return [Plan(Job.load(row.job), row.origin, row.label) for row in self.jobs_of(ticket)]

    def reports_of(self, ticket: int) -> list[Report]:
        return [Report.load(row.report) for row in self.jobs_of(ticket) if row.report]

    def move(
        self, ticket: Row, state: str, answer: Answer | None = None, summary: str = "", plans: Sequence[Plan] = ()
    ) -> bool:
        """False, with nothing changed, if the ticket has been closed meanwhile."""
        with self._writing() as db:
            still_open = tickets.update().where(
                tickets.c.id == ticket.id, tickets.c.state.in_(["new"] if plans else OPEN)
            )
            if not db.execute(still_open.values(state=state, summary=summary[:300])).rowcount:
                return False
            for plan in plans:
                row = {"origin": plan.origin, "label": plan.label, "job": plan.job.document()}
                db.execute(jobs.insert().values(ticket=ticket.id, workflow=new_workflow(ticket.id), **row))
            if answer:
                is_own = ticket.kind == "comment"  # a labelled PR has one comment for all its tickets
                _want(
                    db,
                    ticket,
                    f"comment-{ticket.id}" if is_own else f"comment-{ticket.repo}#{ticket.number}",
                    {"body": answer.comment},
                )
            if answer and answer.check:
                _want(db, ticket, f"check-{ticket.id}", answer.check)
        return True

    def fact(self, key: str) -> str | None:
        return next((row.value for row in self.rows(facts.select().where(facts.c.key == key))), None)

    def set_fact(self, key: str, value: str) -> None:
        with self._writing() as db:
            if not db.execute(facts.update().where(facts.c.key == key).values(value=value)).rowcount:
                db.execute(facts.insert().values(key=key, value=value))

    def forget_before(self, moment: float) -> list[str]:
        """Delete a batch of old, closed tickets. Returns their workflows."""
        unsent = sa.select(replies.c.ticket).where(replies.c.pending)
        old = sa.select(tickets.c.id).where(
            tickets.c.created < moment, tickets.c.state.not_in(OPEN), tickets.c.id.not_in(unsent)
        )
        with self._writing() as db:
            ids = db.scalars(old.limit(500)).all()
            workflows = db.scalars(sa.select(jobs.c.workflow).where(jobs.c.ticket.in_(ids))).all()
            for table, column in ((jobs, jobs.c.ticket), (replies, replies.c.ticket), (tickets, tickets.c.id)):
                db.execute(table.delete().where(column.in_(ids)))
        return list(workflows)


def new_workflow(ticket: int) -> str:
    return f"{ticket}-{secrets.token_hex(4)}"


def _want(db: sa.Connection, ticket: Row, key: str, content: Document) -> None:
    """Of the tickets that share a comment, the latest has the word."""
    owner = db.scalar(sa.select(replies.c.ticket).where(replies.c.key == key))
    values = {"ticket": ticket.id, "content": content, "pending": True}
    if owner is None:
        db.execute(
            replies.insert().values(key=key, repo=ticket.request["repo"], number=ticket.number, version=1, **values)
        )
    elif owner <= ticket.id:
        db.execute(replies.update().where(replies.c.key == key).values(version=replies.c.version + 1, **values))
