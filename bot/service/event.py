"""`perfbot event`: take one delivery to its final reply in this process, with the service's own intake and outbox."""

import os
import threading
import time
from pathlib import Path

from bot.github.client import GitHub
from bot.service.answers import Answers, Standing, edit_pause_s
from bot.service.intake import Intake
from bot.service.outbox import PATIENCE_S, Outbox
from bot.service.preconditions import check_settings, lock_data_folder, warn_about_sandbox
from bot.service.request import Request
from bot.service.ticket import Ticket
from bot.service.ticket_store import TicketStore, job_to_run
from bot.settings import Settings
from bot.tables import OPEN, replies, tickets
from runner.formats.events import Event, Progress
from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.queue import logs
from runner.run_job import run_job_or_fail
from runner.sandboxes.folders import try_lock
from templates import say


class OneEvent:
    def __init__(self, settings: Settings, cancel: threading.Event) -> None:
        check_settings(settings, has_webhook=False)
        logs.start(settings.secrets())
        lock_data_folder(settings, alone=False)
        warn_about_sandbox(settings)
        self._settings, self._cancel, self._answers = settings, cancel, Answers(settings)
        self._store, github = TicketStore.open(settings), GitHub(settings)
        self._intake, self._outbox = (
            Intake(settings, self._store, github, has_schedule=False),
            Outbox(settings, self._store, github),
        )
        self._locks, self._progress = settings.data_dir / "events", Progress()
        self._deadline = time.monotonic() + settings.event_budget_s
        self._locks.mkdir(exist_ok=True)

    def handle(self, request: Request, attempt: int) -> Ticket | None:
        """Returns the ticket as it ended. None if the event had been handled before, or another process has it.

        A later `attempt` at a workflow run is meant to do its work again, unless only the reply is still to be sent.
        """
        earlier = next(iter(self._store.where(tickets.c.key == request.key)), None)
        if attempt > 1 and earlier and earlier.state not in OPEN and not self._outbox.has_unsent():
            request = request.model_copy(update={"key": f"{request.key}-attempt-{attempt}"})
        self._store.accept(request)
        ticket = self._store.where(tickets.c.key == request.key)[0]
        lock = self._locks / str(ticket.id)
        if not try_lock(os.open(lock, os.O_CREAT)):
            return None
        self._close_abandoned(lock)
        deadline = time.monotonic() + PATIENCE_S
        while (state := self._now(ticket)).state == "new" and time.monotonic() < deadline:
            if self._cancel.wait(max(state.retry_at - time.time(), 0)):
                break
            self._intake.handle(ticket.id)
        if state.state == "queued":
            self._run_jobs(state)
        unsent = replies.select().where(replies.c.ticket == ticket.id, replies.c.pending)
        if not self._outbox.send_all(self._cancel) or state.state == "new":
            print(*(row.content.get("body", "") for row in self._store.rows(unsent)), sep="\n")
            raise Problem("event_unfinished")
        lock.unlink()
        return self._now(ticket) if ticket.state in OPEN else None

    def _now(self, ticket: Ticket) -> Ticket:
        return self._store.ticket(ticket.id) or ticket

    def _close_abandoned(self, own: Path) -> None:
        """A process that was killed leaves its lock file behind, and a comment that still says it is running."""
        for lock in self._locks.iterdir():
            with open(lock, "a") as file:
                if lock != own and try_lock(file.fileno()):
                    if ticket := self._store.ticket(int(lock.name)):
                        self._close_as_stopped(ticket)
                    lock.unlink(missing_ok=True)

    def _close_as_stopped(self, ticket: Ticket) -> None:
        """What has finished is posted all the same."""
        if self._store.results_of(ticket.id):
            for row in (row for row in self._store.jobs_of(ticket.id) if not row.finished):
                self._store.finish(
                    row.id, Report(verdict="inconclusive", reason=say("event_stopped"), stopped="cancelled")
                )
            self._answers.conclude(self._store, ticket)
            return
        answer = (
            self._answers.of_message(ticket, "title_cancelled", say("event_stopped"), "cancelled")
            if ticket.verb
            else None
        )
        self._store.close(ticket, answer, "cancelled")

    def _run_jobs(self, ticket: Ticket) -> None:
        done = threading.Event()
        showing = threading.Thread(target=self._show_progress, args=(ticket, done), daemon=True)
        showing.start()
        while not self._cancel.is_set() and (
            row := next((r for r in self._store.jobs_of(ticket.id) if not r.finished), None)
        ):
            started, self._progress = time.monotonic(), Progress()
            waiting = sum(not other.finished for other in self._store.jobs_of(ticket.id))
            left_s = max(self._deadline - started, 1)
            # One job may take half of the time that is left, so that it cannot leave the others none.
            budget_s = min(self._settings.budget_s, left_s / min(waiting, 2))
            limits = {"budget_s": budget_s, "build_timeout_s": min(self._settings.build_timeout_s, left_s)}
            settings = self._settings.for_runner().model_copy(update=limits)
            report = run_job_or_fail(job_to_run(row), settings, self._tell, self._cancel)
            if report.stopped != "cancelled" or report.metrics:
                self._store.finish(row.id, report, time.monotonic() - started)
        done.set()
        showing.join()
        if self._cancel.is_set():
            self._close_as_stopped(ticket)
        else:
            self._answers.conclude(self._store, ticket)

    def _tell(self, event: Event) -> None:
        self._progress = self._progress.after(event)

    def _show_progress(self, ticket: Ticket, done: threading.Event) -> None:
        """It also notices when another event, such as `cancel`, has closed the ticket."""
        shown, shown_at, started = None, -float("inf"), time.monotonic()
        while not done.is_set():
            if self._now(ticket).state not in OPEN:
                self._cancel.set()
            elif self._progress != shown and time.monotonic() - shown_at > edit_pause_s(shown_at - started):
                shown, shown_at = self._progress, time.monotonic()
                answer = self._answers.of_progress(ticket, self._store.plans_of(ticket.id), Standing(progress=shown))
                self._store.move(ticket, "queued", answer)
                self._outbox.send_due()
            done.wait(0.5)
