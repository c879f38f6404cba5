"""Whether a confirmed slowdown was won back later on the line. A bisection alone cannot tell: it takes any step up."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from runner.search.bisect import Broken, Stretch, Trials, looks_bad
from runner.search.levels import Levels, Step

_SAMPLES = 5  # points tried blindly; each costs a build and a run or two
_WORTH_FOLLOWING = 0.3  # of a slowdown: less than this won back, or left standing, does not change the answer


@dataclass(frozen=True)
class Recovery:
    slow: int
    fast: int  # later than `slow`
    step: Step  # from `fast` to `slow`, so that its size is what was won back

    def share_left(self, slowdown: Step, whole: Step) -> float:
        """Of `slowdown`. It is 0 where what is left is noise, or little of the `whole` between the ends."""
        lost, won = slowdown.size, self.step.size
        least = max(_WORTH_FOLLOWING * min(lost.mean, whole.size.mean), 2 * math.hypot(lost.error, won.error))
        return (lost.mean - won.mean) / lost.mean if lost.mean - won.mean > least else 0


def spread(first: int, last: int) -> list[int]:
    """Points evenly between the two, the latest first."""
    points = {first + round((last - first) * part / (_SAMPLES + 1)) for part in range(1, _SAMPLES + 1)}
    return sorted(points - {first, last}, reverse=True)


def _leads(
    trials: Trials, culprit: Stretch, rewrites: Sequence[int], samples: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Pairs of a slow point and a later one that a run or two show to be faster."""
    levels = Levels(culprit.step)
    for point in (*rewrites, *samples):
        if trials.out_of_time():
            return
        try:
            if point in rewrites and _drops_at(trials, point, levels.gap):
                yield point - 1, point
            if looks_bad(levels, partial(trials.cost, point), most=3) is not True:
                yield culprit.bad, point
        except Broken:
            continue


def _drops_at(trials: Trials, point: int, gap: float) -> bool:
    try:
        return trials.cost(point - 1) - trials.cost(point) > _WORTH_FOLLOWING * gap / 2
    except Broken:
        return False


def recovery_of(trials: Trials, culprit: Stretch, rewrites: Sequence[int], samples: Sequence[int]) -> Recovery | None:
    """`rewrites` are the points that change the culprit's lines, where a drop counts at any level. At the `samples`,
    only a time below the culprit's own does.
    """
    size = culprit.step.size.mean
    for slow, fast in _leads(trials, culprit, rewrites, [point for point in samples if point not in rewrites]):
        try:
            step = trials.compare(fast, slow, size, is_hunch=True)
        except Broken:
            continue
        if step.verdict == "slower" and step.size.mean > _WORTH_FOLLOWING * size / 2:
            return Recovery(slow, fast, step)
    return None
