"""What follows from the report of a benchmark's task. A slowdown must show in its history, and then in two jobs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from bot.watch.change_points import change_in
from bot.watch.state import Baseline, OpenStep, Point, State, Task, Tick
from runner.formats.job import Revision
from runner.formats.report import Report
from templates import say

_MOST_FAULTS = 5
_MOST_DOUBTS = 6  # after which the history's new level is put down to the machine
_DOUBT_IF_REFUTED, _DOUBT_IF_UNCLEAR = 3, 2


@dataclass(frozen=True)
class Outcome:
    state: State
    points: Sequence[Point] = ()
    is_regression: bool = False
    is_recovery: bool = False
    paused: str | None = None  # why the benchmark no longer runs
    fault: str | None = None  # why the machine could not run it this time
    stays_open: bool = False  # what it could not judge will not pass by itself


def after_measuring(state: State, report: Report, history: Sequence[Point], now: float) -> Outcome:
    """`history` holds the points of the task's variant, oldest first."""
    task, baseline = state.tasks[0], state.baseline(state.tasks[0].variant)
    if not (report.verdict == "measured" and report.method and report.builds):
        return _not_measured(state, report)
    build, number = report.builds[-1], state.measured + 1
    where = task.variant, report.method.machine, task.tick.key, task.tick.position, build.commit, build.version
    timed = {m.name: m for m in report.measurements if (m.role == "decides" or m.is_guarded) and m.after > 0}
    points = [Point(number, m.name, *where, m.after, m.unit, m.better, now) for m in timed.values()]
    earlier = _leading_up_to(task.tick, build.version or build.commit, bool(build.version), history)
    current = [point for point in earlier if point.number >= baseline.first]
    gone = [point.metric for point in current if point.number == current[-1].number and point.metric not in timed]
    if current and not timed.keys() & {point.metric for point in current}:
        return _paused(state.redefined(), task, say("metric_gone", names=gone, now=list(timed)[:3]))
    listed_at = number if any(report.executed.values()) else state.listed_at
    left_open = say("metric_gone", names=gone, now=[]) if gone else None
    news = {"measured": number, "faults": 0, "listed_at": listed_at, "used_at": build.commit, "not_judged": left_open}
    news |= {"is_open_told": state.is_open_told and bool(state.not_judged)}
    state = state.model_copy(update=news)
    before = _reference(points, current, baseline.drifted) if current else _last_revision(task.tick, earlier, history)
    if not before or before == points[0].revision:
        return Outcome(_next(state, baseline.model_copy(update={"doubts": 0})), points, stays_open=bool(gone))
    if baseline.doubts and baseline.reference:  # the near revision showed nothing, but a drift may have begun earlier
        before = baseline.reference
    tick = task.tick.model_copy(update={"revision": points[0].revision})  # `nightly` now has its version
    hint = Task(stage="compare", variant=task.variant, tick=tick, before=before, machine=points[0].machine)
    return Outcome(_next(state, baseline, hint), points, stays_open=bool(gone))


def _not_measured(state: State, report: Report) -> Outcome:
    task, reason = state.tasks[0], _reason(report)
    if not (report.failure and report.failure.side):
        state = _next(state.model_copy(update={"faults": state.faults + 1}), state.baseline(task.variant))
        return Outcome(state, fault=reason) if state.faults < _MOST_FAULTS else _paused(state, task, reason)
    if task.is_second_try:
        return _paused(state, task, reason)
    return Outcome(_next(state, state.baseline(task.variant), task.model_copy(update={"is_second_try": True})))


def _paused(state: State, task: Task, reason: str) -> Outcome:
    return Outcome(state.model_copy(update={"tasks": (), "faults": 0, "tried_at": task.tick.key}), paused=reason)


def _reason(report: Report) -> str:
    return report.failure.message if report.failure else report.reason or ""


def _leading_up_to(tick: Tick, name: str | None, is_version: bool, history: Sequence[Point]) -> list[Point]:
    """The points of the revisions that came before this one on its own line, oldest revision first."""
    alike = (p for p in history if bool(p.version) == is_version and (p.version or p.commit) != name)
    before = (point for point in alike if point.position <= tick.position and point.tick not in tick.off_its_line)
    return sorted(before, key=lambda point: (point.position, point.number))


def _last_revision(tick: Tick, earlier: Sequence[Point], history: Sequence[Point]) -> Revision | None:
    """The one to compare with where no values can be: the nearest before it, else the one that was measured last."""
    others = [] if tick.is_in_the_past else [p for p in history if bool(p.version) == bool(tick.revision.version)]
    return next((point.revision for point in (*earlier[-1:], *others[-1:])), None)


