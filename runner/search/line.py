"""A line of revisions, on which the search's questions are answered by real runs."""

import functools
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import TypeVar

from runner.builds.build import Build, Recipe
from runner.formats.events import Stage
from runner.formats.job import Revision
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.runs.runs import RunFailed
from runner.search.bisect import Broken
from runner.search.levels import Step
from runner.search.marks import ExactSignal
from runner.search.timing import TimingSignal

Answer = TypeVar("Answer")


class Line:
    def __init__(self, revisions: Sequence[Revision], recipe: Recipe, timing: TimingSignal) -> None:
        self.revisions, self.timing, self.last = revisions, timing, len(revisions) - 1
        self.build_at: Callable[[int], Build] = functools.lru_cache(6)(lambda point: recipe.make(revisions[point]))
        self.errors: dict[int, Message] = {}  # of the points that do not run

    def commit(self, point: int) -> str:
        return self.revisions[point].commit or ""

    def label(self, point: int) -> str:
        return self.revisions[point].label

    def cost(self, point: int) -> float:
        return self._ask([point], self.timing.cost)

    def mark(self, signal: ExactSignal, point: int) -> Hashable:
        return self._ask([point], signal.mark)

    def prefetch(self, signal: ExactSignal, points: Sequence[int]) -> None:
        with suppress(Problem):  # `mark` will say which point it is
            self.timing.runs.prefetch([signal.request(self.build_at(point)) for point in points])

    def compare(self, before: int, after: int, expected: float, *, is_hunch: bool = False) -> Step:
        with self.timing.runs.budget.stage("confirm"):
            return self._ask(
                [before, after], functools.partial(self.timing.compare, expected=expected, is_hunch=is_hunch)
            )

    def _ask(self, points: Sequence[int], question: Callable[..., Answer]) -> Answer:
        builds: list[Build] = []
        try:
            for point in points:
                builds.append(self.build_at(point))
            return question(*builds)
        except Problem as problem:
            raise self._broken(points[min(len(builds), len(points) - 1)], problem.message) from problem
        except RunFailed as failed:
            raise self._broken(points[0 if failed.side.build is builds[0] else -1], failed.message) from failed

    def _broken(self, point: int, error: Message) -> Broken:
        self.errors[point] = error
        self.timing.runs.tell(Stage(Message("skipping", revision=self.label(point))))
        return Broken(point)
