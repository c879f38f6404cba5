"""The search over a line of points, from a good one at 0 to a bad one at the end. It decides; `Trials` runs things."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from runner.search import thresholds
from runner.search.belief import Belief
from runner.search.levels import Levels, Step, looks_bad

Why = Literal["broken", "stopped", "noise", "drift"]
OpenStretch = tuple[int, int, Why]
Marks = Callable[[int], Hashable]  # something exact about a point, such as its generated code. It may raise Broken


class Broken(Exception):
    """A point does not run."""

    def __init__(self, point: int) -> None:
        self.point = point


class Trials(Protocol):
    """`cost` and `compare` may raise Broken, and all may raise Stopped."""

    @property
    def width(self) -> int: ...
    def prepare(self, next_point: int, later: Sequence[int]) -> None: ...
    def cost(self, point: int) -> float: ...
    def compare(self, before: int, after: int, expected: float, *, is_hunch: bool = False) -> Step: ...


@dataclass(frozen=True)
class Stretch:
    good: int
    bad: int
    step: Step
    splits: int = 0


def _larger_half(whole: Stretch, point: int, costs: Sequence[float]) -> Stretch:
    """On one side of a point that lies between the levels of the ends. Its step is only what unpaired runs suggest."""
    count = min(len(costs), len(whole.step.before))
    good, middle, bad = whole.step.before[-count:], costs[-count:], whole.step.after[-count:]
    halves = (
        Stretch(whole.good, point, Step("slower", good, middle)),
        Stretch(point, whole.bad, Step("slower", middle, bad)),
    )
    return max(halves, key=lambda half: half.step.size.mean)


class Bisection:
    """Whenever it is stopped, `confirmed` and `left_open` together cover all that it knows to be slower."""

    def __init__(
        self,
        trials: Trials,
        weights: Sequence[float],
        on_narrowed: Callable[[int, int], None] = lambda *_: None,
        on_confirmed: Callable[[Stretch], None] = lambda _: None,
        most_refuted: int = thresholds.MOST_REFUTED,
    ) -> None:
        """`weights[i]` is how likely, from hints alone, the step between points i and i + 1 is."""
        self._trials, self._weights, self._on_narrowed, self._on_confirmed = trials, weights, on_narrowed, on_confirmed
        self._most_refuted, self._broken = most_refuted, set[int]()
        self._costs: dict[int, list[float]] = defaultdict(list)
        self._waiting: list[Stretch] = []
        self._in_hand: list[tuple[int, int]] = []
        self._given_up: list[OpenStretch] = []
        self.confirmed: list[Stretch] = []  # neighbours
        self.unsettled: list[Stretch] = []  # hunches that were neither borne out nor ruled out

    @property
    def left_open(self) -> list[OpenStretch]:
        """A drift is one range, and so is what a stopped search left: a part of either would mislead."""
        unfinished = [*self._in_hand, *((stretch.good, stretch.bad) for stretch in self._waiting)]
        drifting = [(good, bad) for good, bad, why in self._given_up if why == "drift"]
        joined: dict[Why, list[tuple[int, int]]] = {"stopped": unfinished, "drift": drifting}
        ranges = [found for found in self._given_up if found[2] != "drift"]
        ranges += [(min(parts)[0], max(bad for _, bad in parts), why) for why, parts in joined.items() if parts]
        return list(dict.fromkeys(ranges))

    def by_marks(self, ends: Step, mark_of: Marks, prefetch: Callable[[Sequence[int]], None] = lambda _: None) -> bool:
        """Several untimed runs a step, side by side. A mark also changes harmlessly, so each new one is timed.

        False if the marks did not lead to a slowdown.
        """
        whole, levels = Stretch(0, len(self._weights), ends), Levels(ends)
        belief = self._belief(whole)
        self._narrow(whole.good, whole.bad)
        try:
            is_bad = {mark_of(whole.good): False, mark_of(whole.bad): True}
        except Broken:
            return False
        while len(is_bad) > 1 and belief.likeliest()[2] < thresholds.SURE_BY_MARKS:
            self._narrow(*belief.credible())
            prefetch(points := belief.next_points(max(self._trials.width, 2)))
            for point in points:
                try:
                    if (mark := mark_of(point)) not in is_bad:
                        if (verdict := looks_bad(levels, functools.partial(self._measure, point))) is None:
                            return False
                        is_bad[mark] = verdict
                    belief.observe(point, thresholds.MARK_LOG_ODDS * (1 if is_bad[mark] else -1))
                except Broken as broken:
                    self._broken.add(broken.point)
                    break
                if is_bad[mark]:  # a later point would tell nothing, unless the slowdown was won back
                    break
        step = self._confirm(whole, *belief.likeliest()[:2]) if len(is_bad) > 1 else None
        self._work_off()
        return step is not None and step.verdict == "slower"

    def by_timing(self, ends: Step) -> None:
        self._waiting.append(Stretch(0, len(self._weights), ends))
        self._work_off()

    def look_within(self, parts: Iterable[tuple[int, int]], expected: float) -> None:
        """Search those of the parts that are slower."""
        self._in_hand = [(good, bad) for good, bad in parts if good < bad]
        self._waiting += filter(None, (self._stretch(*part, expected, is_hunch=True) for part in self._in_hand))
        self._work_off()

    def _work_off(self) -> None:
        while self._waiting:
            self._waiting.sort(key=lambda stretch: stretch.step.size.mean)
            stretch = self._waiting.pop()
            if any(stretch.good < found.bad <= stretch.bad for found in self.confirmed):
                continue
            if stretch.splits >= thresholds.DRIFT_SPLITS:
                self._given_up.append((stretch.good, stretch.bad, "drift"))
            elif left := self._search(stretch):
                self._given_up.append(left)
        self._in_hand = []

    def _belief(self, stretch: Stretch) -> Belief:
        return Belief(stretch.good, self._weights[stretch.good : stretch.bad], self._broken)

    def _narrow(self, good: int, bad: int) -> None:
        if self._in_hand != [(good, bad)]:
            self._on_narrowed(good, bad)
        self._in_hand = [(good, bad)]

    def _measure(self, point: int) -> float:
        self._costs[point].append(cost := self._trials.cost(point))
        return cost

    def _search(self, stretch: Stretch, half: Stretch | None = None) -> OpenStretch | None:
        """Returns what it has to leave open. In a `half` of the stretch, it gives up at the first innocent commit."""
        within, most_refuted = half or stretch, 1 if half else self._most_refuted
        levels, belief, refuted = Levels(within.step), self._belief(within), 0
        for point in range(within.good + 1, within.bad):
            belief.observe(point, sum(map(levels.log_odds, self._costs.get(point, ()))))
        for _ in range(30 + 10 * math.ceil(math.log2(stretch.bad - stretch.good))):
            self._narrow(*belief.credible())
            before, after, probability = belief.likeliest()
            if probability < thresholds.SURE:
                point, depth = belief.next_points()[0], (self._trials.width + 1).bit_length() - 1
                self._trials.prepare(point, belief.next_points(2**depth - 1))
                may_guess = levels.is_clear and not (half or stretch.splits or self.confirmed)
                if self._is_between(point, levels, belief) and self._divide(stretch, point, may_guess=may_guess):
                    return None
            elif step := self._confirm(stretch, before, after):
                if step.verdict == "slower":
                    return None
                if step.verdict == "inconclusive" and step.size.interval[1] > levels.gap / 2:
                    break  # it may well be this one, and the machine is too noisy to say
                if (refuted := refuted + 1) == most_refuted or (before, after) == (stretch.good, stretch.bad):
                    belief = self._belief(stretch)
                    break
                belief.refute(before, after)
                for point, costs in ((before, step.before), (after, step.after)):
                    belief.observe(point, sum(map(levels.log_odds, costs)) / 2)
                inner = after if after < stretch.bad else before
                if levels.is_between([*step.before, *step.after]) and self._split(stretch, inner):
                    return None
            elif {stretch.good, stretch.bad} & self._broken:
                break
        return (*belief.credible(), "broken" if {stretch.good, stretch.bad} & self._broken else "noise")

    def _is_between(self, point: int, levels: Levels, belief: Belief) -> bool:
        """Time one point. True if it is like neither end."""
        try:
            belief.observe(point, levels.log_odds(self._measure(point)))
            while len(self._costs[point]) < 3 and levels.is_between(self._costs[point]):
                belief.observe(point, levels.log_odds(self._measure(point)))
        except Broken as broken:
            self._broken.add(broken.point)
            return False
        return len(self._costs[point]) % 3 == 0 and levels.is_between(self._costs[point])

    def _divide(self, stretch: Stretch, point: int, *, may_guess: bool) -> bool:
        """The first culprit is wanted soon. Its confirmation is proof enough, and then looks for the rest."""
        if may_guess and not self._search(stretch, _larger_half(stretch, point, self._costs[point])):
            return True
        return self._split(stretch, point)

    def _split(self, stretch: Stretch, point: int) -> bool:
        self._narrow(stretch.good, stretch.bad)
        halves = [
            self._stretch(*ends, stretch.step.size.mean / 2) for ends in ((stretch.good, point), (point, stretch.bad))
        ]
        slower = [half for half in halves if half]
        splits = stretch.splits + (len(slower) == 2)
        self._waiting += [Stretch(half.good, half.bad, half.step, splits) for half in slower]
        return bool(slower)

    def _stretch(self, good: int, bad: int, expected: float, *, is_hunch: bool = False) -> Stretch | None:
        try:
            step = self._trials.compare(good, bad, expected, is_hunch=is_hunch) if good < bad else None
        except Broken:
            return None
        if is_hunch and step and step.verdict == "inconclusive" and step.size.mean > expected / 2:
            self.unsettled.append(Stretch(good, bad, step))
        return Stretch(good, bad, step) if step and step.verdict == "slower" else None

    def _confirm(self, stretch: Stretch, before: int, after: int) -> Step | None:
        """Against its parent, on fresh runs. Then look on both sides for whatever it leaves unexplained."""
        whole = stretch.step.size
        self._narrow(before, after)
        try:
            step = self._trials.compare(before, after, whole.mean)
        except Broken as broken:
            self._broken.add(broken.point)
            return None
        if step.verdict != "slower":
            return step
        if after - before == 1:
            self.confirmed.append(Stretch(before, after, step))
            self._on_confirmed(self.confirmed[-1])
        else:
            self._given_up.append((before, after, "broken"))
        remainder = whole.mean - step.size.mean
        least = max(thresholds.LEAST_REMAINDER, thresholds.GOOD_SHARE * whole.mean)
        is_worth_it = remainder > max(least, 2 * math.hypot(whole.error, step.size.error))
        parts = ((stretch.good, before), (after, stretch.bad)) if is_worth_it else ()
        self._in_hand = [(good, bad) for good, bad in parts if good < bad]
        for part in self._in_hand:
            if remainder > least and (rest := self._stretch(*part, remainder, is_hunch=True)):
                self._waiting.append(Stretch(rest.good, rest.bad, rest.step, stretch.splits))
                remainder -= rest.step.size.mean
        return step
