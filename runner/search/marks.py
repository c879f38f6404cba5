"""Marks: facts about a build that repeat exactly, so that one untimed run tells them, whatever the machine's noise."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Protocol

from runner.builds.build import Build
from runner.compare.comparison import Comparison
from runner.kernels.capture import Capture, Function
from runner.kernels.fingerprint import fingerprint
from runner.runs.request import RunRequest
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs
from runner.search import thresholds


class ExactSignal(Protocol):
    """Something about a build that repeats exactly, so that one run tells it."""

    def request(self, build: Build) -> RunRequest: ...
    def mark(self, build: Build) -> Hashable: ...


class CodeSignal:
    def __init__(self, runs: Runs, ends: Comparison, like: RunRequest) -> None:
        """`like` is a timed run of the bad end."""
        self._runs, self._ends, self.like = runs, ends, like
        self._graphs = max(len(run.capture.modules) for run in ends.first)
        self._known = {side.build.key: self.of(run) for side, run in zip(ends.sides, ends.first, strict=True)}

    def of(self, run: Run) -> str:
        return fingerprint(run.capture, self._graphs)

    def request(self, build: Build, scope: str = "") -> RunRequest:
        return replace(
            self.like, side=replace(self.like.side, build=build), mode="code", scope=scope, graphs=self._graphs
        )

    def differs_in(self, comparison: Comparison) -> bool:
        return self.of(comparison.first[0]) != self.of(comparison.first[1])

    def is_like_the_ends(self, other: Comparison) -> bool:
        """Whether two other builds differ in their code just as the ends do."""
        return self.differs_in(other) and [*map(self.of, other.first)] == [*map(self.of, self._ends.first)]

    def lasts_to_the_end(self, step: Comparison) -> bool:
        """Whether a step changed the code into what the slow end still generates."""
        return self.differs_in(step) and self.of(step.first[1]) == self.of(self._ends.first[1])

    def functions_if_usable(self) -> tuple[Function, ...] | None:
        """What the compiler executes, if the ends' code differs and repeats. Some passes choose by benchmark."""
        before, after = map(self.of, self._ends.first)
        try:
            again = self._runs.once(self.request(self._ends.sides[1].build, "compile")) if before != after else None
        except RunFailed:
            return None
        return again.capture.functions if again and self.of(again) == after else None

    def mark(self, build: Build) -> str:
        if build.key not in self._known:
            self._known[build.key] = self.of(self._runs.once(self.request(build)))
        return self._known[build.key]

    def marks(self, builds: Sequence[Build]) -> list[str | None]:
        """None for a build that does not run."""
        return [self.of(run) if run else None for run in self._runs.screen(list(map(self.request, builds)))]


def counts_of(capture: Capture) -> dict[str, float]:
    """For each call of a graph, or of the script's busiest function, since a loop may run for a fixed time."""
    own = [function.calls for function in capture.functions if function.file == capture.main_file]
    rounds = capture.profiled_calls or max(own, default=1)
    totals = {
        "Python calls": sum(function.calls for function in capture.functions),
        "operators": capture.operators.calls,
        "bytes allocated": capture.operators.bytes,
    }
    return {name: total / rounds for name, total in totals.items() if total}


class CountSignal:
    """The count that best separates the ends: Python calls, operators, or bytes allocated."""

    def __init__(self, runs: Runs, ends: Comparison, like: RunRequest) -> None:
        self._runs, self._ends, self._like = runs, ends, replace(like, mode="counted")
        self._name, self._levels = "", (0.0, 0.0)

    def request(self, build: Build) -> RunRequest:
        return replace(self._like, side=replace(self._like.side, build=build))

    def functions_if_usable(self) -> tuple[Function, ...] | None:
        """What the repro executes, if some count differs between the ends and repeats."""
        requests = [self.request(side.build) for side in self._ends.sides]
        try:
            self._runs.prefetch(requests)
            good, bad = (counts_of(self._runs.once(request).capture) for request in requests)
            gaps = {name: abs(math.log(bad[name] / good[name])) for name in good.keys() & bad.keys()}
            if max(gaps.values(), default=0) < thresholds.LEAST_COUNT_GAP:
                return None
            (again,) = self._runs.round(requests[1:])
        except RunFailed:
            return None
        repeat = counts_of(again.capture)
        errors = {name: abs(math.log(repeat.get(name, 1e-9) / bad[name])) + thresholds.COUNT_JITTER for name in gaps}
        self._name = max(sorted(gaps), key=lambda name: gaps[name] / errors[name])
        self._levels = good[self._name], bad[self._name]
        return again.capture.functions if gaps[self._name] > thresholds.CLEAR_GAP * errors[self._name] else None

    def mark(self, build: Build) -> int:
        """0 for the good end's count and 2 for the bad end's. Counts in between, or beyond, get marks of their own."""
        count, (good, bad) = counts_of(self._runs.once(self.request(build)).capture).get(self._name, 0), self._levels
        return round(2 * (count - good) / (bad - good))
