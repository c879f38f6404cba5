"""What a search can learn about a build: its time, and its generated code."""

import math
import statistics
from collections.abc import Hashable
from dataclasses import replace
from typing import Protocol

from runner.builds.build import Build
from runner.compare.comparison import Comparison
from runner.compare.measure import Failed, with_second_tuning
from runner.compare.objections import TracebackOnOneSide
from runner.compare.plan import missing_from
from runner.compare.series import Series, cost, settle
from runner.kernels.capture import Function
from runner.kernels.fingerprint import fingerprint
from runner.runs.request import RunRequest, Side
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs
from runner.sandboxes.machine import is_disturbed, speed_tolerance
from runner.search import thresholds
from runner.search.levels import Levels, Step


def step_of(comparison: Comparison, key: str) -> Step:
    """What a comparison shows of one metric."""
    retuned = (
        s for s in comparison.series if s.plan.purpose == "retuned" and s.sides == comparison.sides and s.costs(key)[1:]
    )
    series = next(retuned, comparison.deciding.get(key, comparison.series[0]))
    before, after = ([pair[side] for pair in series.costs(key)] for side in (0, 1))
    return Step("slower" if comparison.is_provisionally_slower else comparison.verdict, before, after, comparison)


class ExactSignal(Protocol):
    """Something about a build that repeats exactly, so that one run tells it."""

    def mark(self, build: Build) -> Hashable: ...


class CodeSignal:
    def __init__(self, runs: Runs, ends: Comparison) -> None:
        self._runs, self._ends = runs, ends
        self._graphs = max(len(run.capture.modules) for run in ends.first)
        self._known = {side.build.key: self._of(run) for side, run in zip(ends.sides, ends.first, strict=True)}

    def _of(self, run: Run) -> str:
        return fingerprint(run.capture, self._graphs)

    def _request(self, build: Build, scope: str = "") -> RunRequest:
        return RunRequest(replace(self._ends.sides[1], build=build), "code", scope=scope, graphs=self._graphs)

    def differs_in(self, comparison: Comparison) -> bool:
        return self._of(comparison.first[0]) != self._of(comparison.first[1])

    def is_like_the_ends(self, other: Comparison) -> bool:
        """Whether two other builds differ in their code just as the ends do."""
        return self.differs_in(other) and [*map(self._of, other.first)] == [*map(self._of, self._ends.first)]

    def functions_if_usable(self) -> tuple[Function, ...] | None:
        """What the compiler executes, if the ends' code differs and repeats. Some passes choose by benchmark."""
        before, after = map(self._of, self._ends.first)
        try:
            again = self._runs.once(self._request(self._ends.sides[1].build, "compile")) if before != after else None
        except RunFailed:
            return None
        return again.capture.functions if again and self._of(again) == after else None

    def mark(self, build: Build) -> str:
        if build.key not in self._known:
            self._known[build.key] = self._of(self._runs.once(self._request(build)))
        return self._known[build.key]


class TimingSignal:
    """Times any build in the way that the ends were timed, on one of the metrics that they differ in."""

    def __init__(self, runs: Runs, ends: Comparison, key: str) -> None:
        self.runs, self.ends, self.key, self.code = runs, ends, key, CodeSignal(runs, ends)
        self._series, self.ends_step = ends.deciding[key], step_of(ends, key)
        self._plan = replace(self._series.plan.only(key), purpose="main", family=1)
        # Where the ends' difference may be luck, all later runs belong to the second tuning.
        self._tuning = self._series.tuning + ends.may_be_tuning_luck
        self._steps = {tuple(side.key for side in ends.sides): self.ends_step}
        readings = [reading for pair in self._series.pairs for run in pair for reading in run.conditions]
        self._usual_loop_us = statistics.median(reading.loop_us for reading in readings)

    def _side(self, build: Build) -> Side:
        return replace(self.ends.sides[1], build=build)

    def _timed(self, side: Side) -> Run:
        return self.runs.round([RunRequest(side, self._plan.mode, self._tuning, self._plan.scope)])[0]

    def _cost_of(self, side: Side, run: Run) -> float:
        like = self._plan.metrics[self.key]
        if errors := run.errors - self.ends.first[0].errors - self.ends.first[1].errors:
            raise RunFailed(side, TracebackOnOneSide(side.label, min(errors)).message, run.log)
        if (found := cost(run, self.key, like)) is None:
            raise RunFailed(side, missing_from(run, like.name), run.log)
        return found

    @property
    def _first_runs_count(self) -> bool:
        """Whether the run that fills a build's caches prints the same time as a later one, as it did at the ends."""
        levels, like = Levels(self.ends_step), self._plan.metrics[self.key]
        if self._plan.mode != "timed" or self._plan.scope:
            return False
        offsets = (
            (cost(run, self.key, like) or 0) - level
            for run, level in zip(self.ends.first, (levels.good, levels.bad), strict=True)
        )
        return all(abs(offset) < max(thresholds.LIKE_AN_END * levels.gap, 2 * levels.noise) for offset in offsets)

    def cost(self, build: Build) -> float:
        """If the machine is not at the speed that the ends were measured at, a run of the bad end tells by how much."""
        side, expected = self._side(build), self.ends_step.size.mean
        takes_first = self._first_runs_count and not self.runs.known_first(side, self._tuning)
        run = self.runs.first(side, self._tuning) if takes_first else self._timed(side)
        found, tolerance = self._cost_of(side, run), math.log(speed_tolerance(expected))
        if all(abs(math.log(reading.loop_us / self._usual_loop_us)) > tolerance for reading in run.conditions):
            anchor = self._timed(bad := self.ends.sides[1])
            if not is_disturbed(run.conditions + anchor.conditions, expected):
                return found - self._cost_of(bad, anchor) + statistics.median(self.ends_step.after)
        return found

    def compare(self, before: Build, after: Build, expected: float, *, is_hunch: bool = False) -> Step:
        """Two builds are compared only once, unless a hunch was dropped before it was settled."""
        sides = self._side(before), self._side(after)
        if known := self._steps.get(keys := tuple(side.key for side in sides)):
            return known
        plan = replace(self._plan, rule=self._plan.rule.for_step(expected, is_hunch=is_hunch))
        first = self.runs.first(sides[0], self._tuning), self.runs.first(sides[1], self._tuning)
        found = Comparison(first, (settle(self.runs, Series(sides, plan, self._tuning, expected)),))
        if found.measured == "slower":
            found = self._under_two_tunings(found)
        self.runs.budget.check_stopped()
        step = step_of(found, self.key)
        if step.verdict == "slower" or not is_hunch:
            self._steps[keys] = step
        return step

    def _under_two_tunings(self, found: Comparison) -> Comparison:
        if self._tuning != self._series.tuning and self.code.is_like_the_ends(found):
            return found.with_series(as_second_tuning(self._series))
        try:
            return with_second_tuning(self.runs, found)
        except Failed as failed:
            raise failed.failures[0] from failed


def as_second_tuning(series: Series) -> Series:
    """A series of the same two pieces of generated code, under another tuning, repeats the result."""
    return replace(series, plan=replace(series.plan, purpose="retuned"))
