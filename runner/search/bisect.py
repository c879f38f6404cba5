"""The search over a line of points, from a good one at 0 to a bad one at the end. It decides; `Trials` runs things."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from runner.search.levels import Levels, Step

_SURE = 0.9  # posterior at which a confirmation is worth its runs
_SURE_LOG_ODDS = math.log(100)
_DRIFT_SPLITS = 3  # a slowdown that is still spread out after three halvings has no one culprit
_MOST_REFUTED = 4
_LEAST_REMAINDER = math.log(1.04)
Why = Literal["broken", "budget", "noise", "drift"]


class Broken(Exception):
    def __init__(self, point: int) -> None:
        self.point = point


class Trials(Protocol):
    """Each raises Broken for a point that does not run."""

    def cost(self, point: int) -> float: ...
    def fingerprint(self, point: int) -> str: ...
    def compare(self, before: int, after: int, expected: float, *, is_hunch: bool = False) -> Step: ...
    def out_of_time(self) -> bool: ...


@dataclass(frozen=True)
class Stretch:
    good: int
    bad: int
    step: Step
    splits: int = 0


@dataclass
class Outcome:
    confirmed: list[Stretch] = field(default_factory=list)  # neighbours
    open: list[tuple[int, int, Why]] = field(default_factory=list)

    @property
    def left_open(self) -> list[tuple[int, int, Why]]:
        """A drift is one range, and so is what the budget left: a part of either would mislead."""
        ranges = [found for found in self.open if found[2] not in ("budget", "drift")]
        for why in ("budget", "drift"):
            if ends := [end for good, bad, other in self.open if other == why for end in (good, bad)]:
                ranges.append((min(ends), max(ends), why))
        return ranges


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

    def next_point(self) -> int:
        points, cumulative = self._cumulative()
        return int(points[1 + np.argmin(np.abs(cumulative[1:-1] - 0.5))])

    def credible(self) -> tuple[int, int]:
        """The stretch that holds the step at 99%."""
        points, cumulative = self._cumulative()
        return int(points[cumulative <= 0.005][-1]), int(points[cumulative >= 0.995][0])


class Search:
    def __init__(self, trials: Trials, weights: Sequence[float], narrowed: Callable[[int, int], None]) -> None:
        """`weights[i]` is how likely, from hints alone, the step between points i and i + 1 is."""
        self._trials, self._weights, self._narrowed = trials, weights, narrowed
        self._broken: set[int] = set()
        self._costs: dict[int, list[float]] = defaultdict(list)
        self._outcome = Outcome()
        self._waiting: list[Stretch] = []

    def run(self, ends: Step, *, by_code: bool) -> Outcome:
        whole = Stretch(0, len(self._weights), ends)
        if not (by_code and whole.bad > 1 and self._by_code(whole)):
            self._waiting.append(whole)
        self._work_off()
        return self._outcome

    def look_within(self, parts: Iterable[tuple[int, int]], expected: float) -> None:
        """Search those of the parts that are slower. What it finds is added to the outcome that `run` gave."""
        self._waiting += filter(None, (self._stretch(*part, expected, is_hunch=True) for part in parts))
        self._work_off()

    def _work_off(self) -> None:
        while self._waiting:
            self._waiting.sort(key=lambda stretch: stretch.step.size.mean)
            stretch = self._waiting.pop()
            if stretch.splits >= _DRIFT_SPLITS:
                self._outcome.open.append((stretch.good, stretch.bad, "drift"))
            elif stretch.bad - stretch.good == 1:
                self._outcome.confirmed.append(stretch)
            else:
                self._by_timing(stretch)

    def _belief(self, stretch: Stretch) -> Belief:
        return Belief(stretch.good, self._weights[stretch.good : stretch.bad], self._broken)

    def _measure(self, point: int) -> float:
        self._costs[point].append(cost := self._trials.cost(point))
        return cost

    def _by_code(self, whole: Stretch) -> bool:
        """One untimed run a step. Code also changes harmlessly, so each new fingerprint is timed once to place it."""
        levels, belief = Levels(whole.step), self._belief(whole)
        is_bad = {self._trials.fingerprint(whole.good): False, self._trials.fingerprint(whole.bad): True}
        while (best := belief.likeliest())[2] < 0.9999:
            self._narrowed(*belief.credible())
            if self._trials.out_of_time():
                self._outcome.open.append((*belief.credible(), "budget"))
                return True
            point = belief.next_point()
            try:
                if (fingerprint := self._trials.fingerprint(point)) not in is_bad:
                    if (verdict := looks_bad(levels, lambda: self._measure(point))) is None:  # noqa: B023
                        return False
                    is_bad[fingerprint] = verdict
                belief.observe(point, 40 if is_bad[fingerprint] else -40)
            except Broken as broken:
                self._broken.add(broken.point)
        step = self._confirm(whole, *best[:2])
        if step and step.verdict == "inconclusive" and self._trials.out_of_time():
            self._outcome.open.append((*best[:2], "budget"))
            return True
        return step is not None and step.verdict == "slower"

    def _by_timing(self, stretch: Stretch) -> None:
        levels, belief, refuted = Levels(stretch.step), self._belief(stretch), 0
        for point in range(stretch.good + 1, stretch.bad):
            belief.observe(point, sum(map(levels.log_odds, self._costs.get(point, ()))))
        for _ in range(30 + 10 * math.ceil(math.log2(stretch.bad - stretch.good))):
            self._narrowed(*belief.credible())
            if self._trials.out_of_time():
                self._outcome.open.append((*belief.credible(), "budget"))
                return
            before, after, probability = belief.likeliest()
            if probability < _SURE:
                if self._probe(stretch, belief.next_point(), levels, belief):
                    return
            elif step := self._confirm(stretch, before, after):
                if step.verdict == "slower":
                    return
                if step.verdict == "inconclusive" and step.size.interval[1] > levels.gap / 2:
                    break  # it may well be this one, and the machine is too noisy to say
                if (refuted := refuted + 1) == _MOST_REFUTED:
                    belief = self._belief(stretch)
                    break
                belief.refute(before, after)
                for point, costs in ((before, step.before), (after, step.after)):
                    belief.observe(point, sum(map(levels.log_odds, costs)) / 2)
                if levels.is_between([*step.before, *step.after]) and self._split(
                    stretch, after if after < stretch.bad else before
                ):
                    return
        self._outcome.open.append((*belief.credible(), "budget" if self._trials.out_of_time() else "noise"))

    def _probe(self, stretch: Stretch, point: int, levels: Levels, belief: Belief) -> bool:
        """Time one point. True if it turned out to divide the slowdown in two."""
        try:
            belief.observe(point, levels.log_odds(self._measure(point)))
            while len(self._costs[point]) < 3 and levels.is_between(self._costs[point]):
                belief.observe(point, levels.log_odds(self._measure(point)))
        except Broken as broken:
            self._broken.add(broken.point)
            return False
        return (
            len(self._costs[point]) % 3 == 0 and levels.is_between(self._costs[point]) and self._split(stretch, point)
        )

    def _split(self, stretch: Stretch, point: int) -> bool:
        halves = [
            self._stretch(*ends, stretch.step.size.mean / 2) for ends in ((stretch.good, point), (point, stretch.bad))
        ]
        slower = [half for half in halves if half]
        splits = stretch.splits + (len(slower) == 2)
        self._waiting += [Stretch(half.good, half.bad, half.step, splits) for half in slower]
        return bool(slower)

    def _stretch(self, good: int, bad: int, expected: float, *, is_hunch: bool = False) -> Stretch | None:
        if good == bad:
            return None
        try:
            step = None if self._trials.out_of_time() else self._trials.compare(good, bad, expected, is_hunch=is_hunch)
        except Broken:
            return None
        if not step or (step.verdict == "inconclusive" and self._trials.out_of_time()):
            self._outcome.open.append((good, bad, "budget"))
        return Stretch(good, bad, step) if step and step.verdict == "slower" else None

    def _confirm(self, stretch: Stretch, before: int, after: int) -> Step | None:
        """Against its parent, on fresh runs. Then look on both sides for whatever it leaves unexplained."""
        whole = stretch.step.size
        self._narrowed(before, after)
        try:
            is_whole = (before, after) == (stretch.good, stretch.bad)
            step = stretch.step if is_whole else self._trials.compare(before, after, whole.mean)
        except Broken as broken:
            self._broken.add(broken.point)
            return None
        if step.verdict == "slower":
            if after - before == 1:
                self._outcome.confirmed.append(Stretch(before, after, step))
            else:
                self._outcome.open.append((before, after, "broken"))
            remainder = whole.mean - step.size.mean
            if remainder > max(_LEAST_REMAINDER, 2 * math.hypot(whole.error, step.size.error)):
                for ends in ((stretch.good, before), (after, stretch.bad)):
                    if remainder > _LEAST_REMAINDER and (rest := self._stretch(*ends, remainder, is_hunch=True)):
                        self._waiting.append(Stretch(rest.good, rest.bad, rest.step, stretch.splits))
                        remainder -= rest.step.size.mean
        return step


def looks_bad(levels: Levels, measure: Callable[[], float], most: int = 5) -> bool | None:
    """Run until the odds are clear. None if the runs are like neither end."""
    costs: list[float] = []
    while len(costs) < most:
        costs.append(measure())
        log_odds = sum(map(levels.log_odds, costs))
        if not levels.is_between(costs) and abs(log_odds) > _SURE_LOG_ODDS:
            return log_odds > 0
    return None if levels.is_between(costs) else log_odds > 0
