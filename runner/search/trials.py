"""The search's questions, answered by real runs of the metric that the ends differ in."""

import functools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from runner.builds.build import Build, Recipe
from runner.compare.comparison import Comparer, Comparison
from runner.compare.second_tuning import TUNING_LUCK, may_be_luck
from runner.compare.trial import Trial, cost, runner_of
from runner.formats.job import Revision
from runner.formats.problem import Problem
from runner.kernels.fingerprint import fingerprint, tuned_kernels_differ
from runner.runs.budget import Stages
from runner.runs.lab import RunFailed
from runner.runs.run import Run
from runner.sandboxes.machine import is_disturbed, speed_tolerance
from runner.search.bisect import Broken
from runner.search.levels import Step
from templates import say


class Unconfirmed(Exception):
    """The ends' change of code, which had yet to hold under a second tuning, was not slower under it."""

    def __init__(self, before: Build, after: Build) -> None:
        self.before, self.after = before.revision, after.revision


def step_of(comparison: Comparison) -> Step:
    return Step(comparison.verdict, *(comparison.retuned or comparison.trial).costs(comparison.lead))


class Gauge:
    """Measures any build the way that the ends were measured."""

    def __init__(self, comparer: Comparer, ends: Comparison) -> None:
        self.comparer, self.ends, self._lab = comparer, ends, comparer.lab
        self._run = runner_of(self._lab, ends.trial.kind)
        self.graphs = max(len(run.capture.modules) for run in ends.cold)
        pairs = zip(ends.builds, ends.cold, strict=True)
        self.fingerprints = {build.key: fingerprint(run.capture, self.graphs) for build, run in pairs}
        self._end_prints = list(self.fingerprints.values())
        self._owes_tuning = may_be_luck(ends)
        readings = [reading for pair in ends.trial.series.pairs for run in pair for reading in run.conditions]
        self._usual_loop_us = statistics.median(reading.loop_us for reading in readings)

    @property
    def code_differs(self) -> bool:
        return len(set(self._end_prints)) == 2

    def _cost_of(self, build: Build, run: Run) -> float:
        like = self.ends.plan.metrics[self.ends.lead]
        if (found := cost(run, self.ends.lead, like)) is None:
            raise RunFailed(build, say("metric_missing", name=like.name), run.log)
        return found

    def cost(self, build: Build) -> float:
        """If the machine is not at the speed that the ends were measured at, a run of the bad end tells by how much."""
        run, expected = self._run(build), math.log(self.ends.metrics[self.ends.lead].ratio)
        found, tolerance = self._cost_of(build, run), math.log(speed_tolerance(expected))
        if all(abs(math.log(reading.loop_us / self._usual_loop_us)) > tolerance for reading in run.conditions):
            anchor = self._run(bad := self.ends.builds[1])
            if not is_disturbed(run.conditions + anchor.conditions, expected):
                return found - self._cost_of(bad, anchor) + statistics.median(step_of(self.ends).after)
        return found

    def fingerprint(self, build: Build) -> str:
        if build.key not in self.fingerprints:
            self.fingerprints[build.key] = fingerprint(self._lab.generated(build, self.graphs).capture, self.graphs)
        return self.fingerprints[build.key]

    def compare(self, before: Build, after: Build, expected: float, *, is_hunch: bool = False) -> Step:
        rule = self.comparer.rule.for_step(expected, is_hunch=is_hunch)

        def attempt() -> Step:
            trial = Trial(self._lab, (before, after), self.ends.trial.kind, self.ends.plan, [self.ends.lead], expected)
            trial.settle(1, rule, self.comparer.out_of_time)
            metric = trial.metric(self.ends.lead, "decides", 1, rule)
            assert metric
            return Step(metric.verdict, *trial.costs(self.ends.lead))

        if self._owes_tuning and self._is_like_the_ends(before, after):
            self._owes_tuning = False  # these runs are the ends' second tuning too
            self._lab.tune_afresh()
            if (step := attempt()).verdict != "slower":
                raise Unconfirmed(before, after)
            return step
        step = attempt()
        is_small = step.verdict == "slower" and step.size.mean < TUNING_LUCK
        # Equal fingerprints are no excuse: a commit that changes only the candidates draws its own luck.
        if is_small and tuned_kernels_differ(*self.ends.captures) and not self._is_like_the_ends(before, after):
            if self.comparer.out_of_time():
                return replace(step, verdict="inconclusive")
            self._lab.tune_afresh()
            step = attempt()
        self._owes_tuning = self._owes_tuning and step.verdict != "slower"
        return step

    def _is_like_the_ends(self, before: Build, after: Build) -> bool:
        return self.code_differs and [self.fingerprint(before), self.fingerprint(after)] == self._end_prints


class LineTrials:
    """A gauge, applied to a line of revisions."""

    def __init__(self, gauge: Gauge, line: Sequence[Revision], recipe: Recipe, stages: Stages) -> None:
        self._gauge, self.line, self._stages = gauge, line, stages
        self.build_at: Callable[[int], Build] = functools.lru_cache(maxsize=6)(lambda point: recipe.make(line[point]))
        self.errors: dict[int, str] = {}  # of the points that do not run

    def _broken(self, point: int, error: Exception) -> Broken:
        self.errors[point] = str(error)
        self._gauge.comparer.lab.tell(say("skipping", revision=self.line[point].label))
        return Broken(point)

    def known_code(self, point: int) -> str | None:
        """Its fingerprint, if that takes no run."""
        return self._gauge.fingerprints.get(self.build_at(point).key)

    def out_of_time(self) -> bool:
        return self._gauge.comparer.out_of_time()

    def _build(self, point: int) -> Build:
        try:
            return self.build_at(point)
        except Problem as problem:
            raise self._broken(point, problem) from problem

    def cost(self, point: int) -> float:
        try:
            return self._gauge.cost(self._build(point))
        except RunFailed as failed:
            raise self._broken(point, failed) from failed

    def fingerprint(self, point: int) -> str:
        try:
            return self._gauge.fingerprint(self._build(point))
        except RunFailed as failed:
            raise self._broken(point, failed) from failed

    def compare(self, before: int, after: int, expected: float, *, is_hunch: bool = False) -> Step:
        builds = self._build(before), self._build(after)
        try:
            with self._stages.timing("confirm"):
                return self._gauge.compare(*builds, expected, is_hunch=is_hunch)
        except RunFailed as failed:
            raise self._broken(before if failed.build is builds[0] else after, failed) from failed
