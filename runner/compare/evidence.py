"""Look through a comparison's runs for objections, and for what else its reader should know."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from runner.compare import objections, statistics, thresholds
from runner.compare.device_share import DeviceShare
from runner.compare.objections import Objection
from runner.compare.series import Pair, Series
from runner.formats.message import Message
from runner.formats.report import Metric, Verdict
from runner.metrics.values import BUILT_IN, DEVICE_TIME, PROCESS_TIME, VERSION, Value
from runner.runs.run import Run

_MOST_NAMED = 3


def about_the_work(first: Pair, main: Series) -> Iterator[Objection]:
    """Whether both sides did the same work, and whether all that they printed was read."""
    sides = [[pair[side] for pair in (first, *main.pairs)] for side in (0, 1)]
    errors = [{error for run in runs for error in run.errors} for runs in sides]
    for side, own, other in zip(main.sides, errors, errors[::-1], strict=True):
        if own - other:
            yield objections.TracebackOnOneSide(side.label, min(own - other))
    before, after = (_steady_labels(runs, main.plan.deciding) for runs in sides)
    differing = [(before[key], after[key]) for key in before if after.get(key, before[key]) != before[key]]
    if differing and main.pairs and main.sides[0].variant == main.sides[1].variant:
        yield objections.SizesDiffer(*differing[0])
    on_gpu = [run.capture.peak_device_bytes is not None for run in first]
    if on_gpu[0] != on_gpu[1] and main.sides[0].variant == main.sides[1].variant:
        driver = next((reading.gpu_driver for reading in first[0].conditions), None)
        yield objections.DevicesDiffer(main.sides[on_gpu[1]].label, main.sides[on_gpu[0]].label, driver)
    if main.plan.one_sided:
        yield objections.NotAllCompared(main.plan.one_sided[:_MOST_NAMED])
    yield from map(objections.LimitReached, sorted({limit for run in first for limit in run.limits}))


def _steady_labels(runs: Sequence[Run], keys: Sequence[str]) -> dict[str, str]:
    """The labels and sizes that are the same in every run of a side. Those that are not hold a result."""
    seen = [
        {**{key: VERSION.sub("…", run.values[key].name) for key in keys if key in run.values}, **run.sizes}
        for run in runs
    ]
    return {key: text for key, text in seen[0].items() if all(other.get(key) == text for other in seen)}


def about_stopping(series: Sequence[Series]) -> list[Objection]:
    return [objections.CutShort()] if any(one.is_cut_short and one.plan.purpose != "retuned" for one in series) else []


def about_the_numbers(
    series: Series, lead: str, metrics: dict[str, Metric], share: DeviceShare | None
) -> Iterator[Objection]:
    metric, like, ratios, plan = metrics[lead], series.plan.metrics[lead], series.ratios(lead), series.plan
    if not like.sure:
        yield objections.UnknownDirection(metric)
    before, after = (run.values[lead] for run in series.pairs[0])
    is_whole_and_dotted = all(map(math.isclose, sorted((before.step, after.step)), (1e-3, 1)))  # `1.045` and `950`
    if is_whole_and_dotted and before.unit == after.unit and abs(math.log(metric.ratio)) > thresholds.THOUSANDFOLD:
        yield objections.SeparatorUnclear(metric)
    if (
        _never_varied(series, lead)
        and len(f"{metric.before:.9e}".partition("e")[0].rstrip("0")) > thresholds.DIGITS_THAT_VARY
    ):
        yield objections.NeverVaried(metric.name)
    if metric.verdict != "inconclusive" or series.is_cut_short:
        return
    if (
        statistics.judge(ratios, plan.family, plan.rule, final=True) != "inconclusive"
        or series.rounding(lead) > plan.rule.band
    ):
        yield objections.TooFewDigits(metric)
        return
    device = metrics.get(DEVICE_TIME) if lead != DEVICE_TIME else None
    needed = max(statistics.pairs_needed(ratios, plan.rule), len(ratios) + 4)
    told = Message("device_share", share=share) if share and (share.is_host_bound or not device) else None
    yield objections.TooNoisy(metric, needed, device, told)


def _never_varied(series: Series, key: str) -> bool:
    """Counts, which have no unit, may well be exact."""
    is_timing = series.plan.metrics[key].unit is not None and key not in BUILT_IN
    return is_timing and len(series.pairs) > 1 and len({cost for pair in series.costs(key) for cost in pair}) == 1


def about_other_numbers(main: Series, lead: str, metrics: dict[str, Metric]) -> Iterator[Objection]:
    """Whether a number that does not decide got slower."""
    plan = main.plan
    others = [metrics[key] for key in plan.guarded if key in metrics and metrics[key].role != "decides"]
    bare = [metrics[key] for key in plan.guarded if key in metrics and not plan.metrics[key].sure]
    moved = (m for m in bare if m.verdict != "no_change" and abs(math.log(m.ratio)) > math.log1p(plan.rule.band))
    if plan.deciding == [PROCESS_TIME] and metrics[lead].verdict != "faster" and (number := next(moved, None)):
        yield objections.BareNumberMoved(number)
    others = [other for other in others if other not in bare]
    if other := next((o for o in others if o.verdict == "slower" and o.cost_ratio > 1 + plan.rule.band), None):
        yield objections.AnotherIsSlower(metrics[lead].name, other)
    for key in plan.deciding:
        pairs = (pair for pair in main.pairs if all(key in run.values for run in pair))  # a suite drops settled ones
        if place := _slower_repeat([run.values[key] for pair in pairs for run in pair], main):
            yield objections.RepeatIsSlower(plan.metrics[key].name, place)
            return


def _slower_repeat(values: Sequence[Value], series: Series) -> int | None:
    """Lines with one label may be different things, as in a loop over shapes. `values` alternate by side."""
    count, rule = min((len(value.repeats) for value in values), default=0), series.plan.rule
    for place in range(count):
        sign = 1 if values[0].better == "lower" else -1
        costs = [sign * math.log(v.repeats[place] * v.to(values[0].unit) / v.value or 1e-300) for v in values]
        ratios = [after - before for before, after in zip(costs[::2], costs[1::2], strict=True)]
        rounding = values[0].step / (values[0].repeats[place] or 1)
        if statistics.judge(ratios, 1, replace(rule, worthwhile=rule.band), final=True, rounding=rounding) == "slower":
            return place + 1
    return None


def about_tuning(
    series: Sequence[Series], measured: Verdict, metrics: dict[str, Metric], lead: str
) -> Iterator[Objection]:
    """A small change in tuned kernels has to show under two independent tunings, and so has its absence."""
    second = next((one for one in series if one.plan.purpose == "retuned"), None)
    if not second or second.is_cut_short:
        yield objections.NotRetuned(metrics[lead].ratio)
    elif second.verdict != measured:
        key = max(
            second.plan.deciding, key=lambda k: (second.metrics[k].verdict != measured, second.metrics[k].cost_ratio)
        )
        yield objections.TuningsDisagree(metrics[key].ratio, second.metrics[key].ratio)


def _about_the_captures(runs: Sequence[Run]) -> Iterator[Message]:
    if any(run.capture.compiled_by_inductor and not run.capture.modules for run in runs[:2]):
        yield Message("code_not_captured")
    if any(run.capture.tuned_templates for run in runs):
        yield Message("templates_not_pinned")
    missing = {feature: error for run in runs for feature, error in run.capture.missing.items()}
    yield from (Message("hook_missing", feature=feature, error=error) for feature, error in list(missing.items())[:5])
    if any(
        sign in run.log
        for run in runs
        for sign in ("instruction counter", "perf_event_open", "<not supported>", " is -1\n")
    ):
        yield Message("counters_unavailable")


def worth_knowing(series: Sequence[Series], metrics: dict[str, Metric], runs: Sequence[Run]) -> Iterator[Message]:
    plan, key = series[0].plan, series[0].plan.deciding[0]
    if way := series[0].gave_up or (
        series[0].shortcuts and series[0].pairs and series[0].way == "fresh" and series[0].shortcuts[0].way
    ):
        yield Message("shortcut_given_up", way=way)
    if key == PROCESS_TIME:
        yield Message("timing_the_process", bare=[value.name for value in plan.metrics.values() if not value.sure])
    yield from (warning for run in runs for warning in run.warnings)
    moved = [
        metric for metric in metrics.values() if metric.role == "control" and metric.verdict in ("slower", "faster")
    ]
    yield from (Message("control_moved", metric=metric) for metric in moved[:2])
    if not all(run.has_probe or run.probe_fault for run in runs[:2]) and any(run.used for run in runs):
        yield Message("probe_kept_out")
    if _never_varied(series[0], key):
        yield objections.NeverVaried(plan.metrics[key].name).message
    if not runs[0].late_failure and (errors := frozenset.intersection(*(run.errors for run in runs))):
        yield Message("traceback_on_both_sides", error=min(errors))
    yield from _about_the_captures(runs)
    yield from _about_the_machine(runs)


def _about_the_machine(runs: Sequence[Run]) -> Iterator[Message]:
    readings = [reading for run in runs for reading in run.conditions]
    if users := max(min((reading.gpu_users for reading in run.conditions), default=0) for run in runs):
        yield Message("gpu_shared", users=users)
    if throttled := [reading for reading in readings if reading.gpu_throttled]:
        yield Message("gpu_throttled", reading=throttled[-1])
    if (load := max((reading.load for reading in readings), default=0)) > thresholds.BUSY_LOAD:
        yield Message("machine_busy", load=load)
