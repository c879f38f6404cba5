"""How often watching reports what is not there, and how soon it finds what is: a seeded simulation of a year.

The real watch list, change-point hints, comparison and search run on a real database. Only the machine is made up.
"""

import argparse
import math
import random
import statistics
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.simulation import SimulatedHistory, gaussian
from bot.database import Database, Row
from bot.tables import steps
from bot.watch.benchmark import Benchmark
from bot.watch.state import Tick
from bot.watch.ticks import Ticks
from bot.watch.watch_list import ListEntry, WatchList
from runner.formats.job import Job, Measure, Repro, Revision, Source
from runner.formats.report import BuildUsed, Culprit, Measurement, Method, Report
from runner.formats.settings import RunnerSettings

REPO, COMMITS_PER_TICK = "example/project", 5
_NOISE, _DAILY_NOISE, _SIZE = 0.03, 0.02, math.log(1.1)
_METHOD = Method(machine="simulated", sandbox="none", pairs=0)


def revision(commit: int) -> Revision:
    return Revision(commit=f"{commit:040x}")


def tick(commit: int) -> Tick:
    return Tick(key=f"{commit:040x}", source=Source(location="."), revision=revision(commit), position=commit)


@dataclass(frozen=True)
class Planted:
    """A slowdown of 10%, which takes this many commits to arrive."""

    start: int
    length: int

    def level(self, commit: int) -> float:
        return _SIZE * min(max((commit - self.start + 1) / self.length, 0), 1)


@dataclass
class Machine:
    """Each run has 3% of noise. The whole machine has a speed too, which changes from tick to tick."""

    planted: dict[str, Planted]
    rng: random.Random
    speed: float = 0
    runs: Counter[str] = field(default_factory=Counter)

    def run(self, name: str, job: Job) -> Report:
        assert job.ends
        good, bad = (int(end.commit or "", 16) for end in (job.ends.before, job.ends.after))
        levels = [self.planted[name].level(at) if name in self.planted else 0 for at in range(good, bad + 1)]
        if isinstance(job.question, Measure):
            self.runs["measuring"] += 4
            cost = levels[-1] + self.speed + statistics.median(self.rng.gauss(0, _NOISE) for _ in range(3))
            found = Measurement(name="latency", unit="ms", better="lower", after=math.exp(cost))
            build = BuildUsed(side="after", kind="checkout", commit=job.ends.after.commit)
            return Report(verdict="measured", measurements=(found,), builds=(build,), method=_METHOD)
        history = SimulatedHistory(levels, gaussian(_NOISE)(self.rng), self.rng)
        ends = history.compare()
        points = history.search(ends) if job.search and ends.verdict == "slower" else []
        self.runs["searching" if job.search else "testing hints"] += history.runs.count
        culprits = tuple(Culprit(commit=f"{good + point:040x}", pr=None, ratio=1.1) for point in points)
        return Report(verdict=ends.verdict, metrics=(ends.metrics[ends.lead],), culprits=culprits)


def watch(db: Database, machine: Machine, names: list[str], speeds: list[float]) -> None:
    """One tick for each of the machine's speeds."""
    WatchList(db, REPO).put([ListEntry(name, Benchmark(repro=Repro(command="true")), "nobody") for name in names], ".")
    ticks = Ticks(db)
    for number, machine.speed in enumerate(speeds):
        ticks.plan(REPO, tick(number * COMMITS_PER_TICK))
        while batch := ticks.due([REPO], len(names)):
            for due in batch:
                ticks.take(due, machine.run(due.row.name, ticks.job_for(due)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", type=int, default=100)
    parser.add_argument("--ticks", type=int, default=365)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, names = random.Random(options.seed), [f"b{n}" for n in range(options.benchmarks)]
    last = (options.ticks - 1) * COMMITS_PER_TICK
    lengths = [1 if at % 2 else rng.randrange(20, 120) * COMMITS_PER_TICK for at in range(len(names) * 6 // 10)]
    planted = {
        name: Planted(rng.randrange(50, last - length - 100), length)
        for name, length in zip(names, lengths, strict=False)
    }
    lasting = [
        math.log(1.3) * (at > options.ticks * 0.4) - math.log(1.15) * (at > options.ticks * 0.7)
        for at in range(options.ticks)
    ]
    with tempfile.TemporaryDirectory() as folder:
        db, machine = Database.open(RunnerSettings(data_dir=Path(folder))), Machine(planted, rng)
        watch(db, machine, names, [speed + rng.gauss(0, _DAILY_NOISE) for speed in lasting])
        found = db.rows(steps.select().order_by(steps.c.id))

    def is_true(step: Row) -> bool:
        plant, (good, bad) = planted.get(step.name), (int(end["commit"], 16) for end in step.span.values())
        is_culprit = ".." in step.cause or (plant and plant.start <= int(step.cause, 16) < plant.start + plant.length)
        return bool(plant and plant.level(bad) > plant.level(good) and is_culprit)

    print(f"false reports: {len({step.regression for step in found if not is_true(step)})}")
    for kind, own in (("steps", lambda p: p.length == 1), ("drifts", lambda p: p.length > 1)):
        first = {step.name: step for step in reversed(found) if is_true(step) and own(planted[step.name])}
        delays = sorted(
            math.floor((int(s.tick, 16) - planted[name].start) / COMMITS_PER_TICK) for name, s in first.items()
        )
        sizes = [math.expm1(planted[name].level(int(step.tick, 16))) for name, step in first.items()]
        twice = sum(len({s.regression for s in found if s.name == name}) > 1 for name in first)
        print(
            f"{kind}: {len(first)} of {sum(map(own, planted.values()))} found,"
            f" {sum('..' not in s.cause for s in first.values())} with a"
            f" culprit, {twice} reported twice; ticks of delay: median {statistics.median(delays)}, most {delays[-1]};"
            f" median size when found {statistics.median(sizes):.1%}"
        )
    print("runs:", ", ".join(f"{count:,} {purpose}" for purpose, count in machine.runs.items()))


if __name__ == "__main__":
    main()
