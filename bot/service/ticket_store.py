"""The record of every accepted delivery and what became of it. A ticket and its reply always change together."""

import html
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from bot.database import Database, Row
from bot.planning import confirming
from bot.search_terms import commits_in, words_in
from bot.service.request import Request
from bot.service.ticket import Ticket
from bot.tables import OPEN, jobs, replies, tickets
from runner.formats.job import Job
from runner.formats.report import Report, Slowdown
from runner.formats.stored import Document


@dataclass(frozen=True)
class JobPlan:
    job: Job
    origin: str
    label: str | None = None  # that its runner must have
    watched: str | None = None  # the name of the watched benchmark that it runs
    fixes: Slowdown | None = None


@dataclass(frozen=True)
class Result:
    plan: JobPlan
    report: Report


def first_line(text: str) -> str:
    """A comment's first line as plain text."""
    return html.unescape(re.sub(r"\\(.)|[*`\u200b]", r"\1", text.partition("\n")[0]))[:250]


@dataclass(frozen=True)
class Answer:
    comment: str
    check: Document | None = None  # for a labelled PR
    outcome: str | None = None  # the worst verdict in it


class TicketStore(Database):
    def accept(self, request: Request) -> bool:
        """False for one that was accepted before."""
        row = request.model_dump(include={"key", "number", "user", "private", "kind"})
        try:
            with self.writing() as db:
                db.execute(
                    tickets.insert(),
                    {
                        **row,
                        "repo": request.repo.lower(),
                        "created": time.time(),
                        "title": request.issue.get("title"),
                        "request": request.model_dump(mode="json"),
                    },
                )
        except sa.exc.IntegrityError:
            return False
        return True

    def where(self, *conditions: sa.ColumnElement[bool], most: int | None = None) -> list[Ticket]:
        """The newest come first."""
        query = tickets.select().where(*conditions).order_by(tickets.c.id.desc()).limit(most)
        return list(map(Ticket.of, self.rows(query)))

    def ticket(self, ticket: int) -> Ticket | None:
        return next(iter(self.where(tickets.c.id == ticket)), None)

    def update(self, ticket: int, **values: object) -> None:
        self.change(tickets.update().where(tickets.c.id == ticket).values(values))

    def in_thread(self, ticket: Ticket) -> list[Ticket]:
        """The thread's other tickets from people with write permission, newest first."""
        same = (tickets.c.repo == ticket.repo) & (tickets.c.number == ticket.number) & (tickets.c.id != ticket.id)
        return self.where(same, tickets.c.verb.is_not(None), most=200)

    def withdrawals(self, ticket: Ticket) -> list[Ticket]:
        same = (tickets.c.repo == ticket.repo) & (tickets.c.number == ticket.number)
        return self.where(same, tickets.c.kind == "withdrawn")

    def jobs_of(self, ticket: int) -> Sequence[Row]:
        return self.rows(jobs.select().where(jobs.c.ticket == ticket).order_by(jobs.c.id))

    def plans_of(self, ticket: int) -> list[JobPlan]:
        return list(map(plan_in, self.jobs_of(ticket)))

    def results_of(self, ticket: int) -> list[Result]:
        return [result for row in self.jobs_of(ticket) if (result := result_in(row))]

    def results_in_thread(self, repo: str, number: int) -> Iterator[tuple[Ticket, Result]]:
        """Of the thread's own repros, newest first."""
        same = (tickets.c.repo == repo.lower()) & (tickets.c.number == number) & tickets.c.outcome.is_not(None)
        for ticket in self.where(same, most=50):
            yield from ((ticket, result) for result in self.results_of(ticket.id) if not result.plan.watched)

    def finish(self, job_id: int, report: Report, seconds: float | None = None) -> None:
        """A watched benchmark that seems slower is not finished yet: a fresh job takes its place, to confirm that."""
        is_it = jobs.c.id == job_id
        values: Document = {"finished": True, "report": report.model_dump(mode="json"), "seconds": seconds}
        row = self.rows(jobs.select().where(is_it))[0]
        if row.watched and report.verdict == "slower" and not row.is_confirming:
            values = {"is_confirming": True, "workflow": new_workflow(row.ticket), "queue": None}
        self.change(jobs.update().where(is_it).values(values))

    def move(self, ticket: Ticket, state: str, answer: Answer | None = None, plans: Sequence[JobPlan] = ()) -> bool:
        """False, with nothing changed, if the ticket has been closed meanwhile."""
        with self.writing() as db:
            still_open = tickets.update().where(
                tickets.c.id == ticket.id, tickets.c.state.in_(["new"] if plans else OPEN)
            )
            summary = first_line(answer.comment) if answer else "Queued" if plans else ""
            values = {"state": state, "summary": summary, "outcome": answer and answer.outcome}
            if state not in OPEN:
                reports = db.scalars(sa.select(jobs.c.report).where(jobs.c.ticket == ticket.id))
                values["words"] = words_in(ticket.title, summary, ticket.user, ticket.repo)
                values["commits"] = commits_in(ticket.head, reports)
            if not db.execute(still_open.values(values)).rowcount:
                return False
            for plan in plans:
                row = {"origin": plan.origin, "label": plan.label, "job": plan.job.document(), "watched": plan.watched}
                row |= {"fixes": plan.fixes.model_dump()} if plan.fixes else {}
                db.execute(jobs.insert().values(ticket=ticket.id, workflow=new_workflow(ticket.id), **row))
            place = ticket.repo_as_written, ticket.number
            if answer:
                is_own = ticket.kind == "comment"  # a labelled PR has one comment for all its tickets
                key = f"comment-{ticket.id}" if is_own else f"comment-{ticket.repo}#{ticket.number}"
                want(db, key, *place, {"body": answer.comment}, ticket.id)
            if answer and answer.check:
                want(db, f"check-{ticket.id}", *place, answer.check, ticket.id)
        return True

    def reply_to(self, ticket: Ticket) -> str:
        """What its own comment or check run says."""
        own = replies.c.key.in_([f"comment-{ticket.id}", f"check-{ticket.id}"])
        row = self.row(sa.select(replies.c.content).where(own))
        return str(row.content.get("body") or row.content["output"]["summary"]) if row else ticket.summary

    def close(self, ticket: Ticket, answer: Answer | None, state: str = "answered") -> None:
        """A ticket that gets no answer counts as ignored."""
        self.move(ticket, state if answer else "ignored", answer)

    def forget_before(self, moment: float, *, even_if_linked: bool = False) -> list[str]:
        """Delete a batch of old, closed tickets, but none whose page GitHub links to. Returns their workflows."""
        link = sa.literal("%/jobs/").concat(sa.cast(replies.c.ticket, sa.String)).concat(")%")
        is_linked = sa.false() if even_if_linked else sa.cast(replies.c.content, sa.String).like(link)
        kept = sa.select(replies.c.ticket).where(replies.c.pending | is_linked)
        old = sa.select(tickets.c.id).where(
            tickets.c.created < moment, tickets.c.state.not_in(OPEN), tickets.c.id.not_in(kept)
        )
        with self.writing() as db:
            ids = db.scalars(old.limit(500)).all()
            workflows = db.scalars(sa.select(jobs.c.workflow).where(jobs.c.ticket.in_(ids))).all()
            for table, column in ((jobs, jobs.c.ticket), (replies, replies.c.ticket), (tickets, tickets.c.id)):
                db.execute(table.delete().where(column.in_(ids)))
        return list(workflows)


def plan_in(row: Row) -> JobPlan:
    return JobPlan(Job.load(row.job), row.origin, row.label, row.watched, row.fixes and Slowdown(**row.fixes))


def job_to_run(row: Row) -> Document:
    document: Document = row.job
    return confirming(Job.load(document)).document() if row.is_confirming else document


def result_in(row: Row) -> Result | None:
    if not row.report:
        return None
    plan = plan_in(row)
    return Result(plan, Report.load(row.report).model_copy(update={"fixes": plan.fixes}))


def new_workflow(ticket: int) -> str:
    return f"{ticket}-{secrets.token_hex(4)}"


def want(db: sa.Connection, key: str, repo: str, number: int, content: Document, ticket: int = 0) -> None:
    """Note what a comment, a check run or an issue should say. Of tickets that share one, the latest wins."""
    owner = db.scalar(sa.select(replies.c.ticket).where(replies.c.key == key))
    values = {"ticket": ticket, "content": content, "pending": True}
    if owner is None:
        db.execute(replies.insert().values(key=key, repo=repo, number=number, version=1, **values))
    elif owner <= ticket:
        db.execute(replies.update().where(replies.c.key == key).values(version=replies.c.version + 1, **values))
