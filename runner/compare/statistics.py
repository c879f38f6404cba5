"""Verdicts on paired log ratios of cost, where a positive one is a slowdown. docs/accuracy.md has their error rates."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from scipy.special import stdtrit

from runner.formats.report import Verdict

# One-sided, at each look. A series is looked at after every pair, and this keeps the sum over 20 looks below 1%.
_ALPHA_PER_LOOK = 0.0005
_TRIM, _TRIM_FROM = 0.2, 8
_TRIM_PENALTY = 2.0  # for choosing it after seeing the data, and for its far tail, which is heavier than Student's
_PROMISING = 0.05
_HOPELESS = 0.025


@dataclass(frozen=True)
class Rule:
    worthwhile: float = 0.02
    band: float = 0.05
    max_pairs: int = 20
    comparisons: int = 1  # of other benchmarks too, any of which could raise the same alarm
    step: float | None = None  # the slowdown, in logs, that a search looks for
    is_hunch: bool = False  # that step may well not be there, so the series ends once it is unlikely

    def for_step(self, expected: float, *, is_hunch: bool = False) -> "Rule":
        """In a search, a step far smaller than the one looked for (in logs) is dismissed early."""
        return replace(self, band=max(self.band, math.expm1(expected * 0.6)), step=expected, is_hunch=is_hunch)


@functools.cache
def _quantile(freedom: int, tail: float) -> float:
    return float(stdtrit(freedom, 1 - tail))


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float
    freedom: int

    def margin(self, tail: float) -> float:
        return _quantile(self.freedom, tail) * self.error

    @property
    def interval(self) -> tuple[float, float]:
        """At 99%."""
        return self.mean - self.margin(0.005), self.mean + self.margin(0.005)


def _trimmed(ordered: Sequence[float], cut: int) -> Estimate:
    """Tukey and McLaughlin's trimmed t; with nothing cut, Student's."""
    count, kept = len(ordered), ordered[cut : len(ordered) - cut]
    winsorised = [kept[0]] * cut + list(kept) + [kept[-1]] * cut
    centre = sum(winsorised) / count
    squares = sum((value - centre) ** 2 for value in winsorised)
    return Estimate(sum(kept) / len(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1)


def estimate(ratios: Sequence[float]) -> Estimate:
    """The mean, or the trimmed mean where a few wild pairs would otherwise hide everything. Needs two pairs."""
    ordered = sorted(ratios)
    plain = _trimmed(ordered, 0)
    if len(ordered) < _TRIM_FROM:
        return plain
    trimmed = _trimmed(ordered, int(len(ordered) * _TRIM))
    return min(
        plain, replace(trimmed, error=trimmed.error * _TRIM_PENALTY), key=lambda found: found.margin(_ALPHA_PER_LOOK)
    )


def least_pairs(family: int) -> int:
    """On a machine with two speeds, n pairs all fall the wrong way once in 4^n, and then look like a sharp result."""
    return 4 + math.ceil(math.log(family, 4) - 1e-9)


def judge(ratios: Sequence[float], family: int, rule: Rule, *, final: bool, rounding: float = 0) -> Verdict:
    """`family` is the number of metrics that could raise an alarm. Until `final`, a likely change is given time.

    `rounding` is how far the ratios may be off, in logs, because too few digits were printed.
    """
    family *= rule.comparisons
    if len(ratios) < min(least_pairs(family), rule.max_pairs):
        return "inconclusive"
    found = estimate(ratios)
    if abs(found.mean) >= math.log1p(rule.worthwhile) and found.mean:
        looks = max(1, rule.max_pairs / Rule.max_pairs)
        if abs(found.mean) > found.margin(_ALPHA_PER_LOOK / family / looks) + rounding:
            return "slower" if found.mean > 0 else "faster"
        if not final and abs(found.mean) > found.margin(_PROMISING):
            return "inconclusive"
    low, high = found.interval[0] - rounding, found.interval[1] + rounding
    return "no_change" if low >= math.log1p(-min(rule.band, 0.99)) and high <= math.log1p(rule.band) else "inconclusive"


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    if "slower" in found:
        return "slower"
    return "faster" if "faster" in found else "no_change" if found == {"no_change"} else "inconclusive"


def _is_refuted(found: Estimate, hunch: float) -> bool:
    """A smaller slowdown that looks real is worth its pairs too."""
    return found.mean + found.margin(_HOPELESS) < hunch and found.mean < found.margin(_PROMISING)


def is_settled(series: Sequence[Sequence[float]], family: int, rule: Rule, roundings: Sequence[float]) -> bool:
    """Whether more pairs are of no use. There is one series of ratios, and one rounding, for each deciding metric."""
    hunch = rule.step if rule.is_hunch else None
    if hunch and len(series[0]) >= least_pairs(family) and _is_refuted(estimate(series[0]), hunch):
        return True
    most = math.log1p(rule.band) / 2  # no number of pairs makes up for coarser rounding
    verdicts = [
        judge(ratios, family, rule, final=False, rounding=min(rounding, most))
        for ratios, rounding in zip(series, roundings, strict=True)
    ]
    if overall(verdicts) != "faster":
        return overall(verdicts) != "inconclusive"
    return all(estimate(ratios).interval[1] <= math.log1p(rule.band) for ratios in series)


def pairs_needed(ratios: Sequence[float], rule: Rule) -> int:
    """Roughly how many pairs would settle a series with this much noise."""
    found = estimate(ratios)
    room = max(abs(found.mean) / 3.5, (math.log1p(rule.band) - abs(found.mean)) / 3, 1e-6)
    return math.ceil(len(ratios) * (found.error / room) ** 2)


def differ(one: Sequence[float], other: Sequence[float], level: float) -> bool:
    """Welch's test, one-sided, with the freedom of the smaller sample."""
    if min(len(one), len(other)) < 2:
        return False
    first, second = estimate(one), estimate(other)
    gap = Estimate(first.mean - second.mean, math.hypot(first.error, second.error), min(first.freedom, second.freedom))
    return abs(gap.mean) > gap.margin(level)
