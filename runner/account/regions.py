"""Find the region that a printed number times, among the clock reads of a run.

A number is tied to a region by its value alone. The order in which a script prints says nothing.
"""

import functools
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pydantic import Field

from runner.formats.stored import Frozen
from runner.formats.units import dimension
from runner.metrics.values import Value, typical

_MOST_READS = 20_000  # that the probe logs
_MOST_SITES, _MOST_PARTS, _MOST_WARM_UPS = 400, 64, 8
_NEARBY_SITES = 6  # a timing has few other reads inside it, unless it starts at the very first
_CLOCK_ERROR_S, _LEAST_ERROR = 2e-6, 0.001  # between a logged time and the one that the script got
# How far a number may lie from a statistic below, since a script may drop its warm-up or take another quantile.
_NEARLY, _NEARLY_IF_CUT = 0.03, 0.15
_BRIEF = 0.05  # the doubt in a span that is no longer than the clock's error, and so fits any number
_UNLIKE = 3  # times, between the quartiles of some spans
_WHOLE = 0.005
_TELLING = 8  # times its rounding; a number that moved this much between runs shows which region moved with it


class Reads(Frozen):
    """The clock reads of one process, in their order."""

    sites: tuple[int, ...] = ()  # of each read. Sites are numbered in the order of their first reads
    times_s: tuple[float, ...] = ()
    lines: tuple[tuple[tuple[str, int], ...], ...] = ()  # by site: the script's own, from the outermost call inwards
    rounds: dict[int, int] = Field(default_factory=dict)  # by read: how often a timer's own loop then calls the code
    elapsed: tuple[tuple[int, int, float], ...] = ()  # two reads that were CUDA events, and the GPU's time between
    counts: tuple[int, ...] = ()  # the whole numbers in the script
    has_lost_sites: bool = False  # some were first read after the log was full

    @functools.cached_property
    def regions(self) -> dict["Region", list["ClockSpan"]]:
        return _regions_of(self)


class ClockSpan(NamedTuple):
    """From one read to a later one."""

    start: int
    end: int
    seconds: float
    rounds: int  # of a timer's own loop

    @property
    def each_s(self) -> float:
        return self.seconds / self.rounds


