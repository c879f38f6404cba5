"""Machines made of numbers, and perfbot's own decision code run against them."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice

from runner.compare import statistics
from runner.compare.series import Series
from runner.compare.statistics import Rule
from runner.formats.report import Verdict
from runner.sandboxes.machine import Conditions, is_disturbed
from runner.search.bisect import Search
from runner.search.levels import Step

Draw = tuple[float, tuple[Conditions, ...]]  # a run's noise in logs, and what the machine's readings showed
Noise = Callable[[random.Random], Iterator[Draw]]
_BLIND = (Conditions(loop_us=1),)  # simulated noise gives the disturbance check nothing to see
_SLOW_MODE = math.log(2.3)


def gaussian(sigma: float) -> Noise:
    return lambda rng: ((rng.gauss(0, sigma), _BLIND) for _ in count())


def heavy_tails(rng: random.Random) -> Iterator[Draw]:
    """Student's t with 2 degrees of freedom."""
    return ((0.03 * rng.gauss(0, 1) / math.sqrt(rng.expovariate(1)), _BLIND) for _ in count())


def two_modes(rng: random.Random) -> Iterator[Draw]:
    """Each process is at one of two speeds, 2.3 times apart, by a coin's toss."""
    return ((rng.gauss(0, 0.03) + _SLOW_MODE * (rng.random() < 0.5), _BLIND) for _ in count())


def drift(rng: random.Random) -> Iterator[Draw]:
    """3% slower with every run."""
    return ((rng.gauss(0, 0.01) + 0.03 * step, _BLIND) for step in count())


def bursts(rng: random.Random) -> Iterator[Draw]:
    """Load that comes for three runs on average, a quarter of the time, and slows by 20 to 100%."""
    load = 0.0
    while True:
        load = (0 if rng.random() < 1 / 3 else load) if load else math.log(rng.uniform(1.2, 2)) * (rng.random() < 1 / 9)
        yield rng.gauss(0, 0.03) + load, _BLIND


def recorded(runs: Sequence[Sequence[float]]) -> Noise:
    """Real runs in their order, from a random start."""
    draws = [(math.log(cost), tuple(Conditions(loop_us=loop) for loop in loops)) for cost, *loops in runs]
    return lambda rng: islice(cycle(draws), rng.randrange(len(draws)), None)


def compare(
    noise: Iterator[Draw], rng: random.Random, change: float, metrics: int = 1, rule: Rule | None = None
) -> tuple[Verdict, list[Step]]:
    """`change` is in logs. Each metric after the first has 3% of noise of its own on top of the run's."""
    rule = rule or Rule()

    def run(shift: float) -> tuple[list[float], tuple[Conditions, ...]]:
        common, conditions = next(noise)
        return [shift + common + (rng.gauss(0, 0.03) if metric else 0) for metric in range(metrics)], conditions

    series = Series(lambda: run(0), lambda: run(change), lambda one, other: is_disturbed(one[1] + other[1]), rng)

    def ratios() -> list[list[float]]:
        return [[after[0][metric] - before[0][metric] for before, after in series.pairs] for metric in range(metrics)]

    series.extend(lambda: statistics.is_settled(ratios(), metrics, rule), rule.max_pairs)
    verdicts = [statistics.judge(found, metrics, rule, final=True) for found in ratios()]
    sides = [
        ([pair[0][0][metric] for pair in series.pairs], [pair[1][0][metric] for pair in series.pairs])
        for metric in range(metrics)
    ]
    return statistics.overall(verdicts), [Step(verdict, *side) for verdict, side in zip(verdicts, sides, strict=True)]


class SimulatedHistory:
    """`levels[i]` is the true cost of point i, in logs."""

    def __init__(self, levels: Sequence[float], noise: Iterator[Draw], rng: random.Random) -> None:
        self._levels, self._noise, self._rng, self.runs = levels, noise, rng, 0

    def cost(self, point: int) -> float:
        self.runs += 1
        return self._levels[point] + next(self._noise)[0]

    def fingerprint(self, point: int) -> str:
        return ""

    def compare(self, before: int, after: int, expected: float, *, is_hunch: bool = False) -> Step:
        rule = Rule().for_step(expected, is_hunch=is_hunch)
        step = compare(self._noise, self._rng, self._levels[after] - self._levels[before], rule=rule)[1][0]
        self.runs += 2 * len(step.before)
        return replace(
            step,
            before=[cost + self._levels[before] for cost in step.before],
            after=[cost + self._levels[before] for cost in step.after],
        )

    def out_of_time(self) -> bool:
        return False

    def culprits(self) -> list[int]:
        size = len(self._levels) - 1
        if (ends := self.compare(0, size, 0)).verdict != "slower":
            return []
        return [
            stretch.bad for stretch in Search(self, [1.0] * size, lambda *_: None).run(ends, by_code=False).confirmed
        ]
