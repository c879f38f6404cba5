"""A job's deadline, its cancellation, and where its time went."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from runner.formats.problem import Stopped, StopReason

SOURCE_BUILD = "build"  # the one stage that is not on the budget, since a single build can outlast it


class Budget:
    def __init__(self, seconds: float, cancel: threading.Event) -> None:
        self._since, self._cancel = time.monotonic(), cancel
        self._deadline = self._since + seconds
        self._open = ["set-up"]
        self._seconds: dict[str, float] = defaultdict(float)
        self.stopped: StopReason | None = None  # set once a check has ended some work

    def remaining_s(self) -> float:
        return self._deadline + self.seconds().get(SOURCE_BUILD, 0) - time.monotonic()

    def check(self) -> None:
        self.check_cancelled()
        if self._open[-1] != SOURCE_BUILD and self.remaining_s() < 0:
            self.stopped = "budget"
            raise Stopped(self.stopped)

    def check_stopped(self) -> None:
        """Go no further if earlier work was cut short. Unlike `check`, this lets a replay go on past the deadline."""
        if self.stopped:
            raise Stopped(self.stopped)

    def check_cancelled(self) -> None:
        """For the brief work without which a job could not even replay its journal."""
        if self._cancel.is_set():
            self.stopped = "cancelled"
            raise Stopped(self.stopped)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time spent in a stage inside another counts for the inner one alone."""
        self.seconds()
        self._open.append(name)
        try:
            yield
        finally:
            self.seconds()
            self._open.pop()

    @contextmanager
    def limited(self, seconds: float) -> Iterator[None]:
        """For work that the job can do without. When its own time is spent, it ends, and the job goes on."""
        deadline = self._deadline
        self._deadline = min(deadline, time.monotonic() + seconds)
        try:
            yield
        except Stopped:
            if self.stopped == "cancelled":
                raise
            self.stopped = None
        finally:
            self._deadline = deadline

    def seconds(self) -> dict[str, float]:
        now = time.monotonic()
        self._seconds[self._open[-1]] += now - self._since
        self._since = now
        return {stage: round(seconds, 2) for stage, seconds in self._seconds.items()}
