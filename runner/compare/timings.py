"""List the timings that one run printed. A number is one if it has a unit of time, or if it is what a clock read."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from runner.account.names import RegionText, settings_apart, source_of
from runner.account.regions import Reads, Tie, tie
from runner.formats.units import dimension, in_us, plain
from runner.metrics import roles
from runner.metrics.labels import BETWEEN_PARTS, Timing, own_words
from runner.metrics.readings import FEW_REPEATS
from runner.metrics.values import BUILT_IN, Value
from runner.runs.run import Run

_MOST_TIED = 80
_ASIDE = re.compile(r"(?i)warm[ -]?up|set[ -]?up|time to load|loading|\binit\w* time")
_SAYS_NOTHING = re.compile(
    r"(?:(?:time|timing|elapsed|took|taken|total|it|in|is|run|runtime|execution|duration|cost|used|value|seconds?|secs?"
    r"|number \d+|timeit \d+|[mun]?s) ?)*"
)
_TOOK = re.compile(r"(?i)^(?:time (?:taken |elapsed )?(?:for|of|by|with|using)) | (?:took|takes|per)$")
_PROFILER_TOTAL = re.compile(r"Self \w+ time total")
_STATISTICS = {
    "total", "mean", "avg", "average", "median", "min", "max", "minimum", "maximum", "best", "worst", "per", "iter",
    "iteration", "call", "loop", "run", "runs", "step", "each", "elapsed", "overall", "sum", "p50", "p90", "p95", "p99",
    "ms", "us", "ns", "sec", "seconds", "std",
}  # fmt: skip
_UNLIKE = 2  # times apart, for a few values under the only label to be different things


@dataclass(frozen=True)
class _Number:
    key: str
    value: Value
    tie: Tie | None
    is_printed: bool = True  # as a metric of that name

    @property
    def sites(self) -> tuple[int, int] | None:
        return (self.tie.region.start, self.tie.region.end) if self.tie else None


def _tied(key: str, runs: Sequence[Run], printed: int) -> Tie | None:
    seen = [(run.reads, value) for run in runs if run.reads.sites and (value := (run.values | run.numbers).get(key))]
    found = tie(seen, printed) if seen else None
    return found if found and (found.is_by_a_count or seen[0][1].sure) else None


def _untied(runs: Sequence[Run]) -> tuple[list[_Number], list[_Number]]:
    """The metrics that may be timings, and the loose numbers. One with no unit that never varies is none."""
    run, first = runs[-1], runs[0]
    values = {k: v for k, v in run.values.items() if k not in BUILT_IN and not (v.mean_of or roles.is_memory(v))}
    metrics = [
        _Number(key, value, None) for key, value in values.items() if value.unit not in ("x", "%") and value.value
    ]
    loose = [_Number(key, value, None, False) for key, value in run.numbers.items() if value.value]
    return metrics, [one for one in loose if one.value.unit or first is run or first.numbers.get(one.key) != one.value]


def _by_sites(own: Sequence[_Number]) -> list[_Number]:
    """One for each region. A few of a loop's numbers fit by chance the whole turn, or what lies between two timings."""
    counts = Counter(one.sites for one in own if one.sites)
    kept: list[tuple[int, int]] = []
    for (start, end), _ in counts.most_common():
        if not any(start == one or end == other or (end, start) == (one, other) for one, other in kept):
            kept.append((start, end))
    return list({one.sites: one for one in own if one.sites in kept}.values())


def _behind(number: _Number, own: Sequence[_Number], *, is_alone: bool) -> list[_Number]:
    """The timings that a metric stands for. `own` are the loose numbers that it is made of."""
    amounts, by_sites = number.value.repeats or (number.value.value,), _by_sites(own)
    is_a_time = number.value.sure and roles.rank(number.value) <= 1
    may_be_cases = is_alone or (is_a_time and not (number.tie or by_sites))  # else they are turns of one loop
    are_unlike = may_be_cases and 1 < len(own) <= 4 and max(amounts) > _UNLIKE * min(amounts)
    if by_sites[1:] or are_unlike:
        parts = by_sites if by_sites[1:] else own
        return [replace(one, value=one.value.model_copy(update={"name": number.value.name})) for one in parts]
    return [number] if number.tie or is_a_time or (number.value.sure and by_sites) else []


def _is_among(loose: Value, metric: Value) -> bool:
    """A script may scale each time to a unit of its own."""
    if loose.unit and not loose.is_comparable_with(metric):
        return False
    amount = loose.to(metric.unit) if loose.unit else loose.value
    return any(math.isclose(amount, one) for one in metric.repeats or (metric.value,))


def _numbers(runs: Sequence[Run]) -> Iterator[_Number]:
    """The metrics, and the numbers that no metric tells of. One label may stand for several regions."""
    metrics, loose = _untied(runs)
    count = len(metrics) + len(runs[-1].numbers)

    def with_ties(numbers: Sequence[_Number]) -> list[_Number]:
        return [replace(one, tie=_tied(one.key, runs, count)) for one in numbers[:_MOST_TIED]] + [*numbers[_MOST_TIED:]]

    for number in with_ties(metrics):
        own = [one for one in loose if _is_among(one.value, number.value)]
        loose = [one for one in loose if one not in own] if len(number.value.repeats) < FEW_REPEATS else []
        yield from _behind(number, with_ties(own) if own[1:] else [], is_alone=len(metrics) == 1)
    yield from (one for one in with_ties(loose) if one.tie)


