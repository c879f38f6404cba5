"""A series: shuffled pairs of runs of two sides, and what they say about each metric."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low, pstdev

from runner.compare import statistics, thresholds
from runner.compare.plan import Plan, missing_from
from runner.formats.events import Measured
from runner.formats.message import Message
from runner.formats.problem import Stopped
from runner.formats.report import Metric, Verdict, Way
from runner.metrics.values import Value
from runner.runs.request import RunRequest, Shortcut, Side
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs
from runner.sandboxes.machine import is_disturbed

Pair = tuple[Run, Run]
WIDEST = 50  # in logs; keeps an interval from overflowing


def cost(run: Run, key: str, like: Value) -> float | None:
    """A metric's value in logs, signed so that higher is worse."""
    if (found := run.values.get(key)) is None or found.value <= 0 or not found.is_comparable_with(like):
        return None
    return math.log(found.to(like.unit)) * (1 if like.better == "lower" else -1)


def _level_before(costs: Sequence[tuple[float, float]], change: float) -> float:
    """One side is shown at its median, and the other follows from the change. A far steadier side is not moved."""
    before, after = ([pair[side] for pair in costs] for side in (0, 1))
    is_after_steadier = pstdev(after) * thresholds.FAR_STEADIER < pstdev(before)
    return median_low(after) - change if is_after_steadier else median_low(before)


@dataclass(frozen=True)
class Series:
    sides: tuple[Side, Side]
    plan: Plan
    tuning: int = 0
    expected: float = 0  # the change, in logs, that earlier runs suggest. It only sets how much disturbance matters
    shortcuts: tuple[Shortcut, Shortcut] | None = None  # None for fresh processes
    pairs_per_parent: int = 1  # only a clear change allows more
    gave_up: Way | None = None  # the shortcut that was tried first, and did not give what fresh processes give
    pairs: tuple[Pair, ...] = ()
    fresh_pairs: tuple[Pair, ...] = ()  # that a shortcut was checked against
    is_borne_out: bool = False  # by those. Otherwise they were too noisy to tell
    repeated: int = 0  # pairs that were thrown away because the machine was disturbed
    calm_lead: int = 0  # calm pairs less disturbed ones
    after_ran_first: bool = False  # in the last pair
    is_cut_short: bool = False  # the job was stopped before the series was settled

    @property
    def way(self) -> Way:
        """An executor may have fallen back to fresh processes."""
        return self.pairs[-1][0].way if self.pairs else "fresh"

    @property
    def next_requests(self) -> list[RunRequest]:
        fresh = [RunRequest(side, self.plan.mode, self.tuning, self.plan.scope) for side in self.sides]
        # Each fork starts CUDA anew, so where the GPU sets the pace, a parent has no luck to pass on.
        parent = 0 if self.plan.device_bound else len(self.pairs) // self.pairs_per_parent
        passes = 1 if self.shares_parents else thresholds.MOST_PASSES
        return [
            replace(request, shortcut=shortcut, parent=parent, most_passes=passes) if shortcut else request
            for request, shortcut in zip(fresh, self.shortcuts or (None, None), strict=True)
        ]

    @property
    def swapped(self) -> "Series":
        pairs, fresh = (tuple(pair[::-1] for pair in own) for own in (self.pairs, self.fresh_pairs))
        shortcuts = self.shortcuts and self.shortcuts[::-1]
        return replace(self, sides=self.sides[::-1], shortcuts=shortcuts, pairs=pairs, fresh_pairs=fresh)

    @property
    def shares_parents(self) -> bool:
        return self.pairs_per_parent > 1

    def costs(self, key: str) -> list[tuple[float, float]]:
        like = self.plan.metrics[key]
        costs = ((cost(before, key, like), cost(after, key, like)) for before, after in self.pairs)
        return [(before, after) for before, after in costs if before is not None and after is not None]

    def ratios(self, key: str) -> list[float]:
        return [after - before for before, after in self.costs(key)]

    def rounding(self, key: str) -> float:
        """How far rounding may have moved the ratio, in logs. Noise that spans three printed values cancels it out."""
        error = 0.0
        for side in zip(*self.pairs, strict=True):
            values = [value for run in side if (value := run.values.get(key)) and value.value > 0]
            if 0 < len({value.value for value in values}) < 3:
                error -= math.log1p(-min(0.5, *(value.step / value.value / 2 for value in values)))
        return error

    @property
    def has_the_same_two_speeds(self) -> bool:
        """Whether both sides do, which refutes a large hunch long before their mean would."""
        rule = self.plan.rule
        hunch = rule.step if rule.is_hunch and rule.step else 0
        if hunch < thresholds.LARGE_HUNCH or len(self.pairs) < thresholds.FEW_PAIRS or self.verdict == "slower":
            return False
        before, after = (sorted(pair[side] for pair in self.costs(self.plan.deciding[0])) for side in (0, 1))
        return before[-1] - before[0] > hunch and all(
            after[at] - before[at] < thresholds.LEVEL * hunch for at in (0, -1)
        )

    @property
    def is_settled(self) -> bool:
        plan, keys = self.plan, self.plan.deciding
        if len(self.pairs) < min(statistics.least_pairs(plan.family), plan.rule.max_pairs):
            return False
        ratios, roundings = [*map(self.ratios, keys)], [*map(self.rounding, keys)]
        return self.has_the_same_two_speeds or statistics.is_settled(ratios, plan.family, plan.rule, roundings)

    @functools.cached_property
    def metrics(self) -> dict[str, Metric]:
        return {key: found for key in self.plan.roles if (found := self._metric(key))}

    @property
    def verdict(self) -> Verdict:
        return statistics.overall(self.metrics[key].verdict for key in self.plan.deciding if key in self.metrics)

    def _metric(self, key: str) -> Metric | None:
        if not (costs := self.costs(key)):
            return None
        like, role, rounding = self.plan.metrics[key], self.plan.roles[key], self.rounding(key)
        sign, ratios = 1 if like.better == "lower" else -1, [after - before for before, after in costs]
        found = statistics.estimate(ratios) if len(ratios) > 1 else None
        change = found.mean if found else ratios[0]
        level = math.exp(sign * _level_before(costs, change))
        ends = (found.interval[0] - rounding, found.interval[1] + rounding) if found else (0, 0)
        low, high = sorted(math.exp(sign * max(-WIDEST, min(end, WIDEST))) for end in ends)
        family = self.plan.family if role == "decides" else max(len(self.plan.guarded), 1)
        return Metric(
            name=like.name,
            unit=like.unit,
            better=like.better,
            before=float(f"{level:.12g}"),
            after=float(f"{level * math.exp(sign * change):.12g}"),
            ratio=math.exp(sign * change),
            interval=(low, high) if found else None,
            verdict=statistics.judge(ratios, family, self.plan.rule, final=True, rounding=rounding),
            role=role,
            pairs=tuple((float(f"{math.exp(sign * b):.9g}"), float(f"{math.exp(sign * a):.9g}")) for b, a in costs),
        )


