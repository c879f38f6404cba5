"""The record of confirmed regressions. Each is told once, however many benchmarks it slows or ticks find it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from bot.database import Database, Row
from bot.tables import benchmarks, news, steps
from bot.watch.state import OpenStep, Task
from runner.formats.job import Span
from runner.formats.report import Report
from templates import say

_WORTH_TELLING_AGAIN, _LONGEST_PAUSE_OF_A_DRIFT_S = 1.1, 90 * 86400
BRIEF_STEP = [column for column in steps.c if column.name != "report"]


@dataclass(frozen=True)
class Regression:
    id: int
    repo: str
    report: Report  # of the first benchmark that showed it
    steps: Sequence[Row]  # one for each benchmark

    @property
    def threads(self) -> list[int]:
        return list(dict.fromkeys(step.thread for step in self.steps if step.thread))


def regression(db: Database, number: int) -> Regression | None:
    if not (first := db.row(steps.select().where(steps.c.id == number, steps.c.regression == number))):
        return None
    own = sa.select(*BRIEF_STEP, benchmarks.c.dropped_at, benchmarks.c.id.is_not(None).label("has_history"))
    own = own.outerjoin(benchmarks, benchmarks.c.id == steps.c.benchmark)
    rows = db.rows(own.where(steps.c.regression == number).order_by(steps.c.id.desc()))
    earliest = {(row.benchmark, row.variant): row for row in rows}
    return Regression(number, first.repo, Report.load(first.report), sorted(earliest.values(), key=lambda row: row.id))


def steps_of(db: Database, benchmark: int) -> Sequence[Row]:
    return db.rows(sa.select(*BRIEF_STEP).where(steps.c.benchmark == benchmark).order_by(steps.c.id))


def reason_of(db: Database, step: Row) -> dict[str, str | None]:
    """The title of its commit, and why the time changed."""
    report = db.rows(sa.select(steps.c.report).where(steps.c.id == step.id))[0].report
    titles = (culprit.get("title") for culprit in report["culprits"] if culprit["commit"] == step.cause)
    return {"title": next(titles, None), "why": (report["cause"] or {}).get("summary")}


def open_steps(db: Database, benchmark: int, variant: str) -> list[OpenStep]:
    """The first of each regression, the oldest first."""
    rows = (row for row in reversed(steps_of(db, benchmark)) if row.variant == variant and not row.recovered)
    firsts = {row.regression: OpenStep(row.id, Span(**row.span).before, row.ratio) for row in rows}
    return sorted(firsts.values(), key=lambda step: step.id)


def record(db: sa.Connection, benchmark: Row, task: Task, report: Report) -> None:
    """A cause that is known already joins its regression. The new causes of one report make one regression."""
    assert task.before
    span = Span(before=task.before, after=task.tick.revision)
    ends = (
        (report.range.good, report.range.bad)
        if report.range
        else [e.version or e.commit or "" for e in (span.before, span.after)]
    )
    causes = {culprit.commit: culprit.ratio for culprit in report.culprits}
    if len(causes) < 2:  # then the size is that in the report's headline
        causes = {next(iter(causes), "..".join(ends)): report.metrics[0].cost_ratio}
    in_repo = sa.select(*BRIEF_STEP).where(steps.c.repo == benchmark.repo).order_by(steps.c.id)
    own = db.execute(in_repo.where(steps.c.benchmark == benchmark.id, steps.c.variant == task.variant)).all()
    numbers = {row.cause: row.regression for row in db.execute(in_repo.where(steps.c.cause.in_(causes)))}
    new = None if report.culprits else _drift_continued(own, report.metrics[0].cost_ratio, time.time())
    values = {"repo": benchmark.repo, "benchmark": benchmark.id, "name": benchmark.name, "thread": benchmark.thread}
    values |= {
        "variant": task.variant,
        "tick": task.tick.key,
        "span": span.model_dump(mode="json"),
        "time": time.time(),
        "slower": {metric.name: metric.ratio for metric in report.metrics if metric.verdict == "slower"},
    }
    for cause in (cause for cause in causes if cause not in {step.cause for step in own}):
        step = steps.insert().values(cause=cause, ratio=causes[cause], report=report.model_dump(mode="json"), **values)
        number = db.scalar(step.returning(steps.c.id))
        if cause in numbers:
            add_news(db, benchmark, "joined", "", numbers[cause])
        elif not new:
            add_news(db, benchmark, "slower", "", new := number)
        db.execute(steps.update().where(steps.c.id == number).values(regression=numbers.get(cause, new)))


def _drift_continued(earlier: Sequence[Row], ratio: float, now: float) -> int | None:
    """A drift has no culprit, and shows as one small step after another. It is told anew once it has grown much."""
    recent = [s for s in earlier if ".." in s.cause and not s.recovered and now - s.time < _LONGEST_PAUSE_OF_A_DRIFT_S]
    if not recent:
        return None
    number: int = recent[-1].regression
    untold = [step.ratio for step in earlier if step.regression == number][1:]
    return number if math.prod(untold) * ratio < _WORTH_TELLING_AGAIN else None


def record_recovery(db: sa.Connection, benchmark: Row, task: Task, report: Report) -> None:
    number = db.scalar(sa.select(steps.c.regression).where(steps.c.id == task.step))
    own = (steps.c.regression == number) & (steps.c.benchmark == benchmark.id) & (steps.c.variant == task.variant)
    db.execute(steps.update().where(own).values(recovered=task.tick.revision.label))
    text = say(
        "speed_is_back",
        before=task.before and task.before.label,
        after=task.tick.revision.label,
        lead=report.metrics[0],
    )
    add_news(db, benchmark, "recovered", text, number)


def add_news(db: sa.Connection, benchmark: Row, kind: str, text: str, regression: int | None = None) -> None:
    about = {"repo": benchmark.repo, "name": benchmark.name, "thread": benchmark.thread}
    db.execute(news.insert().values(kind=kind, text=text, regression=regression, **about))
