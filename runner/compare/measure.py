"""Make the runs of a comparison: a first run of each side, and then pairs until the verdict is settled."""

import math
from contextlib import suppress
from dataclasses import replace
from statistics import median
from typing import Literal

from runner.compare import thresholds
from runner.compare.comparison import Comparison
from runner.compare.device_share import DeviceWork
from runner.compare.glance import at_a_glance
from runner.compare.plan import Asked, MissingMetric, Plan, is_built_in, plan_for
from runner.compare.recorded import Subject
from runner.compare.series import Pair, Series, settle
from runner.compare.shortcuts import settle_further, settle_quickly, shortcuts_for
from runner.compare.suite import compare_suite
from runner.formats.events import Stage
from runner.formats.message import Message
from runner.formats.problem import SideName, Stopped
from runner.formats.report import Role
from runner.formats.units import in_us
from runner.metrics.labels import ONLY_CASE, Pick
from runner.metrics.roles import is_about_compiling, roles
from runner.metrics.values import BUILT_IN, COMPILE_TIME, DEVICE_TIME, PEAK_MEMORY, PROCESS_TIME
from runner.runs.request import RunRequest, Side
from runner.runs.runs import RunFailed, Runs


class Failed(Exception):
    """One side of a comparison, or both, did not run."""

    def __init__(self, sides: tuple[Side, Side], failures: list[RunFailed]) -> None:
        first, last = failures[0], failures[-1]
        self.sides, self.failures, self.log = sides, failures, last.log
        self.side: SideName | Literal["both"] = (
            "both" if failures[1:] else "before" if first.side is sides[0] else "after"
        )
        is_alike = first.message == last.message
        self.message = (
            first.message if is_alike else Message("failed_differently", before=first.message, after=last.message)
        )


def compare(runs: Runs, sides: tuple[Side, Side], asked: Asked) -> Comparison:
    """A job that is stopped once both first runs are made still gets the comparison so far."""
    first = _first_runs(runs, sides, side_by_side=asked.is_for_a_search and not asked.about_compile_time)
    if not (sides[0].picks or asked.metric) and (picked := _with_their_only_timings(sides, first)):
        return compare(runs, picked, asked)
    try:
        asked = replace(asked, about_compile_time=False, metric=None, better=None) if sides[0].picks else asked
        if all(run.capture.suite.times_s for run in first) and not is_built_in(asked.metric):
            found = compare_suite(runs, sides, first, asked)
            return found if asked.metric else _with_memory(runs, found, decides=asked.memory_decides)
        plan = plan_for(first, asked)
        found = Comparison(first, (Series(sides, _for_picks(plan, sides) if sides[0].picks else plan),))
        return (at_a_glance(runs, found) if asked.is_for_a_search else None) or _measured(runs, found, asked)
    except MissingMetric as missing:
        raise Failed(sides, [RunFailed(sides[missing.side], missing.message, first[missing.side].log)]) from missing
    except RunFailed as failed:
        raise Failed(sides, [failed]) from failed


def _with_their_only_timings(sides: tuple[Side, Side], first: Pair) -> tuple[Side, Side] | None:
    """Where two variants print one timing each, under two names, those are what they are compared by."""
    if sides[0].variant == sides[1].variant:
        return None
    printed = [{key: value for key, value in run.values.items() if key not in BUILT_IN} for run in first]
    own = [[(key, values[key]) for key, role in roles(values).items() if role == "decides"] for values in printed]
    if any(len(timings) != 1 for timings in own):
        return None
    (key, one), (other_key, other) = own[0][0], own[1][0]
    if key in printed[1] or other_key in printed[0] or not (one.sure and other.sure and one.is_comparable_with(other)):
        return None
    pick = Pick(ONLY_CASE[one.better], one.better)
    return replace(sides[0], picks={key: pick}), replace(sides[1], picks={other_key: pick})


def _for_picks(plan: Plan, sides: tuple[Side, Side]) -> Plan:
    """The device time of all the graphs in a process belongs to neither of its labelled timings."""
    metrics = {key: value for key, value in plan.metrics.items() if key != DEVICE_TIME}
    deciding: dict[str, Role] = dict.fromkeys(metrics, "decides")
    is_one_process = sides[0].key == sides[1].key
    return replace(
        plan, metrics=metrics, roles=deciding, family=len(metrics), guarded=(), is_one_process=is_one_process
    )


