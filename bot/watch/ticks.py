"""Plan a tick, hand out its jobs, and take in their reports. The terminal and the service both use this."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import sqlalchemy as sa
from pydantic import ValidationError

from bot.database import Database, Row
from bot.github.revisions import Resolver
from bot.planning import job_for_benchmark
from bot.tables import benchmarks, news, points
from bot.watch import regressions
from bot.watch.benchmark import Benchmark
from bot.watch.decisions import Outcome, after_comparing, after_measuring
from bot.watch.state import Point, State, Task, Tick
from bot.watch.watch_list import IS_LISTED, POINT
from runner.formats.job import Compare, Job, Measure, Question, Search, Span
from runner.formats.problem import Problem
from runner.formats.report import Report

_LISTING_LASTS = 20  # measurements, after which the executed code is listed again
_MOST_OFF_THE_LINE = 100
_SAMPLE = 20  # benchmarks, whose histories tell which commits the whole list was measured at
_LONGEST_HISTORY = 1000  # measurements that are searched for a change


def tick_at(resolver: Resolver, name: str, measured: Mapping[str, int]) -> Tick:
    """`name` is a commit, a branch, a tag, a version, `latest` or `nightly`. `measured` is from `Ticks.commits`."""
    revision = resolver.revision(name)
    key = revision.version or revision.commit or ""
    if key in ("latest", "nightly"):  # only the runner asks the index what these are today
        key += datetime.now(UTC).strftime(" %Y-%m-%d")
    ancestors = set(resolver.repository.text("rev-list", revision.commit).split()) if revision.commit else set()
    others = [commit for commit, at in measured.items() if at <= len(ancestors) and commit not in ancestors]
    last = next(reversed(list(measured)), None)
    return Tick(
        key=key,
        source=resolver.source,
        revision=revision,
        position=len(ancestors),
        off_its_line=tuple(others[-_MOST_OFF_THE_LINE:]),
        is_in_the_past=bool(revision.commit and last and resolver.repository.is_ancestor(revision.commit, last)),
    )


@dataclass(frozen=True)
class Due:
    """A benchmark that has a task."""

    row: Row
    benchmark: Benchmark
    state: State

    @property
    def task(self) -> Task:
        return self.state.tasks[0]


class Ticks:
    def __init__(self, db: Database) -> None:
        self._db = db

    def commits(self, repo: str) -> dict[str, int]:
        """Those at which the list has been measured, with their positions. The latest measurement comes last."""
        oldest = (
            sa.select(sa.func.min(benchmarks.c.id)).where(benchmarks.c.repo == repo).group_by(benchmarks.c.approved_at)
        )
        sample = points.c.benchmark.in_(oldest.order_by(benchmarks.c.approved_at).limit(_SAMPLE))
        query = sa.select(points.c.tick, points.c.position).where(sample, points.c.version.is_(None))
        rows = self._db.rows(query.group_by(points.c.tick, points.c.position).order_by(sa.func.max(points.c.time)))
        return {row.tick: row.position for row in rows}

    def measured_at(self, repo: str, tick: Tick) -> set[str]:
        """The names of the benchmarks that have a measurement there."""
        query = sa.select(benchmarks.c.name).join(points, points.c.benchmark == benchmarks.c.id).distinct()
        return {row.name for row in self._db.rows(query.where(benchmarks.c.repo == repo, points.c.tick == tick.key))}

    def plan(self, repo: str, tick: Tick, *, only_new: bool = False) -> int:
        """Give a task to each benchmark that has not been measured there, paused or not. Returns how many got one.

        One that has not finished an earlier tick keeps its tasks, less any measurement that has not started.
        """
        done = defaultdict(set)
        at_tick = sa.select(points.c.benchmark, points.c.variant, points.c.number).where(points.c.tick == tick.key)
        for point in self._db.rows(at_tick):
            done[point.benchmark].add((point.variant, point.number))
        changes = []
        for due in self._readable(_with_state().where(benchmarks.c.repo == repo)):
            state = due.state
            kept = [t for at, t in enumerate(state.tasks) if t.stage != "measure" or (due.row.workflow and not at)]
            has = {variant for variant, number in done[due.row.id] if number > state.defined_after}
            has |= {task.variant for task in kept if task.tick.key == tick.key}
            new = [
                Task(stage="measure", variant=v.name, tick=tick) for v in due.benchmark.variants if v.name not in has
            ]
            is_new = state.measured == state.defined_after
            was_tried_here = due.row.paused and state.tried_at == tick.key
            if new and not was_tried_here and (*kept, *new) != state.tasks and (is_new or not only_new):
                changes.append((due.row, state.model_copy(update={"tasks": (*kept, *new)})))
        with self._db.writing() as db:
            saved = sum(_save(db, row, state) for row, state in changes)
        return (
            saved if saved == len(changes) else saved + self.plan(repo, tick, only_new=only_new)
        )  # some changed meanwhile

    def due(self, repos: Collection[str], limit: int = 1, offset: int = 0) -> list[Due]:
        """Those that the queue does not have yet, longest waiting first."""
        is_due = benchmarks.c.due_since.is_not(None) & benchmarks.c.workflow.is_(None) & benchmarks.c.repo.in_(repos)
        query = _with_state().where(is_due).order_by(benchmarks.c.due_since, benchmarks.c.id).limit(limit)
        return self._readable(query.offset(offset))

    def in_the_queue(self) -> list[Due]:
        return self._readable(_with_state().where(benchmarks.c.workflow.is_not(None)))

    def _readable(self, query: sa.Executable) -> list[Due]:
        """A benchmark that a newer perfbot stored is paused, so that it does not hold up the others."""
        found = []
        for row in self._db.rows(query):
            try:
                found.append(Due(row, Benchmark.load(row.definition), State.model_validate(row.state)))
            except (Problem, ValidationError) as error:
                with self._db.writing() as db:
                    parked = _unchanged(row).values(paused=str(error), workflow=None, due_since=None)
                    if db.execute(parked).rowcount and not row.paused:
                        regressions.add_news(db, row, "paused", str(error))
        return found

    def note_workflow(self, due: Due, workflow: str | None) -> bool:
        """False if the benchmark has changed since it was read."""
        return bool(self._db.change(_unchanged(due.row).values(workflow=workflow, version=due.row.version + 1)))

    def job_for(self, due: Due) -> Job:
        task, state = due.task, due.state
        ends = Span(before=task.before or task.tick.revision, after=task.tick.revision)
        question: Question
        if task.stage == "measure":
            is_stale = state.listed_at is None or state.measured - state.listed_at >= _LISTING_LASTS
            question = Measure(revision=ends.after, lists_code=is_stale)
        else:
            question = Search(ends=ends) if task.stage == "search" else Compare(ends=ends)
        return job_for_benchmark(due.benchmark, task.tick.source, question, task.variant)

    def take(self, due: Due, report: Report) -> Outcome | None:
        """Store all that follows from a task's report. None if another process has done that task meanwhile."""
        row, task = due.row, due.task
        values: dict[str, object] = {"workflow": None}
        if task.stage == "measure":
            outcome = after_measuring(due.state, report, self._history(due), time.time())
            if row.paused and outcome.paused:  # that has been told
                outcome = replace(outcome, fault=outcome.paused)
            values |= {"paused": outcome.paused or (None if outcome.points else row.paused)}
            values |= {"seconds": sum(report.method.seconds.values())} if outcome.points and report.method else {}
            values |= {"executed": self._executed(row.id, report)} if report.executed else {}
        else:
            outcome = after_comparing(due.state, report, regressions.open_steps(self._db, row.id, task.variant))
        if is_newly_open := outcome.stays_open and not outcome.state.is_open_told:
            outcome = replace(outcome, state=outcome.state.model_copy(update={"is_open_told": True}))
        with self._db.writing() as db:
            if not _save(db, row, outcome.state, **values):
                return None
            if outcome.points:
                db.execute(points.insert(), [{"benchmark": row.id, **point._asdict()} for point in outcome.points])
            if outcome.is_regression:
                regressions.record(db, row, task, report)
            if outcome.is_recovery:
                regressions.record_recovery(db, row, task, report)
            if outcome.paused and not row.paused:
                regressions.add_news(db, row, "paused", outcome.paused)
            if is_newly_open:
                regressions.add_news(db, row, "not_judged", outcome.state.not_judged or "")
        return outcome

    def _executed(self, benchmark: int, report: Report) -> dict[str, Sequence[str]]:
        """Every measurement lists the files. The functions are listed now and then, and are kept in between."""
        known = self._db.rows(sa.select(benchmarks.c.executed).where(benchmarks.c.id == benchmark))[0].executed or {}
        return {file: names or known.get(file, ()) for file, names in report.executed.items()}

    def _history(self, due: Due) -> list[Point]:
        first = due.state.measured - _LONGEST_HISTORY
        query = sa.select(*POINT).where(
            points.c.benchmark == due.row.id, points.c.number >= first, points.c.variant == due.task.variant
        )
        return list(map(Point._make, self._db.rows(query.order_by(points.c.number))))

    def untold(self, repos: Collection[str]) -> Sequence[Row]:
        return self._db.rows(news.select().where(~news.c.is_told, news.c.repo.in_(repos)).order_by(news.c.id))

    def mark_told(self, items: Sequence[Row]) -> None:
        self._db.change(news.update().where(news.c.id.in_([item.id for item in items])).values(is_told=True))


def _with_state() -> sa.Select[tuple[object, ...]]:
    return sa.select(*(c for c in benchmarks.c if c.name != "executed")).where(IS_LISTED)


def _unchanged(row: Row) -> sa.Update:
    return benchmarks.update().where(benchmarks.c.id == row.id, benchmarks.c.version == row.version)


def _save(db: sa.Connection, row: Row, state: State, **more: object) -> bool:
    due_since = (row.due_since or time.time()) if state.tasks else None
    document = state.model_dump(mode="json", exclude_defaults=True)
    return bool(
        db.execute(
            _unchanged(row).values(state=document, due_since=due_since, version=row.version + 1, **more)
        ).rowcount
    )
