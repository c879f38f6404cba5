"""Whether a confirmed slowdown was won back later on the line. A bisection alone cannot tell: it takes any step up."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from runner.search.bisect import Broken, Search, Stretch, Trials, looks_bad
from runner.search.levels import Levels, Step

_SAMPLES = 5  # points tried blindly; each costs a build and a run or two
_LEAST_DROP = 0.15  # of the slowdown: a whole mend wins less than was lost where a later slowdown adds to the time
_LEAST_LEFT = 0.3  # of the difference between the ends: a commit that explains less is not worth naming


def _as_added(size: float, at: Step, elsewhere: Step) -> float:
    """If `size` (in logs, on the slow side of `at`) is added time: its size on the slow side of `elsewhere`."""
    share = -math.expm1(-size) * math.exp(statistics.median(at.after) - statistics.median(elsewhere.after))
    return -math.log1p(-share) if share < 1 else math.inf


def undoing(size: float, at: Step, elsewhere: Step) -> Step:
    """The least that undoing a slowdown should win elsewhere, whether it adds to the time or multiplies it."""
    win = min(size, _as_added(size, at, elsewhere))
    return Step("slower", [cost - win for cost in elsewhere.after], elsewhere.after)


@dataclass(frozen=True)
class Recovery:
    slow: int
    fast: int  # later than `slow`
    step: Step  # from `fast` to `slow`, so that its size is what was won back

    def is_more_than(self, slowdown: Step) -> bool:
        return self.step.size.mean > (1 + _LEAST_LEFT) * slowdown.size.mean

    def share_left(self, slowdown: Step, whole: Step) -> float:
        """Of `slowdown`. It is 0 where what is left is noise, or little of the `whole` between the ends."""
        lost, won = slowdown.size, self.step.size
        least = max(_LEAST_LEFT * min(lost.mean, whole.size.mean), 2 * math.hypot(lost.error, won.error))
        left, left_if_added = lost.mean - won.mean, lost.mean - _as_added(won.mean, self.step, slowdown)
        return left / lost.mean if left > least and abs(left_if_added) > least else 0


class _Backwards:
    """A line read back from one of its points, on which a drop is a step up."""

    def __init__(self, trials: Trials, start: int) -> None:
        self._trials, self._start = trials, start

    def cost(self, point: int) -> float:
        try:
            return self._trials.cost(self._start - point)
        except Broken as broken:
            raise Broken(point) from broken

    def fingerprint(self, point: int) -> str:
        return self._trials.fingerprint(self._start - point)

    def compare(self, before: int, after: int, expected: float, *, is_hunch: bool = False) -> Step:
        try:
            return self._trials.compare(self._start - before, self._start - after, expected, is_hunch=is_hunch)
        except Broken as broken:
            raise Broken(self._start - broken.point) from broken

    def out_of_time(self) -> bool:
        return self._trials.out_of_time()


def _narrowed(trials: Trials, wide: Recovery) -> Recovery:
    """A new slowdown may lie before the drop, and would be taken for what is left of the old one."""
    search = Search(_Backwards(trials, wide.fast), [1.0] * (wide.fast - wide.slow), lambda *_: None)
    drops = search.run(wide.step, by_code=False).confirmed
    if len(drops) != 1:
        return wide
    return Recovery(wide.fast - drops[0].bad, wide.fast - drops[0].good, drops[0].step)


def _samples(first: int, last: int) -> list[int]:
    points = {first + round((last - first) * part / (_SAMPLES + 1)) for part in range(1, _SAMPLES + 1)}
    return sorted(points - {first, last})


def _drops_at(trials: Trials, point: int, gap: float) -> bool:
    try:
        return trials.cost(point - 1) - trials.cost(point) > _LEAST_DROP * gap
    except Broken:
        return False


def _leads(trials: Trials, culprit: Stretch, rewrites: Sequence[int], last: int) -> Iterator[tuple[int, int]]:
    """Pairs of a slow point and a later one that a run or two show to be faster."""
    levels = Levels(culprit.step)
    for point in dict.fromkeys((*rewrites, *_samples(culprit.bad, last))):
        if trials.out_of_time():
            return
        try:
            if point in rewrites and _drops_at(trials, point, levels.gap):
                yield point - 1, point
            if looks_bad(levels, partial(trials.cost, point), most=3) is not True:
                yield culprit.bad, point
        except Broken:
            continue


def recovery_of(trials: Trials, culprit: Stretch, rewrites: Sequence[int], last: int) -> Recovery | None:
    """`rewrites` are the points that change the culprit's lines, where a drop counts at any level. At the other
    points up to `last`, only a time below the culprit's own does.
    """
    size = culprit.step.size.mean
    for slow, fast in _leads(trials, culprit, rewrites, last):
        try:
            step = trials.compare(fast, slow, _LEAST_LEFT * size, is_hunch=True)
        except Broken:
            continue
        if step.verdict == "slower" and step.size.mean > _LEAST_DROP * size:
            return _narrowed(trials, Recovery(slow, fast, step))
    return None
