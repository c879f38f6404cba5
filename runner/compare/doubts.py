"""Why a comparison cannot be trusted as it stands, and what else its reader should know."""

import math
from collections.abc import Sequence
from dataclasses import replace

from runner.compare import statistics
from runner.compare.device_share import DeviceShare
from runner.compare.plan import Plan
from runner.compare.statistics import Rule
from runner.formats.report import Metric, Verdict
from runner.metrics.values import DEVICE_TIME, Value
from runner.runs.run import Run
from templates import say

_BUSY_LOAD = 1.5  # runnable processes per core, ours included


def _is_rounding(metric: Metric) -> bool:
    """Whether two values printed with one digit could differ by rounding alone."""
    return abs(metric.after - metric.before) < 1.5 * 10.0 ** math.floor(math.log10(min(metric.before, metric.after)))


def _slower_repeat(values: Sequence[Value], rule: Rule) -> int | None:
    """Lines with one label may be different things, as in a loop over shapes. `values` alternate by side."""
    sign, count = 1 if values[0].better == "lower" else -1, min(len(value.repeats) for value in values)
    for place in range(1, count):
        costs = [
            sign * math.log(value.repeats[place] * value.to(values[0].unit) / value.value or 1e-300) for value in values
        ]
        ratios = [after - before for before, after in zip(costs[::2], costs[1::2], strict=False)]
        if statistics.judge(ratios, 1, replace(rule, worthwhile=rule.band), final=True) == "slower":
            return place + 1
    return None


def _against_no_change(
    plan: Plan, metrics: dict[str, Metric], lead: str, runs: Sequence[Run], rule: Rule
) -> str | None:
    if plan.one_sided:
        return say("not_all_compared", names=plan.one_sided[:3])
    for other in (metrics[key] for key in plan.watched if key in metrics):
        if other.verdict == "slower" and other.cost_ratio > 1 + rule.band:
            return say("another_is_slower", name=metrics[lead].name, other=other)
    for key in plan.deciding:
        if place := _slower_repeat([run.values[key] for run in runs if key in run.values], rule):
            return say("repeat_is_slower", name=plan.metrics[key].name, place=place)
    return None


def about_verdict(
    verdict: Verdict,
    plan: Plan,
    metrics: dict[str, Metric],
    lead: str,
    ratios: Sequence[float],
    runs: Sequence[Run],
    rule: Rule,
    share: DeviceShare | None,
) -> str | None:
    """The reason why the job is inconclusive, or None if its verdict stands."""
    metric = metrics[lead]
    if all(lead in run.values and run.values[lead].coarse for run in runs) and _is_rounding(metric):
        return say("too_few_digits", name=metric.name, value=metric.before)
    if verdict in ("slower", "faster") and not plan.metrics[lead].sure and plan.metrics[lead].better == "higher":
        return say("unknown_direction", name=metric.name, ratio=metric.ratio)
    device = metrics.get(DEVICE_TIME) if lead != DEVICE_TIME else None
    if verdict == "no_change" and share and share.hides_a_rise and not (device and device.verdict == "no_change"):
        return say("hidden_by_the_host", name=metric.name, share=share)
    if verdict == "no_change":
        return _against_no_change(plan, metrics, lead, runs, rule)
    if verdict != "inconclusive":
        return None
    return say(
        "too_noisy",
        metric=metric,
        pairs=len(ratios),
        worst=metric.cost_interval[1],
        needed=max(statistics.pairs_needed(ratios, rule), len(ratios) + 4) if len(ratios) > 1 else None,
        device=device,
        share=say("device_share", share=share) if share and (share.is_host_bound or not device) else None,
    )


def worth_knowing(plan: Plan, metrics: dict[str, Metric], runs: Sequence[Run]) -> list[str]:
    notes = [warning for run in runs for warning in run.warnings]
    moved = [
        metric for metric in metrics.values() if metric.role == "control" and metric.verdict in ("slower", "faster")
    ]
    notes += [say("control_moved", metric=metric) for metric in moved[:2]]
    notes += [
        say("direction_assumed", name=plan.metrics[key].name) for key in plan.deciding[:1] if not plan.metrics[key].sure
    ]
    missing = {feature: error for run in runs for feature, error in run.capture.missing.items()}
    notes += [say("hook_missing", feature=feature, error=error) for feature, error in list(missing.items())[:5]]
    readings = [reading for run in runs for reading in run.conditions]
    if users := max(min((reading.gpu_users for reading in run.conditions), default=0) for run in runs):
        notes.append(say("gpu_shared", users=users))
    if throttled := [reading for reading in readings if reading.gpu_throttled]:
        notes.append(say("gpu_throttled", reading=throttled[-1]))
    if (load := max((reading.load for reading in readings), default=0)) > _BUSY_LOAD:
        notes.append(say("machine_busy", load=load))
    if any(_lacks_counters(run.log) for run in runs):
        notes.append(say("counters_unavailable"))
    return list(dict.fromkeys(notes))


def _lacks_counters(log: str) -> bool:
    return any(sign in log for sign in ("instruction counter", "perf_event_open", "<not supported>", " is -1\n"))
