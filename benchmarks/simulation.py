"""Machines made of numbers. They stand in for the executor, under perfbot's real comparison and search."""

import math
import random
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count, cycle, islice

from runner.builds.build import Build, Recipe
from runner.compare import glance, measure
from runner.compare.comparison import Comparison
from runner.compare.plan import Asked
from runner.compare.statistics import Rule
from runner.formats.job import Revision, Variant
from runner.formats.report import Way
from runner.kernels.capture import Capture, Script, SuiteRun
from runner.metrics.values import Value
from runner.runs.budget import Budget
from runner.runs.request import RunRequest, Side
from runner.runs.run import Run
from runner.runs.runs import Runs
from runner.sandboxes.machine import Conditions
from runner.search.bisect import Bisection
from runner.search.line import Line
from runner.search.thresholds import MOST_REFUTED
from runner.search.timing import TimingSignal

Draw = tuple[float, tuple[Conditions, ...]]  # a run's noise in logs, and what the machine's readings showed
Noise = Callable[[random.Random], Iterator[Draw]]
_BLIND = (Conditions(loop_us=1),)  # simulated noise gives the disturbance check nothing to see
_SLOW_MODE = math.log(2.3)
_PARENT_BIAS, _NOISE_IN_TURNS = 0.02, 0.01  # together, somewhat more than identical processes have differed by in turns
_SCRIPTS = {
    "fresh": Script(),
    "forked": Script(start_up_s=5),
    "turns": Script(start_up_s=5, clock_reads=2, timed_s=1, timed_cpu_s=1),
}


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


class SimulatedHistory(Recipe):
    """A line of commits whose true costs, in logs, are `levels`. It is its own recipe and its own executor."""

    runs_native_changes = False

    def __init__(
        self, levels: Sequence[float], noise: Iterator[Draw], rng: random.Random, metrics: int = 1, way: Way = "fresh"
    ) -> None:
        """Each metric after the first has 3% of noise of its own. `way` is the quickest that fits the repro."""
        self._capture = Capture(script=_SCRIPTS[way])
        self._biases: dict[tuple[str, int | None], float] = defaultdict(lambda: rng.gauss(0, _PARENT_BIAS))
        self._levels, self._noise, self._rng, self._metrics = levels, noise, rng, metrics
        self._line = [Revision(commit=f"{point:040x}") for point in range(len(levels))]
        self.runs = Runs(self, rng, Budget(math.inf, threading.Event()), lambda _: None)

    def make(self, revision: Revision) -> Build:
        return Build(revision.commit or "", revision, "checkout", {}, (), ())

    def run(self, requests: Sequence[RunRequest]) -> list[Run]:
        """The two sides of a pair in turns meet the same noise."""
        shortcut = requests[0].shortcut
        if shortcut and shortcut.way == "turns" and len(requests) == 2 and requests[0].mode == "timed":
            noise, conditions = next(self._noise)
            return [self._run(request, noise + self._rng.gauss(0, _NOISE_IN_TURNS), conditions) for request in requests]
        return [self._run(request, *next(self._noise)) for request in requests]

    def _run(self, request: RunRequest, noise: float, conditions: tuple[Conditions, ...]) -> Run:
        level = self._levels[int(request.side.build.key, 16)]
        level += self._biases[request.side.key, request.parent] if request.shortcut else 0
        costs = (level + noise + (self._rng.gauss(0, 0.03) if metric else 0) for metric in range(self._metrics))
        values = [
            Value(name=f"step {n}", value=math.exp(cost), unit="ms", better="lower") for n, cost in enumerate(costs)
        ]
        way = request.shortcut.way if request.shortcut else "fresh"
        return Run(values={v.name: v for v in values}, conditions=conditions, capture=self._capture, way=way)

    def compare(self, rule: Rule | None = None, *, is_for_a_search: bool = False) -> Comparison:
        before, after = (Side(self.make(end), Variant()) for end in (self._line[0], self._line[-1]))
        return measure.compare(
            self.runs, (before, after), Asked(rule or Rule(), can_fork=True, is_for_a_search=is_for_a_search)
        )

    def culprits(self) -> list[int]:
        """In the order of a real job, which searches before it settles ends that lie far apart."""
        if (ends := self.compare(is_for_a_search=True)).is_a_glance:
            found, ends = self.search(ends, most_refuted=1), glance.settled(self.runs, ends) or self.compare()
            if found and ends.verdict == "slower":
                return found
        return self.search(ends) if ends.verdict == "slower" else []

    def search(self, ends: Comparison, most_refuted: int = MOST_REFUTED) -> list[int]:
        timing = TimingSignal(self.runs, ends, ends.lead)
        search = Bisection(Line(self._line, self, timing), [1.0] * (len(self._line) - 1), most_refuted=most_refuted)
        search.by_timing(timing.ends_step)
        return [stretch.bad for stretch in search.confirmed]


class SimulatedSuite(SimulatedHistory):
    """Two commits of a suite. Each benchmark has noise of its own, on top of that of its run."""

    def __init__(self, changes: Sequence[float], noise: Noise, rng: random.Random) -> None:
        super().__init__([0, 0], noise(rng), rng)
        self._changes, self.cases_run = {f"test_{at}": change for at, change in enumerate(changes)}, 0

    def _run(self, request: RunRequest, noise: float, conditions: tuple[Conditions, ...]) -> Run:
        is_after, names = int(request.side.build.key, 16), request.side.cases or self._changes
        times = {name: math.exp(is_after * self._changes[name] + noise / 2 + next(self._noise)[0]) for name in names}
        self.cases_run += len(times)
        values = {name: Value(name=name, value=time, unit="s", better="lower") for name, time in times.items()}
        return Run(values=values, conditions=conditions, capture=Capture(suite=SuiteRun(times_s=times)))


class RecordedPairs(SimulatedHistory):
    """Two commits whose every pair of runs is drawn from those that a real job printed, before and after."""

    def __init__(self, pairs: Sequence[Sequence[float]], rng: random.Random) -> None:
        super().__init__([0, 0], iter(()), rng)
        self._pairs = pairs

    def run(self, requests: Sequence[RunRequest]) -> list[Run]:
        pair = self._rng.choice(self._pairs)
        return [self._run(request, math.log(pair[int(request.side.build.key, 16)]), _BLIND) for request in requests]
