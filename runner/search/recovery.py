"""Whether a confirmed slowdown was won back later on the line. A bisection alone cannot tell: it takes any step up."""

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from runner.search import thresholds
from runner.search.bisect import Bisection, Broken, Stretch, Trials
from runner.search.levels import Levels, Step, as_added, looks_bad


def undoing(size: float, at: Step, elsewhere: Step) -> Step:
    """The least that undoing a slowdown should win elsewhere, whether it adds to the time or multiplies it."""
    win = min(size, as_added(size, at, elsewhere))
    return Step("slower", [cost - win for cost in elsewhere.after], elsewhere.after)


@dataclass(frozen=True)
class Recovery:
    slow: int
    fast: int  # later than `slow`
    step: Step  # from `fast` to `slow`, so that its size is what was won back

    def is_more_than(self, slowdown: Step) -> bool:
        return self.step.size.mean > (1 + thresholds.LEAST_LEFT) * slowdown.size.mean

    def may_hide(self, whole: Step, left: float) -> float:
        """The size of the other slowdowns that make up the `whole`, where this drop has `left` so much of one."""
        return max(min(self.step.size.mean, whole.size.mean - left), thresholds.GOOD_SHARE * whole.size.mean)

    def share_left(self, slowdown: Step, whole: Step) -> float:
        """Of `slowdown`. It is 0 where what is left is noise, or little of the `whole` between the ends."""
        lost, won = slowdown.size, self.step.size
        least = max(thresholds.LEAST_LEFT * min(lost.mean, whole.size.mean), 2 * math.hypot(lost.error, won.error))
        left, left_if_added = lost.mean - won.mean, lost.mean - as_added(won.mean, self.step, slowdown)
        return left / lost.mean if left > least and abs(left_if_added) > least else 0


class _Backwards:
    """A line read back from one of its points, on which a drop is a step up."""

    def __init__(self, trials: Trials, start: int) -> None:
        self._trials, self._start, self.width = trials, start, trials.width

    def prepare(self, next_point: int, later: Sequence[int]) -> None:
        self._trials.prepare(self._start - next_point, [self._start - point for point in later])

    def cost(self, point: int) -> float:
        try:
            return self._trials.cost(self._start - point)
        except Broken as broken:
            raise Broken(point) from broken

    def compare(self, before: int, after: int, expected: float, *, is_hunch: bool = False) -> Step:
        try:
            return self._trials.compare(self._start - before, self._start - after, expected, is_hunch=is_hunch)
        except Broken as broken:
            raise Broken(self._start - broken.point) from broken


def narrowed(trials: Trials, wide: Recovery, last_slow: int = 0) -> Recovery:
    """A new slowdown may lie before the drop, and would be taken for what is left of the old one.

    The drop is likely to come after `last_slow`, a point that still looked slow.
    """
    weights = [1.0 if point > last_slow else thresholds.LOOKED_SLOW for point in range(wide.fast, wide.slow, -1)]
    search = Bisection(_Backwards(trials, wide.fast), weights, most_refuted=thresholds.MOST_DROPS_REFUTED)
    search.by_timing(wide.step)
    if len(drops := search.confirmed) != 1:
        return wide
    return Recovery(wide.fast - drops[0].bad, wide.fast - drops[0].good, drops[0].step)


def _samples(first: int, last: int) -> list[int]:
    points = {
        first + round((last - first) * part / (thresholds.RECOVERY_SAMPLES + 1))
        for part in range(1, thresholds.RECOVERY_SAMPLES + 1)
    }
    return sorted(points - {first, last})


def _drops_at(trials: Trials, point: int, gap: float) -> bool:
    try:
        return trials.cost(point - 1) - trials.cost(point) > thresholds.LEAST_DROP * gap
    except Broken:
        return False


def _leads(trials: Trials, point: int, culprit: int, levels: Levels, *, is_a_rewrite: bool) -> Iterator[int]:
    """The earlier points that a run or two show to be slower than this one."""
    with suppress(Broken):
        if is_a_rewrite and _drops_at(trials, point, levels.gap):
            yield point - 1
        if looks_bad(levels, partial(trials.cost, point), most=3) is not True:
            yield culprit


def recovery_of(trials: Trials, culprit: Stretch, rewrites: Sequence[int], last: int) -> Recovery | None:
    """`rewrites` are the points that change the culprit's lines, where a drop counts at any level. At the other
    points up to `last`, only a time below the culprit's own does. Some code runs at one of two speeds in each
    process, and a machine can get quicker, so both levels follow the lowest time that the culprit has shown.
    """
    size, own = culprit.step.size.mean, culprit.step
    points = list(dict.fromkeys((*rewrites, *_samples(culprit.bad, last))))
    for at, fast in enumerate(points):
        for slow in _leads(trials, fast, culprit.bad, Levels(own), is_a_rewrite=fast in rewrites):
            try:
                step = trials.compare(fast, slow, thresholds.LEAST_LEFT * size, is_hunch=True)
            except Broken:
                continue
            if step.verdict == "slower" and step.size.mean > thresholds.LEAST_DROP * size:
                return narrowed(
                    trials, Recovery(slow, fast, step), max((p for p in points[:at] if p < fast), default=0)
                )
            if slow == culprit.bad and (fall := statistics.median(own.after) - statistics.median(step.after)) > 0:
                own = Step("slower", [cost - fall for cost in own.before], step.after)
    return None