def _first_runs(runs: Runs, sides: tuple[Side, Side], *, side_by_side: bool) -> Pair:
    made, failures = [], []
    runs.screen([RunRequest(side, "first") for side in sides if side_by_side])
    for side in sides:  # both before either is read, since one may show how the other writes its numbers
        runs.prefetch([RunRequest(side, "first")])
    for side in sides:
        try:
            made.append(runs.once(RunRequest(side, "first")))
        except RunFailed as failed:
            failures.append(failed)
    if failures:
        raise Failed(sides, failures)
    return made[0], made[1]


def _measured(runs: Runs, found: Comparison, asked: Asked) -> Comparison:
    """Make the timed runs of a comparison whose first runs are made.

    The main series comes first. An aside is a short series for one of perfbot's own metrics that seems to have moved.
    Since an aside can also end in `slower`, it joins the family of metrics that the test is corrected for, and the
    main series pauses for it. Last, a mean that its median may have hidden gets fresh runs of its own.
    """
    plan = found.plan
    if found.on_gpu and plan.mode == "timed" and not plan.is_one_process:
        found = with_profiles(runs, found) if plan.per_call else found
        found = found if _is_device_bound(found) else _with_device_work(runs, found)
        plan = replace(plan, device_bound=_is_device_bound(found))
    asides = [] if asked.metric else _worth_a_series(found, plan)
    plan = replace(plan, family=plan.family + sum(aside.purpose == "alarm" for aside in asides))
    glimpse = Series(found.sides, plan, pairs=(found.first,))
    expected = max((abs(ratio) for key in plan.deciding for ratio in glimpse.ratios(key)), default=0)
    most = thresholds.FEW_PAIRS if plan.family > len(plan.deciding) else None
    found = replace(
        found, series=(settle_quickly(runs, Series(found.sides, plan, expected=expected), found.first, most),)
    )
    for aside in asides:
        found = _with_aside(runs, found, replace(aside, family=plan.family))
    if found.verdict_before_objections != "slower":
        found = replace(found, series=(settle_further(runs, found.series[0]), *found.series[1:]))
    if found.process_moved_alone and plan.mode == "timed" and found.metrics[PROCESS_TIME].verdict == "inconclusive":
        known = main.pairs if (main := found.series[0]).way == "fresh" else main.fresh_pairs
        whole = Series(found.sides, replace(plan.only(PROCESS_TIME), purpose="info"), pairs=known)
        with suppress(RunFailed):
            found = found.with_series(settle(runs, whole, thresholds.MOST_PAIRS_ASIDE))
    for key in plan.guarded:  # the runs so far only suggest it, so it takes fresh ones to let a mean decide
        if plan.metrics[key].mean_of in plan.deciding and key in found.metrics:
            found = _with_aside(runs, found, replace(plan.only(key), purpose="alarm"))
    return found if asked.metric else _with_memory(runs, found, decides=asked.memory_decides)


def _with_memory(runs: Runs, found: Comparison, *, decides: bool) -> Comparison:
    """A peak that seems to have risen gets pairs of fresh processes, since a fork shares its parent's host memory."""
    peak = found.metrics.get(PEAK_MEMORY)
    if PEAK_MEMORY in found.deciding or found.compares_variants or not (peak and peak.is_much_more_memory):
        return found
    is_an_alarm = decides and found.verdict_before_objections != "slower"
    plan = replace(found.plan.only(PEAK_MEMORY), mode="timed", family=1, purpose="alarm" if is_an_alarm else "info")
    is_their_own = found.series[0].way == "fresh" or found.on_gpu
    known = found.series[0].pairs if is_their_own and found.plan.mode == "timed" else ()
    before, after = (replace(side, cases=()) for side in found.sides)  # all of a suite
    with suppress(RunFailed):
        series = Series((before, after), plan, pairs=(found.first,) if found.suite else known)
        series = settle(runs, series, thresholds.MOST_PAIRS_ASIDE)
        is_large = (peak := series.metrics.get(PEAK_MEMORY)) and peak.is_much_more_memory
        return found.with_series(series if is_large else replace(series, plan=replace(plan, purpose="info")))
    return found


def _worth_a_series(found: Comparison, plan: Plan) -> list[Plan]:
    """The plans for perfbot's own metrics, where one pair suggests that they moved."""

    def moved(key: str, threshold: float) -> bool:
        return key not in plan.deciding and key in found.metrics and abs(math.log(found.metrics[key].ratio)) > threshold

    plans = []
    if moved(DEVICE_TIME, math.log1p(plan.rule.worthwhile)):
        plans.append(replace(plan.only(DEVICE_TIME), mode="kernels", purpose="alarm", device_bound=True))
    if plan.mode == "timed" and moved(COMPILE_TIME, thresholds.COMPILE_ALARM):
        is_printed = any(is_about_compiling(value) for key, value in plan.metrics.items() if key != COMPILE_TIME)
        plans.append(replace(plan.only(COMPILE_TIME), mode="cold", purpose="alarm" if is_printed else "info"))
    return plans


