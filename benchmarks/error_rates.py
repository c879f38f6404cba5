"""How often perfbot errs, beside its peers' rules: on simulated noise, and on recordings of real machines."""

import argparse
import functools
import json
import math
import random
import statistics
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from benchmarks import peers, simulation
from benchmarks.simulation import Noise, SimulatedHistory, SimulatedSuite, gaussian
from runner.formats.report import Verdict, Way

TEN_PERCENT = math.log(1.1)
HARD_NOISE = {
    "heavy tails": simulation.heavy_tails,
    "two modes": simulation.two_modes,
    "drift": simulation.drift,
    "bursts": simulation.bursts,
}


def ours(
    noise: Noise, change: float, jobs: int, metrics: int = 1, way: Way = "fresh"
) -> tuple[dict[Verdict, float], float]:
    """The share of each verdict, and the mean number of pairs."""
    histories = (
        SimulatedHistory([0, change], noise(random.Random(seed)), random.Random(-seed - 1), metrics, way)
        for seed in range(jobs)
    )
    results = [(found.verdict, len(found.series[0].pairs)) for found in (history.compare() for history in histories)]
    verdicts: tuple[Verdict, ...] = ("slower", "faster", "no_change", "inconclusive")
    shares = {verdict: sum(found == verdict for found, _ in results) / jobs for verdict in verdicts}
    return shares, statistics.fmean(pairs for _, pairs in results)


def theirs(noise: Noise, change: float, jobs: int, metrics: int = 1) -> list[float]:
    """The share of jobs that each peer calls slower. The seeds are ours, so the runs' noise is too."""
    samples = [
        peers.shuffled_pairs(noise(random.Random(seed)), random.Random(-seed - 1), change, 30, metrics)
        for seed in range(jobs)
    ]
    return [sum(any(map(rule, sample)) for sample in samples) / jobs for rule, _ in peers.RULES.values()]


def our_searches(
    jobs: int, size: int = 256, way: Way = "fresh", step: float = TEN_PERCENT, noise: Noise | None = None
) -> tuple[float, float, float]:
    """The shares that name the right commit alone and that name a wrong one, and the mean number of runs."""
    right = wrong = runs = 0
    for seed in range(jobs):
        guilty = random.Random(seed).randint(1, size)
        history = SimulatedHistory(
            [step * (point >= guilty) for point in range(size + 1)],
            (noise or gaussian(0.03))(random.Random(seed)),
            random.Random(-seed - 1),
            way=way,
        )
        named = history.culprits()
        right, wrong, runs = right + (named == [guilty]), wrong + bool(set(named) - {guilty}), runs + history.runs.count
    return right / jobs, wrong / jobs, runs / jobs


def _peer_search(seed: int, name: str, size: int) -> bool:
    rng = random.Random(seed)
    guilty, noise = rng.randint(1, size), gaussian(0.03)(random.Random(seed))
    if name == "asv":
        cost = functools.cache(
            lambda point: TEN_PERCENT * (point >= guilty) + statistics.median(next(noise)[0] for _ in range(10))
        )
        return peers.asv_find(size, cost) == guilty
    rule, pairs = peers.RULES[name]
    return guilty == peers.bisect_by_rule(
        size, lambda at: rule(peers.shuffled_pairs(noise, rng, TEN_PERCENT * (at >= guilty), pairs, 1)[0])
    )


