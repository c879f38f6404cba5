"""A runner: it takes one job at a time from the queue, and says every second that it is alive."""

import itertools
import json
import logging
import os
import signal
import socket
import sys
import threading
import time
from typing import NoReturn

import sqlalchemy as sa
from dbos import DBOS

from runner.formats.events import Event, Progress
from runner.formats.problem import Problem, Stopped
from runner.formats.settings import RunnerSettings
from runner.formats.stored import Document
from runner.queue import connection, logs
from runner.queue.connection import runners
from runner.sandboxes.choose import open_sandbox
from runner.sandboxes.folders import try_lock
from runner.sandboxes.machine import Machine

log = logging.getLogger(__name__)
_MOST_RECOVERIES = 3  # a job that keeps killing its runner is given up after this many more tries
_POLL_S = 0.25
_CLEAN_UP_S = 20


class Worker:
    def __init__(self, settings: RunnerSettings, name: str | None) -> None:
        self._settings, self._machine = settings, Machine(settings.gpus)
        self.name = _unused_name(settings, name or "-".join([socket.gethostname(), *self._machine.gpus]))
        self._queue = connection.queue_for(settings.labels, len(self._machine.gpus))
        self._job: tuple[str, threading.Event] | None = None
        self._progress = Progress()
        self._one_at_a_time = threading.Lock()
        self._leaving = threading.Event()

    def _tell(self, event: Event) -> None:
        self._progress = self._progress.after(event)

    def handle_job(self, document: Document) -> Document:
        """The queue calls this for each job, and stores the report that it returns."""
        from runner.run_job import run_job_or_fail  # SciPy and the rest stay out of an idle runner's memory

        name, stop = DBOS.workflow_id or "", threading.Event()
        with self._one_at_a_time:
            self._job, self._progress = (name, stop), Progress()
            log.info("job started", extra={"job": name})
            try:
                report = run_job_or_fail(document, self._settings, self._tell, stop)
            finally:
                self._job = None
        log.info("job ended", extra={"job": name, "verdict": report.verdict})
        if report.stopped != "cancelled":
            return report.model_dump(mode="json")
        if self._leaving.is_set():
            threading.Event().wait()  # until the process ends: the job must stay unfinished for the next runner
        raise Stopped("cancelled")

    def _write(self, engine: sa.Engine, beat: int | None) -> None:
        job = self._job
        row = {"queue": self._queue, "machine": self._machine.name, "gpus": len(self._machine.gpus), "beat": beat}
        row |= {"job": job and job[0], "progress": self._progress.model_dump(mode="json") if job else {}}
        with engine.begin() as db:
            if not db.execute(runners.update().where(runners.c.name == self.name).values(row)).rowcount:
                db.execute(runners.insert().values(name=self.name, **row))

    def _beat(self, engine: sa.Engine) -> None:
        while not self._leaving.is_set():
            try:
                self._write(engine, time.time_ns())
            except Exception as error:
                log.warning("heartbeat failed", extra={"error": type(error).__name__})
            self._leaving.wait(min(1.0, self._settings.lease_s / 5))

    def _watch_ownership(self) -> None:
        """End the run of a job that was cancelled, or that went to another runner while this one was silent."""
        while not self._leaving.wait(0.5):
            try:
                status = DBOS.get_workflow_status(job[0]) if (job := self._job) else None
                if job and status and (status.status != "PENDING" or status.executor_id != self.name):
                    job[1].set()
            except Exception as error:
                log.debug("job not checked", extra={"error": type(error).__name__})

    def leave(self, engine: sa.Engine | None = None) -> NoReturn:
        self._leaving.set()
        if job := self._job:
            job[1].set()
        self._one_at_a_time.acquire(timeout=_CLEAN_UP_S)
        try:
            if engine:
                self._write(engine, None)
        finally:
            os._exit(0)

    def serve_forever(self) -> NoReturn:
        try:  # also removes the containers that a killed runner left
            open_sandbox(self._settings, self._machine)
        except Problem as problem:
            log.warning("jobs will fail until the sandbox works", extra={"problem": str(problem)})
        DBOS.workflow(name=connection.WORKFLOW, max_recovery_attempts=_MOST_RECOVERIES)(
            lambda document: self.handle_job(document)
        )
        asked_to_stop = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.leave() if asked_to_stop.is_set() else asked_to_stop.set())
        engine = connection.launch(self._settings, self.name, [self._queue])
        DBOS.register_queue(self._queue, worker_concurrency=1, polling_interval_sec=_POLL_S)
        threading.Thread(target=self._beat, args=(engine,), daemon=True).start()
        threading.Thread(target=self._watch_ownership, daemon=True).start()
        log.info("runner ready", extra={"runner": self.name, "queue": self._queue})
        asked_to_stop.wait()
        log.info("draining", extra={"runner": self.name})
        DBOS.destroy(workflow_completion_timeout_sec=round(self._settings.drain_s))
        self.leave(engine)


def _unused_name(settings: RunnerSettings, wanted: str) -> str:
    """The same after a restart, so that a runner gets its own job back, and never that of a living runner here."""
    settings.data_dir.mkdir(parents=True, exist_ok=True)
    names = (wanted if count == 1 else f"{wanted}-{count}" for count in itertools.count(1))
    return next(
        n for n in names if try_lock(os.open(settings.data_dir / f"runner-{n.replace('/', '-')}.lock", os.O_CREAT))
    )


def work(settings: RunnerSettings, name: str | None) -> NoReturn:
    logs.start(settings.secrets())
    Worker(settings, name).serve_forever()


def as_child_of_serve() -> None:
    """Its settings come on stdin, so that no credential of the bot's is in this process. It ends when stdin does."""
    settings = RunnerSettings(**json.loads(sys.stdin.readline()))
    logs.start(settings.secrets())
    worker = Worker(settings, None)
    threading.Thread(target=lambda: (os.read(0, 1), worker.leave()), daemon=True).start()
    worker.serve_forever()
