"""What one run says about a commit, given what the two ends looked like."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runner.compare.comparison import Comparison
from runner.compare.statistics import Estimate, estimate
from runner.formats.report import Verdict
from runner.search import thresholds


@dataclass(frozen=True)
class Step:
    """A paired comparison of two points, as log costs."""

    verdict: Verdict
    before: Sequence[float]
    after: Sequence[float]
    comparison: Comparison | None = None  # None for a step that is expected, and was not measured
    ratios: Sequence[float] = ()  # where the costs are not those of the pairs themselves

    @property
    def size(self) -> Estimate:
        return estimate(self.ratios or [after - before for before, after in zip(self.before, self.after, strict=True)])


class Levels:
    def __init__(self, ends: Step) -> None:
        self.good, self.bad = statistics.median(ends.before), statistics.median(ends.after)
        self.gap = max(self.bad - self.good, thresholds.LEAST_NOISE)
        self._residuals = [value - self.good for value in ends.before] + [value - self.bad for value in ends.after]
        spread = 1.48 * statistics.median(map(abs, self._residuals))
        self.noise = max(spread * 1.2, thresholds.LEAST_NOISE)  # a handful of runs tends to understate it

    @property
    def is_clear(self) -> bool:
        return self.gap > thresholds.CLEAR_GAP * self.noise

    def _density(self, offset: float) -> float:
        """Student's t with 4 degrees of freedom around each residual seen, so a second speed is expected again."""
        width = max(self.noise * 0.8, self.gap / 20)
        near = statistics.fmean(
            0.375 / width * (1 + ((offset - seen) / width) ** 2 / 4) ** -2.5 for seen in self._residuals
        )
        return near + (thresholds.WILD_SLOW if offset > 0 else thresholds.WILD_FAST) / max(
            thresholds.WILD_SPAN, self.gap
        )

    def log_odds(self, cost: float) -> float:
        """Positive where the run looks like the bad end. A run beyond either end counts as one at that end."""
        cost = min(max(cost, self.good), self.bad)
        return math.log(self._density(cost - self.bad) / self._density(cost - self.good))

    def is_between(self, costs: Sequence[float]) -> bool:
        """Whether these runs of one commit are like neither end."""
        level = statistics.median(costs)
        room = min(level - self.good, self.bad - level)
        return room > thresholds.LIKE_AN_END * self.gap and room > 3 * self.noise / math.sqrt(len(costs))


def looks_bad(levels: Levels, measure: Callable[[], float], most: int = 5) -> bool | None:
    """Run until the odds are clear. None if the runs are like neither end."""
    costs: list[float] = []
    while len(costs) < most:
        costs.append(measure())
        log_odds = sum(map(levels.log_odds, costs))
        if not levels.is_between(costs) and abs(log_odds) > thresholds.SURE_LOG_ODDS:
            return log_odds > 0
    return None if levels.is_between(costs) else log_odds > 0


def as_added(size: float, at: Step, elsewhere: Step) -> float:
    """A slowdown may add to the time or multiply it. If it adds: how large it would be at another step's slow side."""
    share = -math.expm1(-size) * math.exp(statistics.median(at.after) - statistics.median(elsewhere.after))
    return -math.log1p(-share) if share < 1 else math.inf


def unexplained(whole: Step, parts: Sequence[tuple[Step, float]]) -> float:
    """What is left of a slowdown, in logs, after its parts, each given with the share of it that still stands.

    It is 0 where the rest may be noise, whether the parts multiply the time or add to it.
    """
    multiplied = sum(part.size.mean * share for part, share in parts)
    level = statistics.median(whole.before)
    added = sum(
        math.expm1(part.size.mean * share) * math.exp(statistics.median(part.before) - level) for part, share in parts
    )
    left = whole.size.mean - max(multiplied, math.log1p(max(added, 0)))
    noise = 2 * math.hypot(whole.size.error, *(part.size.error for part, _ in parts))
    return left if left > max(thresholds.LEAST_REMAINDER, thresholds.GOOD_SHARE * whole.size.mean, noise) else 0
