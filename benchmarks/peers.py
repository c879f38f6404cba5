"""The rules by which other tools decide, as their documentation gives them, on the same simulated runs as ours."""

import math
import random
import statistics
from collections.abc import Callable, Iterator

from scipy.stats import mannwhitneyu, wilcoxon

from benchmarks.simulation import Draw

Pairs = list[tuple[float, float]]


def shuffled_pairs(noise: Iterator[Draw], rng: random.Random, change: float, count: int, metrics: int) -> list[Pairs]:
    """One list of pairs for each metric."""
    runs = [(next(noise)[0], next(noise)[0])[:: rng.choice((1, -1))] for _ in range(count)]
    own = [lambda: 0.0, *[lambda: rng.gauss(0, 0.03)] * (metrics - 1)]
    return [[(before + extra(), after + change + extra()) for before, after in runs] for extra in own]


def torch_bisect(pairs: Pairs) -> bool:
    """One run a side, and a threshold of 10%."""
    return pairs[0][1] - pairs[0][0] > math.log(1.1)


def asv(pairs: Pairs) -> bool:
    """Ten samples a side: medians 1.1 times apart, and Mann-Whitney at 0.002."""
    before, after = zip(*pairs[:10], strict=True)
    return (
        statistics.median(after) - statistics.median(before) > math.log(1.1)
        and mannwhitneyu(before, after).pvalue < 0.002
    )


def pinpoint(pairs: Pairs) -> bool:
    """Thirty shuffled pairs, and Wilcoxon's test on the logs at 0.05."""
    ratios = [after - before for before, after in pairs[:30]]
    return statistics.median(ratios) > 0 and wilcoxon(ratios, method="approx").pvalue < 0.05


RULES: dict[str, tuple[Callable[[Pairs], bool], int]] = {
    "torch-bisect": (torch_bisect, 1),
    "asv": (asv, 10),
    "Pinpoint": (pinpoint, 30),
}


def bisect_by_rule(size: int, is_slower: Callable[[int], bool]) -> int:
    """Plain bisection, comparing each commit with the good end."""
    good, bad = 0, size
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if is_slower(middle) else (middle, bad)
    return bad


def bisect_by_nearer_end(size: int, cost: Callable[[int], float]) -> int:
    """`git bisect run` with a script that calls a commit bad when its cost is above the midpoint of the ends'."""
    threshold = (cost(0) + cost(size)) / 2
    return bisect_by_rule(size, lambda point: cost(point) > threshold)


def asv_find(size: int, cost: Callable[[int], float]) -> int:
    """Go on in the half with the larger rise, with no test of significance."""
    good, bad = 0, size
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if cost(middle) - cost(good) >= cost(bad) - cost(middle) else (middle, bad)
    return bad
