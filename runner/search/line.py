"""A line of revisions, on which the search's questions are answered by real runs."""

import functools
import math
import statistics
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import TypeVar

from runner.builds.build import Build, Recipe
from runner.formats.events import Stage
from runner.formats.job import Revision
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import Searched, Tried
from runner.runs.runs import RunFailed
from runner.search.bisect import Broken
from runner.search.levels import Step
from runner.search.marks import ExactSignal
from runner.search.timing import TimingSignal

Answer = TypeVar("Answer")


class Line:
    def __init__(
        self, revisions: Sequence[Revision], recipe: Recipe, timing: TimingSignal, places: Sequence[int] = ()
    ) -> None:
        """`places` count the commits along the main line, where the revisions are only some of them."""
        self._recipe, self._places = recipe, places or range(len(revisions))
        self.revisions, self.timing, self.last = revisions, timing, len(revisions) - 1
        self.build_at: Callable[[int], Build] = functools.lru_cache(20)(lambda point: recipe.make(revisions[point]))
        self.errors: dict[int, Message] = {}  # of the points that do not run
        self._prepared: set[int] = set()
        self._costs: dict[int, list[float]] = {}  # of every point that ran; none where only a mark was taken

    def searched(self, ends: Step) -> Searched:
        """What has been run so far, for the report."""
        level = statistics.median(ends.before)
        costs = {**{point: [] for point in self.errors}, **self._costs}
        costs |= {0: [*ends.before, *costs.get(0, ())], self.last: [*ends.after, *costs.get(self.last, ())]}
        tried = (
            Tried(
                place=self._places[point] - self._places[0],
                label=self.label(point),
                ratios=tuple(round(math.exp(cost - level), 4) for cost in dict.fromkeys(costs[point])),
                is_broken=point in self.errors,
            )
            for point in sorted(costs)
        )
        metric = self.timing.ends.metrics[self.timing.key].name
        return Searched(metric=metric, unit="version" if self.revisions[0].version else "commit", tried=tuple(tried))

    def commit(self, point: int) -> str:
        return self.revisions[point].commit or ""

    def size(self, good: int, bad: int) -> int:
        return max(self._places[bad] - self._places[good], 1)

    def label(self, point: int) -> str:
        return self.revisions[point].label

    def cost(self, point: int) -> float:
        self._costs.setdefault(point, []).append(cost := self._ask([point], self.timing.cost))
        return cost

    @property
    def width(self) -> int:
        return self.timing.runs.width

    def prepare(self, next_point: int, later: Sequence[int]) -> None:
        """Fill the caches of the next few steps' points at once, whichever way those steps go."""
        if later[1:] and next_point not in self._prepared:
            self._prepared |= {next_point, *later}
            with suppress(Problem):  # `cost` will say which point it is
                self.timing.fill_caches([self.build_at(point) for point in dict.fromkeys((next_point, *later))])

    def mark(self, signal: ExactSignal, point: int) -> Hashable:
        self._costs.setdefault(point, [])
        return self._ask([point], signal.mark)

    def prefetch(self, signal: ExactSignal, points: Sequence[int]) -> None:
        with suppress(Problem):  # `mark` will say which point it is
            self.timing.runs.screen([signal.request(self.build_at(point)) for point in points])

    def compare(self, before: int, after: int, expected: float, *, is_hunch: bool = False) -> Step:
        """Neighbouring commits are compared on one wheel, if one fits both."""

        def ask(*builds: Build) -> Step:
            if self.size(before, after) == 1 and builds[0].kind == "overlay" and builds[0].wheel != builds[1].wheel:
                ends = self.revisions[before], self.revisions[after]
                builds = tuple(map(self._recipe.for_both(*ends).make, ends))
            return self.timing.compare(builds[0], builds[1], expected, is_hunch=is_hunch)

        with self.timing.runs.budget.stage("confirm"):
            step = self._ask([before, after], ask)
        self._costs.setdefault(before, []).extend(step.before)
        self._costs.setdefault(after, []).extend(step.after)
        return step

    def _ask(self, points: Sequence[int], question: Callable[..., Answer]) -> Answer:
        builds: list[Build] = []
        try:
            for point in points:
                builds.append(self.build_at(point))
            return question(*builds)
        except Problem as problem:
            raise self._broken(points[min(len(builds), len(points) - 1)], problem.message) from problem
        except RunFailed as failed:
            raise self._broken(
                points[0 if failed.side.build.revision == builds[0].revision else -1], failed.message
            ) from failed

    def _broken(self, point: int, error: Message) -> Broken:
        self.errors[point] = error
        self.timing.runs.tell(Stage(Message("skipping", revision=self.label(point))))
        return Broken(point)
