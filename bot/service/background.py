"""Watching as the service does it: a tick on the queue's schedule, and its jobs on whichever runners are idle."""

import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence

import sqlalchemy as sa
from dbos import DBOS, WorkflowStatus
from dbos import error as dbos_error

from bot.database import Database
from bot.github.client import GitHub
from bot.planning import Sources
from bot.service import workflows
from bot.service.fleet import Fleet, Runner, gpus_wanted
from bot.settings import Settings
from bot.tables import benchmarks
from bot.watch.ticks import Due, Ticks, tick_at
from runner.formats.problem import Problem
from runner.formats.report import Report

log = logging.getLogger(__name__)
TICK_QUEUE, _TICK = "ticks", "watch_tick"
_PREFIX = "watch-"  # of the workflows that run a watched benchmark's jobs
_LAST_TICK = "last_tick"
_LOOK_AHEAD = 50  # tasks, among which one is sought that an idle runner can take
_RETRY_S = 300
_LONGEST_WAIT_S = 12 * 3600  # for a runner that fits, before the tick counts as one that the machine could not run


def tick_workflow(db: Database) -> Callable[..., None]:
    """A tick only notes that it came, so missed and doubled ticks are one. This must precede the launch of DBOS."""
    return DBOS.workflow(name=_TICK)(lambda when, _: db.set_fact(_LAST_TICK, str(when)))


def start_schedule(settings: Settings, workflow: Callable[..., None]) -> None:
    DBOS.register_queue(TICK_QUEUE, worker_concurrency=1)
    schedule = {"workflow_fn": workflow, "schedule": settings.watch_schedule, "queue_name": TICK_QUEUE}
    try:
        DBOS.apply_schedules([{"schedule_name": _TICK, "automatic_backfill": True, **schedule}])  # type: ignore[typeddict-item]
    except dbos_error.DBOSException as error:
        raise Problem(
            "bad_setting", key="watch_schedule", error="it should be a cron expression, such as `0 2 * * *`"
        ) from error


def forget_old_ticks() -> None:
    old = DBOS.list_workflows(name=_TICK, status="SUCCESS", sort_desc=True, offset=10, limit=5000, load_input=False)
    DBOS.delete_workflows([status.workflow_id for status in old])


class TickPlanner:
    def __init__(self, settings: Settings, db: Database, github: GitHub) -> None:
        self._settings, self._db, self._github = settings, db, github
        self._not_before: dict[str, float] = {}

    def plan_due(self) -> None:
        """A benchmark that is new does not wait for the schedule."""
        last_tick = self._db.fact(_LAST_TICK) or ""
        query = sa.select(benchmarks.c.repo, sa.func.max(benchmarks.c.approved_at)).group_by(benchmarks.c.repo)
        for repo, newest in map(tuple, self._db.rows(query)):
            planned_tick, _, planned_newest = (self._db.fact(f"planned {repo}") or "").partition("|")
            is_due = (planned_tick, planned_newest) != (last_tick, str(newest))
            if is_due and self._settings.serves(repo) and self._not_before.get(repo, 0) <= time.monotonic():
                try:
                    resolver = Sources(self._settings, self._github, repo).resolver(repo)
                    tick = tick_at(resolver, self._settings.watch_revision, Ticks(self._db).commits(repo))
                except Problem as problem:
                    self._not_before[repo] = time.monotonic() + _RETRY_S
                    log.warning("tick not planned", extra={"repo": repo, "reason": str(problem)})
                    continue
                count = Ticks(self._db).plan(repo, tick, only_new=planned_tick == last_tick)
                self._db.set_fact(f"planned {repo}", f"{last_tick}|{newest}")
                log.info("tick planned", extra={"repo": repo, "revision": tick.key, "benchmarks": count})


class Background:
    """People's jobs go first: a watched job starts only on an idle runner, and is stopped when one of theirs waits."""

    def __init__(self, settings: Settings, db: Database, fleet: Fleet) -> None:
        self._db, self._fleet, self._ticks = db, fleet, Ticks(db)
        self._repos, self._offset = [repo.lower() for repo in settings.repos], 0

    def step(self) -> None:
        handed_out = self._ticks.in_the_queue()
        due = self._ticks.due(self._repos, _LOOK_AHEAD, self._offset)
        self._offset = self._offset + _LOOK_AHEAD if len(due) == _LOOK_AHEAD else 0  # the first may wait for a runner
        if not (handed_out or due or any((runner.job or "").startswith(_PREFIX) for runner in self._fleet.runners)):
            return
        active = {status.workflow_id: status for status in workflows.active()}
        living = [runner for runner in self._fleet.runners if runner.is_alive]
        free = Counter(runner.queue for runner in living)
        free.subtract(status.queue_name or "" for status in active.values())
        for one in handed_out:
            if status := active.pop(one.row.workflow, None):
                self._stop_if_in_the_way(one, status, free, living)
            else:
                self._collect(one)
        DBOS.cancel_workflows([name for name in active if name.startswith(_PREFIX)])  # their benchmarks have changed
        for one in due:
            self._hand_out(one, free, living)

    def _stop_if_in_the_way(
        self, due: Due, status: WorkflowStatus, free: Counter[str], living: Sequence[Runner]
    ) -> None:
        """The runs that it has made are in its runner's journal, so little is lost."""
        is_abandoned = status.status == "PENDING" and status.executor_id not in {runner.name for runner in living}
        if (free[status.queue_name or ""] < 0 or is_abandoned) and self._ticks.note_workflow(due, None):
            DBOS.cancel_workflows([status.workflow_id])
            free[status.queue_name or ""] += 1

    def _collect(self, due: Due) -> None:
        status = workflows.status_of(due.row.workflow)
        if not status or status.status == "CANCELLED":
            self._ticks.note_workflow(due, None)
        elif report := workflows.report_in(status):
            DBOS.delete_workflows([status.workflow_id] if self._take(due, report) else [])

    def _take(self, due: Due, report: Report) -> bool:
        """False if the benchmark changed meanwhile, and nothing was stored."""
        try:
            outcome = self._ticks.take(due, report)
        except (ArithmeticError, LookupError, TypeError, ValueError):  # a runner's report is not trusted to make sense
            log.exception("report not understood", extra={"benchmark": due.row.name})
            outcome = self._ticks.take(due, Report.failed(Problem("bad_report")))
        if outcome and outcome.fault:
            log.warning("benchmark not run", extra={"benchmark": due.row.name, "reason": outcome.fault})
        return outcome is not None

    def _hand_out(self, due: Due, free: Counter[str], living: Sequence[Runner]) -> None:
        """A hint is tested on the kind of machine that raised it, as long as there is one."""
        label = due.benchmark.gpu
        gpus = gpus_wanted(self._fleet.runners, label, due.benchmark.repro)
        fitting = [runner for runner in living if runner.fits(label, gpus)]
        if living and not fitting and time.time() - due.row.due_since > _LONGEST_WAIT_S:
            self._take(due, Report.failed(Problem("no_runner", label=label, gpus=gpus, labels=[])))
        fitting = [runner for runner in fitting if runner.machine == due.task.machine] or fitting
        if queue := min((runner.queue for runner in fitting if free[runner.queue] > 0), default=None):
            workflow = _PREFIX + secrets.token_hex(8)
            if self._ticks.note_workflow(
                due, workflow
            ):  # first: a job that is noted but not enqueued is handed out again
                workflows.enqueue(queue, workflow, self._ticks.job_for(due).document())
                free[queue] -= 1
