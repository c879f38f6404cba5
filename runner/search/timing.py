"""What a search can learn about a build: how long it takes, beside what the ends took."""

import math
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from runner.builds.build import Build
from runner.compare.comparison import Comparison
from runner.compare.measure import Failed, with_second_tuning
from runner.compare.objections import TracebackOnOneSide
from runner.compare.plan import missing_from
from runner.compare.series import Series, cost
from runner.compare.shortcuts import settle_quickly
from runner.runs.request import RunRequest, Side
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs
from runner.sandboxes.machine import is_disturbed, speed_tolerance
from runner.search import thresholds
from runner.search.levels import Levels, Step
from runner.search.marks import CodeSignal


def step_of(comparison: Comparison, key: str) -> Step:
    """What a comparison shows of one metric."""
    retuned = (
        s for s in comparison.series if s.plan.purpose == "retuned" and s.sides == comparison.sides and s.costs(key)[1:]
    )
    series = next(retuned, comparison.deciding.get(key, comparison.series[0]))
    before, after = ([pair[side] for pair in series.costs(key)] for side in (0, 1))
    return Step("slower" if comparison.is_provisionally_slower else comparison.verdict, before, after, comparison)


class TimingSignal:
    """Times any build in the way that the ends were timed, on one of the metrics that they differ in."""

    def __init__(self, runs: Runs, ends: Comparison, key: str) -> None:
        self.runs, self.ends, self.key = runs, ends, key
        self._series, self.ends_step = ends.deciding[key], step_of(ends, key)
        self._plan = replace(self._series.plan.only(key), purpose="main", family=1)
        self._plan = replace(self._plan, can_fork=self._plan.can_fork and not self._series.gave_up)
        # Where the ends' difference may be luck, all later runs belong to the second tuning.
        self._tuning = self._series.tuning + ends.may_be_tuning_luck
        shortcut = self._series.shortcuts[1] if self._series.shortcuts and self._series.way != "fresh" else None
        self._like = RunRequest(
            self._series.sides[1], self._plan.mode, self._tuning, self._plan.scope, shortcut=shortcut
        )
        self._shortcuts = (shortcut, shortcut) if shortcut else None
        self.code = CodeSignal(runs, ends, self._like)
        # Where a run by itself is far noisier than one in turns, or at another level, it takes turns with the bad end.
        levels, size = Levels(self.ends_step), self.ends_step.size
        paired_noise = size.error * math.sqrt(len(self.ends_step.after))
        is_noisy = levels.gap < thresholds.NOISY_GAP * levels.noise and paired_noise < levels.noise
        self._is_anchored = self._series.way == "turns" and (is_noisy or not self._first_runs_count)
        self.ends_step = _anchored(self.ends_step, levels.bad) if self._is_anchored else self.ends_step
        self._steps = {tuple(side.key for side in ends.sides): self.ends_step}
        readings = [reading for pair in self._series.pairs for run in pair for reading in run.conditions]
        self._usual_loop_us = statistics.median(reading.loop_us for reading in readings)

    def _side(self, build: Build) -> Side:
        return replace(self._like.side, build=build)

    def _first(self, sides: Sequence[Side]) -> list[Run]:
        return self.runs.first(sides, self._tuning, self._like.shortcut)

    def fill_caches(self, builds: Sequence[Build]) -> None:
        """Side by side, where that spares the timed runs a compile each."""
        if (
            any(run.capture.compile_s for run in self.ends.first)
            and not self.ends.on_gpu
            and self._plan.mode == "timed"
        ):
            with suppress(RunFailed):
                self._first([self._side(build) for build in builds])

    def _timed(self, side: Side) -> Run:
        return self.runs.round([replace(self._like, side=side)])[0]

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
        if self._is_anchored:
            return self._cost_in_turns(side)
        takes_first = (
            self._like.needs_warm_caches and self._first_runs_count and not self.runs.has_first(side, self._tuning)
        )
        run = self._first([side])[0] if takes_first else self._timed(side)
        found, tolerance = self._cost_of(side, run), math.log(speed_tolerance(expected))
        if all(abs(math.log(reading.loop_us / self._usual_loop_us)) > tolerance for reading in run.conditions):
            anchor = self._timed(bad := self._like.side)
            if not is_disturbed(run.conditions + anchor.conditions, expected):
                return found - self._cost_of(bad, anchor) + statistics.median(self.ends_step.after)
        return found

    def _cost_in_turns(self, side: Side) -> float:
        bad, level = self.ends.sides[1], statistics.median(self.ends_step.after)
        if side.key == bad.key:
            return level
        self._first([side, bad])
        run, anchor = self.runs.round([replace(self._like, side=side), self._like])
        return level + self._cost_of(side, run) - self._cost_of(bad, anchor)

    def compare(self, before: Build, after: Build, expected: float, *, is_hunch: bool = False) -> Step:
        """Two builds are compared only once, unless a hunch was dropped before it was settled."""
        sides = self._side(before), self._side(after)
        if known := self._steps.get(keys := tuple(side.key for side in sides)):
            return known
        plan = replace(self._plan, rule=self._plan.rule.for_step(expected, is_hunch=is_hunch))
        one, other = self._first(sides)
        series = Series(sides, plan, self._tuning, expected, self._shortcuts)
        found = Comparison((one, other), (settle_quickly(self.runs, series, (one, other)),))
        if found.verdict_before_objections == "slower":
            found = self._under_two_tunings(found)
        self.runs.budget.check_stopped()
        step = step_of(found, self.key)
        if self._is_anchored:
            step = _anchored(step, statistics.fmean(self.cost(after) for _ in range(2)))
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


def _anchored(step: Step, level: float) -> Step:
    """The step with its slow side at this level, and each side as noisy as the ratios of its pairs."""
    ratios, mean = [after - before for before, after in zip(step.before, step.after, strict=True)], step.size.mean
    middle = statistics.median(ratios)
    return replace(
        step,
        before=[level - mean - (r - middle) for r in ratios],
        after=[level + r - middle for r in ratios],
        ratios=ratios,
    )


def as_second_tuning(series: Series) -> Series:
    """A series of the same two pieces of generated code, under another tuning, repeats the result."""
    return replace(series, plan=replace(series.plan, purpose="retuned"))
