"""A series of shuffled pairs of runs."""

import random
from collections.abc import Callable
from typing import Generic, TypeVar

Result = TypeVar("Result")
_MOST_REPEATS_IN_A_ROW = 2


class Series(Generic[Result]):
    def __init__(
        self,
        before: Callable[[], Result],
        after: Callable[[], Result],
        is_disturbed: Callable[[Result, Result], bool],
        rng: random.Random,
    ) -> None:
        """`is_disturbed` must look only at the machine, never at what was measured."""
        self._before, self._after, self._is_disturbed, self._rng = before, after, is_disturbed, rng
        self._after_first = False
        self._calm_lead = 0  # calm pairs less disturbed ones
        self.pairs: list[tuple[Result, Result]] = []
        self.repeated = 0

    def add(self) -> None:
        # A random order, then its opposite: a steady drift then cancels, which independent coins do not promise.
        self._after_first = not self._after_first if len(self.pairs) % 2 else self._rng.random() < 0.5
        for attempt in range(_MOST_REPEATS_IN_A_ROW + 1):
            first, second = (self._after(), self._before()) if self._after_first else (self._before(), self._after())
            is_disturbed = self._is_disturbed(first, second)
            self._calm_lead += -1 if is_disturbed else 1
            # Where most pairs are disturbed, a repeat would be too, and its runs are better spent on a further pair.
            may_repeat = attempt < _MOST_REPEATS_IN_A_ROW and self.repeated < 1 + len(self.pairs) // 2
            if not (is_disturbed and may_repeat and self._calm_lead >= -1):
                break
            self.repeated += 1
        self.pairs.append((second, first) if self._after_first else (first, second))

    def extend(self, is_done: Callable[[], bool], most: int) -> None:
        while len(self.pairs) < most and not (self.pairs and is_done()):
            self.add()
