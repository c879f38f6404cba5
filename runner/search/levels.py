"""What one run says about a commit, given what the two ends looked like."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from runner.compare.statistics import Estimate, estimate
from runner.formats.report import Verdict

# A machine's bad moments make runs slower far more often than faster, so a fast run is the stronger evidence.
_WILD_SLOW, _WILD_FAST = 0.03, 0.002
_WILD_SPAN = math.log(3)
_LEAST_NOISE = 0.005


@dataclass(frozen=True)
class Step:
    """A paired comparison of two points, as log costs."""

    verdict: Verdict
    before: Sequence[float]
    after: Sequence[float]

    @property
    def size(self) -> Estimate:
        return estimate([after - before for before, after in zip(self.before, self.after, strict=True)])


class Levels:
    def __init__(self, ends: Step) -> None:
        self.good, self.bad = statistics.median(ends.before), statistics.median(ends.after)
        self.gap = max(self.bad - self.good, _LEAST_NOISE)
        self._residuals = [value - self.good for value in ends.before] + [value - self.bad for value in ends.after]
        spread = 1.48 * statistics.median(map(abs, self._residuals))
        self.noise = max(spread * 1.2, _LEAST_NOISE)  # a handful of runs tends to understate it

    def _density(self, offset: float) -> float:
        """Student's t with 4 degrees of freedom around each residual seen, so a second speed is expected again."""
        width = max(self.noise * 0.8, self.gap / 20)
        near = statistics.fmean(
            0.375 / width * (1 + ((offset - seen) / width) ** 2 / 4) ** -2.5 for seen in self._residuals
        )
        return near + (_WILD_SLOW if offset > 0 else _WILD_FAST) / max(_WILD_SPAN, self.gap)

    def log_odds(self, cost: float) -> float:
        """Positive where the run looks like the bad end. A run beyond either end counts as one at that end."""
        cost = min(max(cost, self.good), self.bad)
        return math.log(self._density(cost - self.bad) / self._density(cost - self.good))

    def is_between(self, costs: Sequence[float]) -> bool:
        """Whether these runs of one commit are like neither end."""
        level = statistics.median(costs)
        room = min(level - self.good, self.bad - level)
        return room > 0.22 * self.gap and room > 3 * self.noise / math.sqrt(len(costs))