def _with_aside(runs: Runs, found: Comparison, plan: Plan) -> Comparison:
    with suppress(RunFailed):  # the timings stand without it
        if found.verdict_before_objections != "slower":
            return found.with_series(
                settle_quickly(runs, Series(found.sides, plan), found.first, thresholds.MOST_PAIRS_ASIDE)
            )
    return found


def subjects_of(found: Comparison, key: str) -> tuple[Subject, Subject]:
    """They are recorded in the way that they were timed, or are about to be."""
    series = found.deciding.get(key, found.series[0])
    if series.sides[0].cases:  # the benchmark runs alone, so the clock reads of the whole suite tell nothing of it
        unit, firsts = series.plan.metrics[key].unit, (run.model_copy(update={"recordings": ()}) for run in found.first)
        before, after = (
            Subject(replace(s, cases=(key,)), f, key, unit) for s, f in zip(found.sides, firsts, strict=True)
        )
        return before, after
    plan, shortcuts = series.plan, series.shortcuts if series.pairs else shortcuts_for(found.first, series.plan)

    def subject(at: int) -> Subject:
        side, shortcut = series.sides[at], shortcuts[at] if shortcuts else None
        has_forks = series.way != "fresh" and not found.on_gpu
        system_s = median(pair[at].system_s for pair in series.pairs) if has_forks else None
        unit, is_cold = plan.metrics[key].unit, plan.mode == "cold"
        return Subject(side, found.first[at], key, unit, series.tuning, shortcut, is_cold, system_s=system_s)

    return subject(0), subject(1)


def _is_device_bound(found: Comparison) -> bool:
    """Whether the GPU's work fills each deciding time on one side, and most of it on the other.

    That is its work in a call of the graphs or in a round of the region. One watched run may lag by chance.
    """
    graphs_us = [capture.profile.total_us if capture.profile else 0 for capture in found.captures]
    busy = [work.busy_us for work in found.device_work] or graphs_us

    def fills(side: int, tolerance: float) -> bool:
        printed = filter(None, map(found.first[side].values.get, found.plan.deciding))
        us = busy[side] or 0
        return all(us and math.isclose(us, in_us(one.value, one.unit), rel_tol=tolerance) for one in printed)

    return any(fills(side, thresholds.DEVICE_BOUND) and fills(1 - side, thresholds.NEARLY_BOUND) for side in (0, 1))


def _with_device_work(runs: Runs, found: Comparison) -> Comparison:
    key, *others = found.plan.deciding
    subjects = () if others or key in BUILT_IN else subjects_of(found, key)
    ties = [subject.tie(subject.first) for subject in subjects]
    with suppress(Stopped):
        if subjects and all(ties):
            work = [DeviceWork.of(one.traced(runs, tie, one.first)) for one, tie in zip(subjects, ties, strict=True)]
            return replace(found, device_work=tuple(filter(None, work)) if all(work) else ())
    return found


def with_profiles(runs: Runs, found: Comparison) -> Comparison:
    """Add each side's kernel times for a call of its graphs. The timings stand without them."""
    main = found.series[0]
    shortcuts = (main.shortcuts if main.pairs else shortcuts_for(found.first, found.plan)) or (None, None)
    requests = [
        RunRequest(s, "kernels", main.tuning, shortcut=cut) for s, cut in zip(found.sides, shortcuts, strict=True)
    ]
    with suppress(RunFailed, Stopped):
        runs.prefetch(requests)
        return replace(found, profiled=(runs.once(requests[0]), runs.once(requests[1])))
    return found


def with_second_tuning(runs: Runs, found: Comparison) -> Comparison:
    """Repeat a result that may be the tuner's luck under another, independent tuning."""
    if not found.awaits_second_tuning:
        return found
    main = found.deciding[found.lead]
    plan = (
        main.plan if found.verdict_before_objections == "no_change" else replace(main.plan.only(found.lead), family=1)
    )
    runs.tell(Stage(Message("second_tuning")))
    series = Series(found.sides, replace(plan, purpose="retuned"), main.tuning + 1, found.size, main.shortcuts)
    try:
        return found.with_series(settle(runs, series))
    except RunFailed as failed:
        raise Failed(found.sides, [failed]) from failed
