"""The charts of a watched benchmark: one for each variant, machine and metric, with its steps marked."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

import templates
from bot.database import Row
from bot.replies.charts import Chart, Marker, Sample, line_chart
from bot.watch.state import Point

_MOST_CHARTS = 20


def history_charts(points: Sequence[Point], steps: Sequence[Row]) -> list[tuple[str, Chart]]:
    """Each with its title. Those that were measured last come first."""
    series: dict[tuple[str, str, str, str | None], list[Point]] = defaultdict(list)
    for point in points:
        series[point.variant, point.machine, point.metric, point.unit].append(point)
    places = {tick: place for place, tick in enumerate(dict.fromkeys(point.tick for point in points))}
    marked = {name for step in steps for name in step.slower}
    newest = sorted(series.values(), key=lambda own: (-own[-1].number, own[-1].metric not in marked))[:_MOST_CHARTS]
    return [(templates.say("history_title", point=own[-1]), _chart(own, steps, places)) for own in newest]


def _chart(points: Sequence[Point], steps: Sequence[Row], places: dict[str, int]) -> Chart:
    amount = functools.partial(templates.amount, unit=points[0].unit)
    samples = [Sample(places[p.tick], p.value, "after", f"{_label(p)}: {amount(p.value)}") for p in points]
    markers = [
        Marker(places[step.tick], templates.change(step.slower[points[0].metric]), f"../regressions/{step.regression}")
        for step in steps
        if step.variant == points[0].variant
        and points[0].metric in step.slower
        and samples[0].place <= places.get(step.tick, -1) <= samples[-1].place
    ]
    return line_chart(
        samples, [_label(points[at]) for at in sorted({0, len(points) // 2, len(points) - 1})], amount, markers
    )


def _label(point: Point) -> str:
    return f"{datetime.fromtimestamp(point.time, UTC):%Y-%m-%d}, {point.version or (point.commit or '')[:7]}"
