"""Keep the queue in step with the tickets: hand out jobs, take over from dead runners, and collect the reports."""

import logging
import math
import time
from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa
from dbos import DBOS, WorkflowStatus
from pydantic import ValidationError

from bot.replies.comment import notice, provisional
from bot.service.answers import Answers, first_line
from bot.service.fleet import Fleet, best_queue
from bot.service.tables import jobs, tickets
from bot.service.ticket_store import Row, TicketStore, new_workflow
from bot.settings import Settings
from runner.formats.events import Progress
from runner.formats.job import Job
from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.queue.connection import WORKFLOW
from runner.repros.localise import gpus_needed, mentions_gpu
from templates import say

log = logging.getLogger(__name__)
_LONGEST_WAIT_S = 24 * 3600  # for a runner to come back
_EDIT_EVERY_S = 10  # GitHub limits how often an App may write


@dataclass(frozen=True)
class Standing:
    """Where a ticket's first unfinished job is."""

    position: int = 0
    runners: int = 0
    progress: Progress | None = None

    @property
    def running(self) -> bool:
        return self.progress is not None


class Dispatcher:
    def __init__(self, settings: Settings, store: TicketStore, fleet: Fleet) -> None:
        self._settings, self._store, self._fleet, self._answers = settings, store, fleet, Answers(settings)
        self._shown: dict[int, tuple[Standing, float]] = {}
        self._started = time.monotonic()

    def tick(self) -> None:
        self._fleet.refresh()
        columns = (
            jobs.c.id,
            jobs.c.ticket,
            jobs.c.workflow,
            jobs.c.queue,
            jobs.c.label,
            tickets.c.state,
            tickets.c.created,
        )
        rows = self._store.rows(
            sa.select(*columns).join(tickets, tickets.c.id == jobs.c.ticket).where(~jobs.c.finished).order_by(jobs.c.id)
        )
        found = DBOS.list_workflows(status=["ENQUEUED", "PENDING"], load_input=False, load_output=False) if rows else []
        active = {status.workflow_id: status for status in found}
        self._take_over(found)
        backlog = Counter(row.queue for row in rows if row.queue)
        living = Counter(runner.queue for runner in self._fleet.runners if runner.is_alive)
        working = {runner.job: runner.progress for runner in self._fleet.runners}
        positions: Counter[str] = Counter()
        standings: dict[int, Standing] = {}
        for row in rows:
            status, queue = active.get(row.workflow), row.queue
            if row.state != "queued":
                DBOS.cancel_workflows([row.workflow] if status else [])
                self._set(row, finished=True)
            elif status and status.status == "PENDING":
                standings[row.ticket] = _running(working.get(row.workflow))
            elif status or not (queue and self._collected(row)):
                if not (status and living[queue]):
                    queue = self._hand_out(row, backlog, is_waiting=bool(status))
                positions[queue or ""] += 1
                standings.setdefault(row.ticket, Standing(position=positions[queue or ""], runners=living[queue or ""]))
        self._answer_finished()
        for ticket, standing in standings.items():
            self._show(ticket, standing)
        self._shown = {ticket: shown for ticket, shown in self._shown.items() if ticket in standings}

    def _set(self, row: Row, **values: object) -> None:
        self._store.change(jobs.update().where(jobs.c.id == row.id).values(values))

    def _take_over(self, active: list[WorkflowStatus]) -> None:
        left = {runner.name for runner in self._fleet.runners if runner.has_left}
        holders = {status.executor_id for status in active if status.status == "PENDING" and status.executor_id}
        if dead := [name for name in holders if name in left or self._fleet.is_silent(name)]:
            log.warning("taking over from dead runners", extra={"runners": dead})
            DBOS.recover_workflows(dead)

    def _hand_out(self, row: Row, backlog: Counter[str], *, is_waiting: bool) -> str | None:
        """Put a job in a queue that has a living runner, taking it out of one that has none."""
        document = self._store.rows(sa.select(jobs.c.job).where(jobs.c.id == row.id))[0].job
        try:
            repro = Job.load(document).repro
        except Problem as problem:
            self._finish(row, Report.failed(str(problem)))
            return None
        gpus = gpus_needed(repro)
        has_gpus = any(runner.fits(row.label, 1) for runner in self._fleet.runners)
        least = max(gpus, has_gpus and mentions_gpu(repro))  # many scripts fall back to the CPU without a word
        if not (queue := best_queue(self._fleet.runners, row.label, least, backlog)):
            may_come = any(runner.fits(row.label, gpus) for runner in self._fleet.runners) or not (row.label or gpus)
            is_early = time.monotonic() - self._started < self._settings.lease_s and not self._fleet.runners
            if not is_early and (not may_come or time.time() - row.created > _LONGEST_WAIT_S):
                DBOS.cancel_workflows([row.workflow] if is_waiting else [])
                labels = sorted({label for runner in self._fleet.runners if runner.is_alive for label in runner.labels})
                self._finish(row, Report.failed(say("no_runner", label=row.label, gpus=gpus, labels=labels)))
            return None
        workflow = new_workflow(row.ticket) if is_waiting else row.workflow
        self._set(row, queue=queue, workflow=workflow)  # first: a job that is noted but not enqueued is enqueued later
        DBOS.cancel_workflows([row.workflow] if is_waiting else [])
        DBOS.enqueue_workflow_with_options(
            {"workflow_name": WORKFLOW, "queue_name": queue, "workflow_id": workflow}, document
        )
        backlog[queue] += 1
        return queue

    def _collected(self, row: Row) -> bool:
        """False if the queue does not have the job at all."""
        if not (status := next(iter(DBOS.list_workflows(workflow_ids=[row.workflow], load_input=False)), None)):
            return False
        if status.status == "SUCCESS":
            try:
                report = Report.load(status.output or {})
            except Problem as problem:
                report = Report.failed(str(problem))
            except (ValueError, AttributeError):
                report = Report.failed(say("bad_report"))
            self._finish(
                row, report, ((status.completed_at or status.updated_at or 0) - (status.dequeued_at or 0)) / 1000
            )
        elif status.status not in ("ENQUEUED", "PENDING"):
            self._finish(
                row, Report.failed(say("killed_its_runners" if status.status.startswith("MAX_") else "bad_report"))
            )
        return True

    def _finish(self, row: Row, report: Report, seconds: float | None = None) -> None:
        self._set(row, finished=True, report=report.model_dump(mode="json"), seconds=seconds)

    def _answer_finished(self) -> None:
        unfinished = sa.select(jobs.c.ticket).where(~jobs.c.finished)
        for ticket in self._store.rows(
            tickets.select().where(tickets.c.state == "queued", tickets.c.id.not_in(unfinished))
        ):
            try:
                origins = [row.origin for row in self._store.jobs_of(ticket.id)]
                answer = self._answers.of_reports(ticket, self._store.reports_of(ticket.id), origins)
            except sa.exc.SQLAlchemyError:
                raise
            except Exception:  # a runner's report is not trusted to render
                log.exception("report not rendered", extra={"ticket": ticket.id})
                answer = self._answers.of_message(ticket, "title_failed", say("bad_report"))
            self._store.move(ticket, "answered", answer, first_line(answer.comment))
            log.info("answered", extra={"ticket": ticket.id, "summary": first_line(answer.comment)})

    def _show(self, ticket_id: int, standing: Standing) -> None:
        if ticket_id in self._shown:
            last, when = self._shown[ticket_id]
            is_same_stage = (last.running, bool(last.runners)) == (standing.running, bool(standing.runners))
            has_moved = standing.running or standing.position <= last.position * 0.7
            if last == standing or (is_same_stage and (not has_moved or time.monotonic() - when < _EDIT_EVERY_S)):
                return
        if ticket := self._store.ticket(ticket_id):
            plans = self._store.plans_of(ticket_id)
            recent = self._store.rows(
                sa.select(jobs.c.seconds).where(jobs.c.seconds.is_not(None)).order_by(jobs.c.id.desc()).limit(20)
            )
            rounds = math.ceil(standing.position / max(standing.runners, 1)) + 0.5
            minutes = math.ceil(rounds * sum(row.seconds for row in recent) / len(recent) / 60) if recent else None
            so_far = provisional(standing.progress, self._answers.place(ticket))
            text = notice(
                "progress", plans=plans, label=plans[0].label, estimate_min=minutes, so_far=so_far, **vars(standing)
            )
            answer = self._answers.of_text(ticket, text, None, is_running=standing.running)
            self._store.move(ticket, "queued", answer, first_line(text))
            self._shown[ticket_id] = standing, time.monotonic()


def _running(stored: object) -> Standing:
    """What a runner stored is not trusted to be well-formed."""
    try:
        return Standing(progress=Progress.model_validate(stored))
    except ValidationError:
        return Standing(progress=Progress())
