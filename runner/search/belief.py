"""How likely each place on a line of commits is to hold the slowdown."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class Belief:
    """The probability of each place for the step: `i` is the one between points `good + i` and `good + i + 1`."""

    def __init__(self, good: int, weights: Sequence[float], broken: set[int]) -> None:
        self._good, self._broken = good, broken
        self._log = np.log(np.asarray(weights, dtype=float))

    def observe(self, point: int, log_odds: float) -> None:
        self._log[: max(point - self._good, 0)] += log_odds

    def refute(self, before: int, after: int) -> None:
        self._log[before - self._good : after - self._good] -= 50

    def _cumulative(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The points that run, and the probability that the step lies before each."""
        mass = np.exp(self._log - self._log.max())
        points = np.arange(len(mass) + 1) + self._good
        works = ~np.isin(points, list(self._broken))
        works[[0, -1]] = True
        return points[works], np.concatenate([[0], np.cumsum(mass) / mass.sum()])[works]

    def likeliest(self) -> tuple[int, int, float]:
        points, cumulative = self._cumulative()
        at = int(np.argmax(np.diff(cumulative)))
        return int(points[at]), int(points[at + 1]), float(cumulative[at + 1] - cumulative[at])

    def next_points(self, count: int = 1) -> list[int]:
        """Up to this many points that divide the probability evenly."""
        points, cumulative = self._cumulative()
        shares = ((part + 1) / (count + 1) for part in range(count))
        return sorted({int(points[1 + np.argmin(np.abs(cumulative[1:-1] - share))]) for share in shares})

    def credible(self) -> tuple[int, int]:
        """The stretch that holds the step at 99%."""
        points, cumulative = self._cumulative()
        return int(points[cumulative <= 0.005][-1]), int(points[cumulative >= 0.995][0])
