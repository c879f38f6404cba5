"""`perfbot serve`: the web server, the loops behind it, and by default a runner."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

import sqlalchemy as sa
from dbos import DBOS
from pydantic import SecretStr

from bot.github.client import GitHub, Unavailable
from bot.service import background
from bot.service.announcements import Announcer
from bot.service.app import create_app, listening
from bot.service.catch_up import catch_up
from bot.service.dispatch import Dispatcher
from bot.service.fleet import Fleet
from bot.service.intake import Intake
from bot.service.outbox import Outbox
from bot.service.preconditions import check_settings, lock_data_folder, warn_about_sandbox
from bot.service.ticket_store import TicketStore
from bot.settings import PREFIX, Settings
from bot.tables import tickets
from runner.queue import connection, logs

log = logging.getLogger(__name__)
_INTAKE_THREADS = 3  # planning may wait minutes on a first clone, and a `cancel` should not wait behind it
# A thread rests this many times as long as it worked. A backlog would otherwise take the interpreter from the webhook.
_INTAKE_REST = 20
_CATCH_UP_S, _RETENTION_S = 120, 600


def _loop(name: str, step: Callable[[], object], pause_s: float, wake: threading.Event | None = None) -> None:
    """Repeat a step for good. One that returns something true has more to do, and runs again at once."""
    alarm = wake or threading.Event()

    def repeat() -> None:
        while True:
            alarm.clear()
            try:
                started = time.thread_time()
                if not step():  # a step that has grown costly runs less often, and leaves the webhook its share
                    alarm.wait(max(pause_s, min(5 * (time.thread_time() - started), 2)))
            except Exception as error:
                is_outage = isinstance(error, Unavailable | sa.exc.DBAPIError)
                log.warning(
                    "a step failed, and will be repeated",
                    extra={"step": name, "error": str(error)[:300]},
                    exc_info=not is_outage,
                )
                time.sleep(min(max(pause_s, 1), 15))

    threading.Thread(target=repeat, name=name, daemon=True).start()


def _intake_step(store: TicketStore, intake: Intake, wake: threading.Event) -> Callable[[], None]:
    pool = ThreadPoolExecutor(_INTAKE_THREADS)
    busy: dict[int, object] = {}  # ticket -> what it must not be handled alongside

    def handle(ticket: int) -> None:
        try:
            started = time.thread_time()
            intake.handle(ticket)
            time.sleep(min(_INTAKE_REST * (time.thread_time() - started), 0.3))
        except Exception as error:
            log.warning("a ticket could not be recorded", extra={"ticket": ticket, "error": type(error).__name__})
            time.sleep(1)
        finally:
            del busy[ticket]
            wake.set()

    def step() -> None:
        if len(busy) >= _INTAKE_THREADS:
            return
        due = sa.select(tickets.c.id, tickets.c.repo, tickets.c.number, tickets.c.kind)
        for row in store.rows(
            due.where(tickets.c.state == "new", tickets.c.retry_at <= time.time()).order_by(tickets.c.id).limit(12)
        ):
            lane = row.id if row.kind == "comment" else (row.repo, row.number)  # a PR's events go one at a time
            if len(busy) < _INTAKE_THREADS and lane not in list(busy.values()):
                busy[row.id] = lane
                pool.submit(handle, row.id)

    return step


class _OwnRunner:
    """A process of its own, which gets none of the bot's credentials and is started again if it dies."""

    def __init__(self, settings: Settings) -> None:
        values = {
            key: value.get_secret_value() if isinstance(value, SecretStr) else value
            for key, value in settings.for_runner()
        }
        self._settings = json.dumps(
            values, default=lambda value: value.model_dump() if hasattr(value, "model_dump") else str(value)
        )
        self._secrets = set(settings.secrets())
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()

    def keep_running(self) -> None:
        with self._lock:
            if not self._process or self._process.poll() is not None:
                env = {
                    key: value
                    for key, value in os.environ.items()
                    if not key.startswith(PREFIX) and value not in self._secrets
                }
                command = [sys.executable, "-P", "-m", "perfbot.own_runner"]
                self._process = subprocess.Popen(command, stdin=subprocess.PIPE, text=True, env=env, process_group=0)
                print(self._settings, file=self._process.stdin, flush=True)

    def drain(self) -> None:
        self._lock.acquire()
        if self._process:
            self._process.terminate()
            self._process.wait()


def serve(settings: Settings, host: str, port: int, *, with_runner: bool) -> NoReturn:
    check_settings(settings)
    logs.start(settings.secrets())
    github = GitHub(settings)
    lock_data_folder(settings, alone=True)
    warn_about_sandbox(settings)
    store = TicketStore.open(settings)
    tick = background.tick_workflow(store)
    fleet = Fleet(connection.launch(settings, "bot", [background.TICK_QUEUE]), settings.lease_s)
    background.start_schedule(settings, tick)
    wake, stopping = threading.Event(), threading.Event()
    server = listening(create_app(settings, store, github, fleet, wake.set), host, port)

    def forget() -> bool:
        old = store.forget_before(
            time.time() - settings.retention_days * 86400, even_if_linked=settings.deletes_linked_reports
        )
        DBOS.delete_workflows(old)
        background.forget_old_ticks()
        return bool(old)

    dispatcher, outbox, runner = (
        Dispatcher(settings, store, fleet),
        Outbox(settings, store, github),
        _OwnRunner(settings),
    )
    _loop("intake", _intake_step(store, Intake(settings, store, github), wake), 0.5, wake)
    _loop("dispatch", dispatcher.tick, 0.4)
    _loop("outbox", outbox.send_due, 0.2)
    _loop("ticks", background.TickPlanner(settings, store, github).plan_due, 1)
    _loop("watched jobs", background.Background(settings, store, fleet).step, 0.5)
    _loop("news", Announcer(settings, store).announce, 1)
    _loop("catch up", lambda: catch_up(settings, store, github), _CATCH_UP_S)
    _loop("retention", forget, _RETENTION_S)
    if with_runner:
        _loop("runner", runner.keep_running, 2)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(1) if stopping.is_set() else stopping.set())
    threading.Thread(target=server.run, daemon=True).start()
    log.info("serving", extra={"host": host, "port": getattr(server, "effective_port", port), "repos": settings.repos})
    stopping.wait()
    log.info("draining")
    runner.drain()  # deliveries are still recorded meanwhile, for the next start
    deadline = time.monotonic() + 10
    time.sleep(1)  # for the dispatcher to collect the last report
    while outbox.has_unsent() and time.monotonic() < deadline:
        time.sleep(0.2)
    os._exit(0)
