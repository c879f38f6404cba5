"""Where a job's time went, and whether its budget is spent."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stages:
    def __init__(self, budget_s: float) -> None:
        self._since = time.monotonic()
        self._deadline = self._since + budget_s
        self._open = ["set-up"]
        self._seconds: dict[str, float] = defaultdict(float)

    def _book(self) -> None:
        now = time.monotonic()
        self._seconds[self._open[-1]] += now - self._since
        self._since = now

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Time spent in a stage inside another counts for the inner one alone."""
        self._book()
        self._open.append(stage)
        try:
            yield
        finally:
            self._book()
            self._open.pop()

    def seconds(self) -> dict[str, float]:
        self._book()
        return {stage: round(seconds, 2) for stage, seconds in self._seconds.items()}

    def out_of_time(self) -> bool:
        """Compiling from source is not on the budget: one build can outlast it."""
        return time.monotonic() > self._deadline + self._seconds.get("build", 0)