def _is_a_repeat(number: _Number, earlier: _Number) -> bool:
    """Whether it only tells the same time in another way, as a mean does beside its total."""
    differing = {word for own in own_words(number.value.name, earlier.value.name) for word in own if not word.isdigit()}
    if number.tie and earlier.tie and number.tie.region == earlier.tie.region:
        return differing <= _STATISTICS or not number.is_printed
    return (
        bool(differing)
        and differing <= _STATISTICS
        and not (number.tie and earlier.tie and number.sites != earlier.sites)
    )


def _holds_another(number: _Number, others: Sequence[_Number], reads: Reads) -> bool:
    spans = {one.key: found[0] for one in others if one.tie and (found := one.tie.spans(reads))}
    own = spans.get(number.key)
    return any(own and own.start <= s.start and s.end <= own.end and own[:2] != s[:2] for s in spans.values())


def _sources(numbers: Sequence[_Number], reads: Reads, files: Mapping[str, str]) -> dict[str, list[RegionText]]:
    """The text of each region at every call at which the regions part ways, the outermost first."""
    lines = {
        n.key: [reads.lines[site] for site in n.sites] for n in numbers if n.sites and max(n.sites) < len(reads.lines)
    }
    deepest = max((len(start) for start, _ in lines.values()), default=0)
    depths = [at for at in range(deepest) if len({start[at : at + 1] for start, _ in lines.values()}) > 1] or [0]
    return {key: [source_of(start, end, at, files) for at in depths] for key, (start, end) in lines.items()}


def _telling_apart(traits: Sequence[Sequence[str]], count: int) -> list[tuple[str, ...]]:
    """Each trait has a text for every timing. The first that tells all apart serves alone, and else several do."""
    for trait in traits:
        if len(set(trait)) == count:
            return [(text,) for text in trait]
    names: list[tuple[str, ...]] = [()] * count
    for trait in traits:
        longer = [(*name, text) for name, text in zip(names, trait, strict=True)]
        names = longer if len(set(longer)) > len(set(names)) else names
    return names


def _own_parts(numbers: Sequence[_Number], sources: Mapping[str, Sequence[RegionText]]) -> list[tuple[str, ...]]:
    """For timings that were printed alike: their regions' comments, statements or settings, and last a count."""
    depths = max(len(sources.get(number.key, ())) for number in numbers) or 1
    texts = [sources.get(number.key) or [RegionText()] * depths for number in numbers]
    traits = [
        trait
        for own in zip(*texts, strict=True)
        for trait in ([one.comment for one in own], [one.statement for one in own], settings_apart(own))
    ]
    parts = _telling_apart([trait for trait in traits if all(trait)], len(numbers))
    return [(*own, f"#{parts[: at + 1].count(own)}") if parts.count(own) > 1 else own for at, own in enumerate(parts)]


def _names(numbers: Sequence[_Number], sources: Mapping[str, Sequence[RegionText]]) -> dict[str, str]:
    """What was printed with each, and as much of its source as it takes to tell it from those printed alike."""
    alike: dict[str, list[_Number]] = defaultdict(list)
    for one in numbers:
        alike["" if _SAYS_NOTHING.fullmatch(plain(one.value.name)) else _TOOK.sub("", one.value.name)].append(one)
    names = {}
    for printed, group in alike.items():
        for one, own in zip(group, _own_parts(group, sources) if group[1:] or not printed else [()], strict=True):
            if not own or re.fullmatch(r"#\d+", own[0]):
                is_unique = [number.value.name for number in group].count(one.value.name) == 1
                names[one.key] = " ".join([printed or one.value.name or "timing", *(() if is_unique else own)])
            else:
                names[one.key] = BETWEEN_PARTS.join([printed, *own] if printed and len(alike) > 1 else own)
    return names


def timings_of(runs: Sequence[Run], files: Mapping[str, str]) -> list[Timing]:
    """`runs` are of one side, with their clock reads. The last one has warm caches. `files` are the repro's."""
    every, reads = list(_numbers(runs)), runs[-1].reads
    kept: list[_Number] = []
    for number in sorted(every, key=lambda one: roles.rank(one.value)):
        kept += [] if any(_is_a_repeat(number, earlier) for earlier in kept[-_MOST_TIED:]) else [number]
    kept.sort(key=every.index)
    sources = _sources(kept, reads, files)
    names = _names(kept, sources)
    return [_timing(one, names[one.key], sources.get(one.key, ()), kept, reads) for one in kept]


def _is_the_hosts_total(number: _Number, every: Sequence[_Number]) -> bool:
    """torch's profiler gives it beside the GPU's, and it holds the profiler's own work."""
    totals = (one.value.name for one in every if _PROFILER_TOTAL.fullmatch(one.value.name))
    return number.value.name == "Self CPU time total" and len(set(totals)) > 1


def _timing(number: _Number, name: str, source: Sequence[RegionText], every: Sequence[_Number], reads: Reads) -> Timing:
    value = number.value
    is_rate = number.tie.is_rate if number.tie and not value.sure else value.better == "higher"
    amount = in_us(value.value, value.unit) or value.value * dimension(value.unit)[1]
    return Timing(
        name=name,
        cost=1 / amount if is_rate else amount,
        key=number.key,
        kind=f"{dimension(value.unit)[0]}{'/s' * is_rate}",
        better="higher" if is_rate else "lower",
        source=" ".join(f"{one.comment} {one.statement}" for one in source),
        is_aside=bool(_ASIDE.search(name))
        or _holds_another(number, every[:_MOST_TIED], reads)
        or _is_the_hosts_total(number, every[:_MOST_TIED]),
        is_printed=number.is_printed and name == value.name,
    )
