"""Where the marks of a chart go. Places are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import templates
from runner.formats.report import KernelChange, Measurement, Metric, Report, Searched
from runner.formats.units import factor

_MOST_BARS, _MOST_LABELS = 30, 6
_LABEL_WIDTH = 30  # the percent of a phone's chart that a marker's label may take
_LEAST_SPAN = 1.1  # of a value axis, so that mere noise does not fill the chart


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    kind: str
    title: str


@dataclass(frozen=True)
class Marker:
    """A vertical line."""

    x: float
    label: str
    link: str | None = None
    row: int = 0  # labels that would overlap stand below one another


@dataclass(frozen=True)
class Chart:
    dots: Sequence[Dot]
    ends: Sequence[str]  # the labels of the horizontal axis, evenly spaced
    levels: Sequence[tuple[float, str]] = ()  # the labels of the vertical one
    markers: Sequence[Marker] = ()


@dataclass(frozen=True)
class Sample:
    place: float
    value: float | None  # None is drawn on the axis
    kind: str
    title: str


def _scale(values: Iterable[float], start: float, end: float) -> Callable[[float], float]:
    low, *_, high = sorted(2 * list(values))
    return lambda value: round(start + (end - start) * ((value - low) / (high - low) if high > low else 0.5), 2)


def runs_chart(metric: Metric | Measurement) -> Chart:
    """Each run as a point, with one line of them for each side."""
    pairs = metric.pairs or ((metric.before, metric.after),) if isinstance(metric, Metric) else ()
    runs = [(side, value) for pair in pairs for side, value in zip(("before", "after"), pair, strict=True)]
    runs += [("after", value) for value in metric.values or (metric.after,)] if isinstance(metric, Measurement) else []
    values = [value for _, value in runs]
    room = max((_LEAST_SPAN - 1) * min(values) - max(values) + min(values), 0) / 2
    x = _scale(ends := (min(values) - room, max(values) + room), 3, 97)
    dots = [Dot(x(v), 25 if side == "before" else 70, side, templates.amount(v, metric.unit)) for side, v in runs]
    return Chart(dots, (templates.amount(ends[0], metric.unit), templates.amount(ends[1], metric.unit)))


def line_chart(
    samples: Sequence[Sample],
    ends: Sequence[str],
    label: Callable[[float], str],
    markers: Sequence[Marker] = (),
    least_span: float = _LEAST_SPAN,
) -> Chart:
    """The markers' `x` is in the samples' places. The vertical axis is logarithmic."""
    logs = [math.log(sample.value) for sample in samples if sample.value] or [0]
    room = max(math.log(least_span) - max(logs) + min(logs), 0) / 2
    low, high = min(logs) - room, max(logs) + room
    x, y = _scale((sample.place for sample in samples), 2, 98), _scale((low, high), 88, 14)
    return Chart(
        [Dot(x(s.place), y(math.log(s.value)) if s.value else 97, s.kind, s.title) for s in samples],
        ends,
        [(y(level), label(math.exp(level))) for level in (low, (low + high) / 2, high)],
        _apart([Marker(x(marker.x), marker.label, marker.link) for marker in markers]),
    )


def _apart(markers: Sequence[Marker]) -> list[Marker]:
    placed: list[Marker] = []
    for marker in sorted(markers, key=lambda marker: marker.x):
        taken = {other.row for other in placed if marker.x - other.x < _LABEL_WIDTH}
        placed.append(replace(marker, row=min({*range(len(taken) + 1)} - taken)))
    return placed


def search_chart(search: Searched, report: Report) -> Chart:
    samples = [
        Sample(
            tried.place,
            ratio,
            "after" if ratio else "broken" if tried.is_broken else "before",
            f"{tried.label}: {words}",
        )
        for tried in search.tried
        for ratio in tried.ratios or (None,)
        if (words := templates.say("tried", ratio=ratio, is_broken=tried.is_broken))
    ]
    guilty = {culprit.commit[:7] for culprit in report.culprits} | {report.first_slow_version}
    markers = [Marker(tried.place, tried.label) for tried in search.tried if tried.label in guilty]
    return line_chart(samples, (search.tried[0].label, search.tried[-1].label), lambda ratio: f"{ratio:.2f}×", markers)


def charted_kernels(kernels: Sequence[KernelChange]) -> list[KernelChange]:
    """Those that gained or lost most time come first, so a kernel that only one side has is never crowded out."""
    timed = (kernel for kernel in kernels if kernel.before_us or kernel.after_us)
    return sorted(timed, key=lambda kernel: (kernel.status == "same", -abs(kernel.lost_us)))[:_MOST_BARS]


def sizes_chart(report: Report) -> Chart:
    """Each side's value at each size. The sizes are evenly spaced, in the order in which they were given."""
    sizes = [(at, size.value, size.metric) for at, size in enumerate(report.sizes) if size.metric]
    unit = sizes[0][2].unit
    samples = [
        Sample(
            at,
            value * factor(metric.unit, unit),
            side,
            f"{report.sweep}={name}: {templates.amount(value, metric.unit)}",
        )
        for at, name, metric in sizes
        for side, value in (("before", metric.before), ("after", metric.after))
        if value
    ]
    opens = [
        Marker(at, f"{report.sweep}={name}") for at, name, metric in sizes if metric.verdict in ("slower", "faster")
    ]
    names = [name for _, name, _ in sizes]
    return line_chart(
        samples,
        names if len(names) <= _MOST_LABELS else names[:: len(names) - 1],
        lambda value: templates.amount(value, unit),
        opens[:1],
    )


def sparkline(values: Sequence[float]) -> str:
    """The points of a polyline in a box of 100 by 100. It has no axis, so only a doubling fills it."""
    samples = [Sample(place, value, "", "") for place, value in enumerate(values)]
    return " ".join(f"{dot.x},{dot.y}" for dot in line_chart(samples, ("", ""), str, least_span=2).dots)