def _middle_half(spans: Sequence[ClockSpan]) -> Sequence[ClockSpan]:
    return sorted(spans, key=lambda span: span.each_s)[len(spans) // 4 : len(spans) - len(spans) // 4]


def _quarter(sign: int) -> Callable[[Sequence[ClockSpan]], Sequence[ClockSpan]]:
    return lambda spans: sorted(spans, key=lambda span: sign * span.each_s)[: len(spans) // 4 + 1]


# What a script makes of several timings, and the spans that such a number speaks for. The likeliest comes first.
_STATISTICS: dict[str, tuple[Callable[[list[float]], float], Callable[[Sequence[ClockSpan]], Sequence[ClockSpan]]]] = {
    "mean": (statistics.fmean, list),
    "median": (statistics.median, _middle_half),
    "least": (min, _quarter(1)),
    "total": (math.fsum, list),
    "typical": (lambda times: typical(times, "lower"), _middle_half),
    "later mean": (lambda times: statistics.fmean(times[(len(times) + 3) // 5 :]), lambda s: s[(len(s) + 3) // 5 :]),
    "most": (max, _quarter(-1)),
}


@dataclass(frozen=True)
class Region:
    """Some of the spans between two sites. It means the same in every run of a side, however many spans there are."""

    start: int
    end: int
    of_events: bool = False
    burst: int | None = None  # one unbroken row of them
    part: int = 0
    parts: int = 1  # of equal length, as a loop over cases makes them
    skipped: int = 0  # at the start, as a warm-up


@dataclass(frozen=True)
class Tie:
    region: Region
    statistic: str = "mean"
    is_rate: bool = False
    unit_s: float = 1  # what 1 of the number stands for: in seconds, or in items a second
    is_by_a_count: bool = True  # of the script's. Otherwise the number only moved with the region

    def spans(self, reads: Reads) -> Sequence[ClockSpan]:
        return _STATISTICS[self.statistic][1](reads.regions.get(self.region, ()))

    def seconds(self, number: float) -> float:
        """For a rate, this is the time of one item."""
        return 1 / (number * self.unit_s) if self.is_rate else number * self.unit_s

    def rounds(self, reads: Reads, number: float) -> float:
        """How many times the number's own time fits into its spans, by the arithmetic that the script did."""
        whole = _STATISTICS[self.statistic][0]([span.each_s for span in reads.regions[self.region]])
        share = 1 / len(self.spans(reads)) if self.statistic == "total" else 1
        return whole / self.seconds(number) * share * sum(span.rounds for span in self.spans(reads))

    def divisor(self, reads: Reads, number: float) -> float:
        """The rounds for each round of a timer, or for each span. It is whole unless the number was scaled."""
        found = self.rounds(reads, number) / sum(span.rounds for span in self.spans(reads))
        return round(found) if abs(round(found) - found) < _WHOLE * found else found


@dataclass(frozen=True)
class Window:
    """Tells a run which of its spans to trace, while it cannot yet know how many there will be.

    A row of spans ends where the script reads a clock at another site between two of them.
    """

    start: int  # sites
    end: int
    ends_once: bool  # a span holds one read of its second site
    row: int  # of the first span
    skip: int  # the spans before it in that row
    last_row: int
    take: int


def window_of(tie: Tie, reads: Reads) -> Window:
    """It leaves out a first span that the printed number does not rest on, since that may be a warm-up."""
    region, spans = tie.region, reads.regions[tie.region]
    spans = spans[tie.statistic not in ("mean", "total") and len(spans) > 2 and spans[0].rounds == 1 :]
    ends_once = all(reads.sites[span.start + 1 : span.end + 1].count(region.end) == 1 for span in spans)
    places, row, in_row, is_in_a_span, row_has_ended = {}, -1, 0, False, True
    for at, site in enumerate(reads.sites):
        if site == region.end and is_in_a_span:
            is_in_a_span = not ends_once
        elif site != region.start and not is_in_a_span:
            row_has_ended = True
        if site == region.start:
            row, in_row = (row + 1, 0) if row_has_ended else (row, in_row + 1)
            places[at], is_in_a_span, row_has_ended = (row, in_row), True, False
    (row, skip), (last_row, last) = places[spans[0].start], places[spans[-1].start]
    fills_its_rows = (last_row, last + 1) not in places.values()  # whose lengths may then differ from run to run
    return Window(
        region.start, region.end, ends_once, row, skip, last_row, _MOST_READS if fills_its_rows else len(spans)
    )


def _host_spans(reads: Reads) -> Iterator[tuple[Region, list[ClockSpan]]]:
    """A span ends at the last read of its second site before its first site is read again."""
    by_site: dict[int, list[int]] = defaultdict(list)
    events = {at for start, end, _ in reads.elapsed for at in (start, end)}
    for at, site in enumerate(reads.sites[: len(reads.times_s)]):
        if site < _MOST_SITES and at not in events:
            by_site[site].append(at)
    for first, second in itertools.product(by_site, repeat=2):
        if first == 0 or -1 <= second - first <= _NEARBY_SITES:
            merged = sorted([*((at, True) for at in by_site[first]), *((at, False) for at in by_site[second])])
            ends, start = dict[int, int](), None
            for at, is_start in merged:
                if is_start:
                    start = at
                elif start is not None:
                    ends[start] = at
            times = reads.times_s
            yield (
                Region(first, second),
                [ClockSpan(a, b, times[b] - times[a], reads.rounds.get(a, 1)) for a, b in ends.items()],
            )


def _event_spans(reads: Reads) -> Iterator[tuple[Region, list[ClockSpan]]]:
    found: dict[Region, list[ClockSpan]] = defaultdict(list)
    for start, end, seconds in sorted(set(reads.elapsed)):
        if 0 <= start < end < min(len(reads.sites), len(reads.times_s)):
            region = Region(reads.sites[start], reads.sites[end], of_events=True)
            found[region].append(ClockSpan(start, end, seconds, reads.rounds.get(start, 1)))
    yield from found.items()


def _bursts(spans: list[ClockSpan]) -> list[list[ClockSpan]]:
    """A row breaks where more reads than usual lie between two spans, as when a timer is called anew."""
    usual = min((b.start - a.start for a, b in itertools.pairwise(spans)), default=0)
    breaks = [at + 1 for at, (a, b) in enumerate(itertools.pairwise(spans)) if b.start - a.start > usual]
    return [spans[low:high] for low, high in itertools.pairwise([0, *breaks, len(spans)])]


def _regions_of(reads: Reads) -> dict[Region, list[ClockSpan]]:
    found: dict[Region, list[ClockSpan]] = {}
    for whole, every in (*_event_spans(reads), *_host_spans(reads)):
        if not (spans := [span for span in every if span.seconds > 0 and span.rounds > 0]):
            continue
        sites = whole.start, whole.end, whole.of_events
        for parts in (n for n in range(1, min(len(spans), _MOST_PARTS) + 1) if len(spans) % n == 0):
            size = len(spans) // parts
            found |= {Region(*sites, None, part, parts): spans[part * size :][:size] for part in range(parts)}
        warm_ups = sorted(count for count in {1, *reads.counts} if 0 < count <= len(spans) / 2)[:_MOST_WARM_UPS]
        found |= {Region(*sites, skipped=count): spans[count:] for count in warm_ups}
        if 1 < len(bursts := _bursts(spans)) <= 4 * _MOST_PARTS:
            found |= {Region(*sites, number): burst for number, burst in enumerate(bursts)}
    return found


def _readings(value: Value) -> list[tuple[bool, float]]:
    """Whether the number is a rate, and the size of its unit. One without a unit may be any of these."""
    kind, size = dimension(value.unit)
    if kind == "value":
        times = [(False, scale) for scale in (1, 1e-3, 1e-6, 1e-9)] if value.better == "lower" or not value.sure else []
        return times + ([(True, 1)] if value.better == "higher" or not value.sure else [])
    return [] if kind in ("memory", "speedup", "%") else [(False, size)] if kind == "time" else [(True, 1)]


def _doubt(rounds: Sequence[float], errors: Sequence[float], known: set[int], nearly: float) -> float | None:
    """`rounds` is what each run must have divided by, in logs. Some count of the script's has to fit them all."""
    middle = statistics.fmean(rounds)
    count = min(known, key=lambda count: abs(math.log(count) - middle))
    offs = [abs(one - math.log(count)) for one in rounds]
    excess = max(off - error for off, error in zip(offs, errors, strict=True))
    return None if excess > nearly else max(excess + _LEAST_ERROR, 0) + max(offs) / 20 + 1e-4 * (count > 1)


def _is_in_all(region: Region, runs: Sequence[dict[Region, list[ClockSpan]]]) -> bool:
    """A loop over cases has as many spans in every run. Where their number varies, a part of them fits by chance."""
    counts = {len(own.get(region, ())) for own in runs}
    return 0 not in counts and (region.parts == 1 or len(counts) == 1)


def _holds_several_cases(spans: Sequence[ClockSpan]) -> bool:
    """Their median may well be the least of one case."""
    times = sorted(span.each_s for span in spans)
    return len(times) > 3 and times[-1 - len(times) // 4] > _UNLIKE * times[len(times) // 4]


def _no_whole_lap(ranked: Sequence[Tie], regions: dict[Region, list[ClockSpan]]) -> Tie:
    """In a tight loop, a lap from one timing's end to the next fits as well as a timing, but starts after the work."""

    def usual_s(one: Tie) -> float:
        return statistics.median(span.seconds for span in regions[one.region])

    best = ranked[0]
    inner = (one for one in ranked if best.region.start == best.region.end == one.region.end != one.region.start)
    return next((one for one in inner if math.isclose(usual_s(one), usual_s(best), rel_tol=_NEARLY)), best)


def tie(runs: Sequence[tuple[Reads, Value]], printed: float = math.inf) -> Tie | None:
    """The region whose time gives the number in each of these runs. They may be of two sides that time alike.

    The number has to be that time divided by a count in the script. Failing that, it has to move with it.
    `printed` is how many numbers a run prints. One span of several is likelier the least of them than a case of
    its own, unless there is a number for each.
    """
    regions, values = [reads.regions for reads, _ in runs], [value for _, value in runs]
    if not all(value.value > 0 for value in values):
        return None
    numbers = [value.to(values[0].unit) for value in values]
    rounding = [value.step / value.value / 2 + _LEAST_ERROR for value in values]
    nearly = _NEARLY_IF_CUT if any(len(reads.sites) >= _MOST_READS for reads, _ in runs) else _NEARLY
    common = [region for region in regions[0] if _is_in_all(region, regions)]
    is_telling = math.log(max(numbers) / min(numbers)) > _TELLING * max(rounding) or (len(common) == 1 and runs[1:])
    if is_cut := any(reads.has_lost_sites for reads, _ in runs):  # the number may be of code that the log lacks
        nearly, is_telling = 0, False
    counts = {1, *(count for reads, _ in runs for count in reads.counts if count > 0)}
    found: list[tuple[float, Tie]] = []
    for region, (order, (name, (statistic, _))) in itertools.product(common, enumerate(_STATISTICS.items())):
        spans = [own[region] for own in regions]
        if order and all(len(own) == 1 for own in spans):
            continue
        times = [statistic([span.each_s for span in own]) for own in spans]
        errors = [error + _CLOCK_ERROR_S / own[0].seconds for error, own in zip(rounding, spans, strict=True)]
        if is_cut and max(errors) > _NEARLY:
            continue
        rarity = 1e-4 * (
            order + (region.parts > 1) / 2 + (region.burst is not None) + bool(region.skipped)
        ) + 1e-5 * abs(region.end - region.start)
        rarity += 1e-3 * (region.parts > printed) + _BRIEF * min(max(errors), 1)
        rarity += 1e-3 * _holds_several_cases(spans[-1])
        for is_rate, unit_s in _readings(values[0]):
            tried = Tie(region, name, is_rate, unit_s)
            # A timer's total is its loop's length times its time for each round.
            for by in {(1,) * len(spans), tuple(own[0].rounds for own in spans)}:
                rounds = [math.log(t * n / tried.seconds(v)) for t, n, v in zip(times, by, numbers, strict=True)]
                spread = max(rounds) - min(rounds)
                if (doubt := _doubt(rounds, errors, counts, nearly * bool(values[0].unit))) is not None:
                    found.append((doubt + rarity, tried))
                elif is_telling and spread <= 2 * max(errors) + nearly * (len(common) == 1):
                    doubt = _NEARLY / 3 + spread + rarity + 1e-6 * abs(rounds[0])
                    found += [(doubt, replace(tried, is_by_a_count=False))] if is_rate or min(rounds) > 0 else []
    ranked = [tried for _, tried in sorted(found, key=lambda pair: pair[0])]
    return _no_whole_lap(ranked, regions[-1]) if ranked else None