def _reference(new: Sequence[Point], earlier: Sequence[Point], drifted: float) -> Revision | None:
    """The revision to compare the new points with, if they suggest a change."""
    series: dict[tuple[str, str, str | None], list[Point]] = defaultdict(list)
    for point in (*earlier, *new):
        series[point.machine, point.metric, point.unit].append(point)
    own = [series[point.machine, point.metric, point.unit] for point in new]
    if not all(points[1:] for points in own):  # no values can tell what happened to that one since the last tick
        return earlier[-1].revision
    changes = [(change, points) for points in own if (change := change_in([_cost(point) for point in points], drifted))]
    return next(
        (points[change.reference].revision for change, points in sorted(changes, key=lambda c: -c[0].size)), None
    )


def _cost(point: Point) -> float:
    return math.log(point.value) * (1 if point.better == "lower" else -1)


def after_comparing(state: State, report: Report, open_steps: Sequence[OpenStep]) -> Outcome:
    """`open_steps` are those of the task's variant."""
    task, baseline = state.tasks[0], state.baseline(state.tasks[0].variant)
    settled = Baseline(first=state.measured)
    is_unsettled = not report.metrics or (task.stage == "recheck" and report.verdict == "inconclusive")
    if is_unsettled and not task.is_second_try:
        return Outcome(_next(state, baseline, task.model_copy(update={"is_second_try": True})))
    task = task.model_copy(update={"is_second_try": False})
    if task.stage == "recheck":
        return _after_rechecking(state, report, open_steps)
    if report.verdict == "slower" and task.stage == "compare":
        return Outcome(_next(state, baseline, task.model_copy(update={"stage": "search"})))
    if report.verdict == "slower":
        return Outcome(_next(state, settled), is_regression=True)
    if report.verdict == "faster":
        rechecks = (task.model_copy(update={"stage": "recheck", "before": s.before, "step": s.id}) for s in open_steps)
        return Outcome(_next(state, settled, *rechecks))
    if not report.metrics:
        fault = say("hint_not_tested", before=task.before and task.before.label, reason=_reason(report))
        is_lasting = task.stage == "compare" and bool(report.failure and report.failure.side == "before")
        if is_lasting:  # a nearer revision may still run
            baseline = Baseline(first=baseline.first) if task.before == baseline.reference else settled
        return Outcome(
            _next(state.model_copy(update={"not_judged": fault}), baseline), fault=fault, stays_open=is_lasting
        )
    if report.verdict == "inconclusive":
        state = state.model_copy(
            update={
                "not_judged": say("hint_inconclusive", before=task.before and task.before.label, reason=report.reason)
            }
        )
        if set(report.objections) - {"too_noisy"}:  # no number of tries would show that the machine is to blame
            return Outcome(_next(state, baseline), stays_open=True)
    doubts = baseline.doubts + (_DOUBT_IF_REFUTED if report.verdict == "no_change" else _DOUBT_IF_UNCLEAR)
    if doubts < _MOST_DOUBTS:
        return Outcome(_next(state, baseline.model_copy(update={"doubts": doubts})))
    drifted = max(math.log(report.metrics[0].cost_ratio), 0)
    return Outcome(_next(state, Baseline(first=state.measured, reference=task.before, drifted=drifted)))


def _after_rechecking(state: State, report: Report, open_steps: Sequence[OpenStep]) -> Outcome:
    """A step is gone if the newest revision is as fast as the one before it, and the step's size is ruled out.

    If it is faster still, while an older step is open, the gain may be that one's.
    """
    task, deciding = state.tasks[0], [metric for metric in report.metrics if metric.role == "decides"]
    state = _next(state, state.baseline(task.variant))
    if not (step := next((one for one in open_steps if one.id == task.step), None)) or not deciding:
        return Outcome(state)
    is_back = report.verdict == "no_change" or (report.verdict == "faster" and step is open_steps[0])
    if is_back and all(metric.cost_interval[1] < step.ratio for metric in deciding):
        return Outcome(state, is_recovery=True)
    rechecked = state.rechecked | {step.id: (task.tick.revision.label, deciding[0].cost_ratio)}
    return Outcome(state.model_copy(update={"rechecked": rechecked}))


def _next(state: State, baseline: Baseline, *tasks: Task) -> State:
    """The first task is done, and these take its place."""
    baselines = state.baselines | {state.tasks[0].variant: baseline}
    return state.model_copy(update={"tasks": (*tasks, *state.tasks[1:]), "baselines": baselines})