def settle(runs: Runs, series: Series, most: int | None = None) -> Series:
    """Add pairs until the series is settled, has `most` of them, or the job is stopped."""
    had, rule = len(series.pairs), series.plan.rule
    while len(series.pairs) < min(most or rule.max_pairs, rule.max_pairs) and not series.is_settled:
        if (series := with_pair(runs, series)).is_cut_short:
            return series
    if len(series.pairs) > had:
        before, after = (side.label for side in series.sides)
        metric, is_a_search = series.metrics[series.plan.deciding[0]], bool(rule.step)
        runs.tell(Measured(Message("measured", metric=metric, before=before, after=after, is_a_search=is_a_search)))
    return series


def with_pair(runs: Runs, series: Series) -> Series:
    try:
        return _with_pair(runs, series)
    except Stopped:
        return replace(series, is_cut_short=True)


def _with_pair(runs: Runs, series: Series) -> Series:
    # A random order, then its opposite: a steady drift then cancels, which independent coins do not promise.
    after_first = not series.after_ran_first if len(series.pairs) % 2 else runs.rng.random() < 0.5
    order, repeated, calm_lead = -1 if after_first else 1, series.repeated, series.calm_lead
    requests = series.next_requests
    for attempt in range(thresholds.MOST_REPEATS_IN_A_ROW + 1):
        before, after = runs.round(requests[::order])[::order]
        _check_printed(series, (before, after))
        was_disturbed = _was_disturbed(series, (before, after))
        calm_lead += -1 if was_disturbed else 1
        # Where most pairs are disturbed, a repeat would be too, and its runs are better spent on a further pair.
        may_repeat = attempt < thresholds.MOST_REPEATS_IN_A_ROW and repeated < 1 + len(series.pairs) // 2
        if not (was_disturbed and may_repeat and calm_lead >= -1):
            break
        repeated += 1
    pairs = (*series.pairs, (before, after))
    return replace(series, pairs=pairs, repeated=repeated, calm_lead=calm_lead, after_ran_first=after_first)


def _check_printed(series: Series, pair: Sequence[Run]) -> None:
    for side, run in zip(series.sides, pair, strict=True):
        for key in series.plan.deciding:
            if cost(run, key, series.plan.metrics[key]) is None:
                raise RunFailed(side, missing_from(run, series.plan.metrics[key].name), run.log)


def _was_disturbed(series: Series, pair: Pair) -> bool:
    """It looks only at the machine, never at what was measured."""
    plan = series.plan
    any_cpu_speed_will_do = plan.mode == "timed" and (plan.device_bound or pair[0].way == "turns")
    expected = math.inf if any_cpu_speed_will_do else series.expected
    return plan.mode != "kernels" and is_disturbed(pair[0].conditions + pair[1].conditions, expected)
