"""Keep the queue in step with the tickets: hand out jobs, take over from dead runners, and collect the reports."""

import logging
import math
import time
from collections import Counter

import sqlalchemy as sa
from dbos import DBOS, WorkflowStatus

from bot.database import Row
from bot.service import workflows
from bot.service.answers import Answers, Standing, edit_pause_s
from bot.service.fleet import Fleet, best_queue, gpus_wanted
from bot.service.ticket_store import TicketStore, job_to_run, new_workflow
from bot.settings import Settings
from bot.tables import jobs, tickets
from runner.formats.events import Progress
from runner.formats.job import Job
from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.repros.localise import gpus_needed

log = logging.getLogger(__name__)
_LONGEST_WAIT_S = 24 * 3600  # for a runner to come back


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
        found = workflows.active() if rows else []
        active = {status.workflow_id: status for status in found}
        self._take_over(found)
        backlog = Counter(row.queue for row in rows if row.queue)
        living = Counter(runner.queue for runner in self._fleet.runners if runner.is_alive)
        running = {row.ticket for row in rows if row.workflow in active and active[row.workflow].status == "PENDING"}
        positions: Counter[str] = Counter()  # tickets are counted, and not their jobs, so that no position is skipped
        standings: dict[int, Standing] = {}
        for row in rows:
            status, queue = active.get(row.workflow), row.queue
            if row.state != "queued":
                DBOS.cancel_workflows([row.workflow] if status else [])
                self._set(row, finished=True)
            elif status and status.status == "PENDING":
                standings[row.ticket] = Standing(progress=self._fleet.progress_of(row.workflow) or Progress())
            elif status or not (queue and self._collected(row)):
                if not (status and living[queue]):
                    queue = self._hand_out(row, backlog, is_waiting=bool(status))
                if row.ticket not in standings and row.ticket not in running:
                    positions[queue or ""] += 1
                    standings[row.ticket] = Standing(position=positions[queue or ""], runners=living[queue or ""])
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
        document = job_to_run(self._store.rows(jobs.select().where(jobs.c.id == row.id))[0])
        try:
            repro = Job.load(document).repro
        except Problem as problem:
            self._store.finish(row.id, Report.failed(problem))
            return None
        gpus = gpus_needed(repro)
        least = gpus_wanted(self._fleet.runners, row.label, repro)
        if not (queue := best_queue(self._fleet.runners, row.label, least, backlog)):
            may_come = any(runner.fits(row.label, gpus) for runner in self._fleet.runners) or not (row.label or gpus)
            up_s = time.monotonic() - self._started  # while the bot was down, no runner could have come
            is_early = up_s < self._settings.lease_s and not self._fleet.runners
            if not is_early and (not may_come or min(time.time() - row.created, up_s) > _LONGEST_WAIT_S):
                DBOS.cancel_workflows([row.workflow] if is_waiting else [])
                labels = sorted({label for runner in self._fleet.runners if runner.is_alive for label in runner.labels})
                self._store.finish(
                    row.id, Report.failed(Problem("no_runner", label=row.label, gpus=gpus, labels=labels))
                )
            return None
        workflow = new_workflow(row.ticket) if is_waiting else row.workflow
        self._set(row, queue=queue, workflow=workflow)  # first: a job that is noted but not enqueued is enqueued later
        DBOS.cancel_workflows([row.workflow] if is_waiting else [])
        workflows.enqueue(queue, workflow, document)
        backlog[queue] += 1
        return queue

    def _collected(self, row: Row) -> bool:
        """False if the queue does not have the job at all."""
        if (status := workflows.status_of(row.workflow)) and (report := workflows.report_in(status)):
            self._store.finish(row.id, report, workflows.seconds_taken(status))
        return status is not None

    def _answer_finished(self) -> None:
        unfinished = sa.select(jobs.c.ticket).where(~jobs.c.finished)
        for ticket in reversed(self._store.where(tickets.c.state == "queued", tickets.c.id.not_in(unfinished))):
            self._answers.conclude(self._store, ticket)

    def _show(self, ticket_id: int, standing: Standing) -> None:
        if ticket_id in self._shown:
            last, when = self._shown[ticket_id]
            is_same_stage = (last.running, bool(last.runners)) == (standing.running, bool(standing.runners))
            has_moved = standing.running or standing.position <= last.position * 0.7
            if last == standing or (is_same_stage and (not has_moved or time.monotonic() - when < edit_pause_s(0))):
                return
        if ticket := self._store.ticket(ticket_id):
            plans = self._store.plans_of(ticket_id)
            recent = self._store.rows(
                sa.select(jobs.c.seconds).where(jobs.c.seconds.is_not(None)).order_by(jobs.c.id.desc()).limit(20)
            )
            rounds = math.ceil(standing.position / max(standing.runners, 1)) + 0.5
            minutes = math.ceil(rounds * sum(row.seconds for row in recent) / len(recent) / 60) if recent else None
            answer = self._answers.of_progress(ticket, plans, standing, minutes)
            self._store.move(ticket, "queued", answer)
            self._shown[ticket_id] = standing, time.monotonic()