def _row(jobs: int, case: str, verdict: Verdict, noise: Noise, change: float, metrics: int = 1) -> list[str]:
    shares, pairs = ours(noise, change, jobs, metrics)
    alarms = theirs(noise, change, jobs // (20 if metrics > 1 else 4), metrics)
    others = alarms if verdict == "slower" else [1 - alarm for alarm in alarms]
    return [case, f"{shares[verdict]:.1%}", f"{pairs:.1f}", *(f"{share:.1%}" for share in others)]


def simulated_rows(jobs: int) -> Iterator[list[str]]:
    row = functools.partial(_row, jobs)
    for name, noise in {"3% noise": gaussian(0.03), **HARD_NOISE}.items():
        yield row(f"identical sides `slower`: {name}", "slower", noise, 0)
        yield row("the same, 50 metrics", "slower", noise, 0, 50)
    yield row("10% slowdown found: 3% noise", "slower", gaussian(0.03), TEN_PERCENT)
    yield row("identical sides `no_change`: 3% noise", "no_change", gaussian(0.03), 0)
    for name, noise in {**{f"{sigma:.0%} noise": gaussian(sigma) for sigma in (0.03, 0.05, 0.1)}, **HARD_NOISE}.items():
        yield row(f"10% slowdown `no_change`: {name}", "no_change", noise, TEN_PERCENT)
    right, wrong, runs = our_searches(jobs // 4)
    rights = [statistics.fmean(_peer_search(seed, name, 256) for seed in range(jobs // 20)) for name in peers.RULES]
    yield ["the right commit of 256", f"{right:.1%}", f"{runs:.0f} runs", *(f"{share:.1%}" for share in rights)]
    yield ["a wrong commit of 256", f"{wrong:.1%}", "", *(f"{1 - share:.1%}" for share in rights)]


def shortcut_rows(jobs: int) -> Iterator[list[str]]:
    """Each row of noise gives its worst kind."""
    noises = [gaussian(0.03), gaussian(0.1), *HARD_NOISE.values()]
    for way in ("forked", "turns"):
        for case, verdict, change in (("identical sides", "slower", 0), ("10% slowdown", "no_change", TEN_PERCENT)):
            worst = max(ours(noise, change, jobs, way=way)[0][verdict] for noise in noises)
            yield [f"{way}: {case} `{verdict}`, in the worst noise", f"{worst:.1%}"]
        shares, pairs = ours(gaussian(0.03), TEN_PERCENT, jobs, way=way)
        yield [f"{way}: 10% slowdown found: 3% noise", f"{shares['slower']:.1%}", f"{pairs:.1f}"]
        right, wrong, runs = our_searches(jobs // 4, way=way)
        yield [f"{way}: the right commit of 256", f"{right:.1%}", f"{runs:.0f} runs"]
        yield [f"{way}: a wrong commit of 256", f"{wrong:.1%}"]


def our_suites(noise: Noise, jobs: int, change: float = 0, size: int = 500) -> tuple[float, float, float]:
    """The shares with a false alarm and that find the first benchmark's change, and the mean cost in whole runs."""
    alarms = found = cases = 0
    for seed in range(jobs):
        suite = SimulatedSuite([change, *[0] * (size - 1)], noise, random.Random(seed))
        slower = {key for key, metric in suite.compare().series[0].metrics.items() if metric.verdict == "slower"}
        alarms += bool(slower - ({"test_0"} if change else set()))
        found, cases = found + ("test_0" in slower), cases + suite.cases_run
    return alarms / jobs, found / jobs, cases / jobs / size


def suite_rows(jobs: int) -> Iterator[list[str]]:
    for name, noise in {
        "3% noise": gaussian(0.03),
        "heavy tails": simulation.heavy_tails,
        "bursts": simulation.bursts,
    }.items():
        alarms, _, runs = our_suites(noise, jobs // 4)
        yield [f"500 unchanged benchmarks, a false alarm: {name}", f"{alarms:.1%}", f"{runs:.1f} whole runs"]
        yield [f"one of 500 that is 2× slower is found: {name}", f"{our_suites(noise, jobs // 20, math.log(2))[1]:.1%}"]


def large_gap_rows(jobs: int) -> Iterator[list[str]]:
    """A search starts on two pairs where they show a large gap, which noise can also do."""
    for name, noise in {"3% noise": gaussian(0.03), **HARD_NOISE}.items():
        right, wrong, runs = our_searches(jobs // 4, 100, "forked", math.log(3), noise)
        yield [
            f"3× among 100 commits, the right and a wrong one: {name}",
            f"{right:.1%}, {wrong:.1%}",
            f"{runs:.0f} runs",
        ]
        right, wrong, _ = our_searches(jobs // 4, 100, "forked", 0, noise)
        yield [f"no slowdown among 100 commits, and one is named: {name}", f"{right + wrong:.1%}"]


def recorded_rows(jobs: int) -> Iterator[list[str]]:
    row = functools.partial(_row, jobs)
    for path in sorted(Path(__file__).with_name("recordings").glob("*.json")):
        noise = simulation.recorded(json.loads(path.read_text())["runs"])
        yield row(f"`{path.stem}`: identical sides `slower`", "slower", noise, 0)
        yield row(f"`{path.stem}`: 10% slowdown `no_change`", "no_change", noise, TEN_PERCENT)
        for factor in (1.1, 2):
            yield row(f"`{path.stem}`: {factor - 1:.0%} slowdown found", "slower", noise, math.log(factor))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    tables = {
        "plain": simulated_rows,
        "shortcuts": shortcut_rows,
        "gaps": large_gap_rows,
        "suites": suite_rows,
        "recorded": recorded_rows,
    }
    parser.add_argument("--rows", nargs="+", choices=tables, default=tables)
    args = parser.parse_args()
    print("| case | perfbot | pairs | " + " | ".join(peers.RULES) + " |\n|---|" + "--:|" * 5)
    for cells in chain.from_iterable(tables[name](args.jobs) for name in args.rows):
        print("| " + " | ".join(cells) + " |", flush=True)
