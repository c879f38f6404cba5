"""The one view of a report. The comment, the terminal and the page all render it, so they cannot disagree.

Its sentences are plain text, in which only code spans are markup. Each renderer escapes them in its own way.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import templates
from bot.replies.headline import headline_of
from bot.replies.paragraphs import MOST_CULPRITS, Paragraph, sections_of
from bot.replies.place import Place, links_of
from bot.replies.rerun import asking_for, rerun_of
from runner.formats.report import BuildUsed, Measurement, Metric, Report
from templates import say

_MOST_READINGS = 6
_OWN_METRICS = ("device time per call", "compiler time", "peak memory")


@dataclass(frozen=True)
class MetricRow:
    metric: Metric | Measurement
    name: str
    before: str
    after: str
    change: str  # empty where it was not judged
    detail: str

    @property
    def is_own(self) -> bool:
        """Whether perfbot measures it, as against the repro."""
        return self.metric.name in _OWN_METRICS


@dataclass(frozen=True)
class View:
    report: Report
    headline: str
    subtitle: str
    columns: tuple[str, ...]
    rows: list[MetricRow]
    unmoved: list[MetricRow]  # of a suite
    sections: dict[str, list[Paragraph]]
    patches: list[tuple[str, str]]  # a title and a diff
    method_title: str
    method: list[str]
    rerun: str
    readings: list[tuple[str, str]]  # a title, and the comment or the command that runs it
    links: dict[str, str]

    @property
    def paragraphs(self) -> list[Paragraph]:
        return [paragraph for section in self.sections.values() for paragraph in section]


def view_of(report: Report, place: Place) -> View:
    shown = report.culprits[:MOST_CULPRITS]
    return View(
        report=report,
        headline=headline_of(report, place),
        subtitle=_subtitle(report),
        columns=tuple(say("column", build=b, label=_label(b), is_alone=not report.builds[1:]) for b in report.builds),
        rows=_rows(report),
        unmoved=[_row(m) for m in report.metrics if report.suite and m.verdict not in ("slower", "faster")],
        sections=sections_of(report),
        patches=[
            (say("patch_title", culprit=c, is_alone=len(shown) == 1), c.patch) for c in shown if c.patch and c.narrowed
        ],
        method_title=say("method_title", method=report.method, build=report.builds[-1]) if report.method else "",
        method=list(_method(report)),
        rerun=rerun_of(report, place),
        readings=[(other.title, asking_for(other.options, place)) for other in report.other_readings[:_MOST_READINGS]],
        links=links_of(report, place),
    )


def _rows(report: Report) -> list[MetricRow]:
    """Sizes stand in the order in which they were given."""
    rows = [_row(m) for m in report.metrics if not report.suite or m.verdict in ("slower", "faster")]
    places = {size.value: at for at, size in enumerate(report.sizes)}
    rows += map(_row_of_one_side, report.measurements)
    return sorted(rows, key=lambda row: places.get(row.metric.name.rpartition(f", {report.sweep}=")[2], 0))


def _subtitle(report: Report) -> str:
    return say("culprit_title", culprit=report.culprits[0], count=len(report.culprits)) if report.culprits else ""


def _label(build: BuildUsed) -> str:
    return "the working folder" if build.is_working_folder else build.version or (build.commit or "")[:7]


def _row(metric: Metric) -> MetricRow:
    before, after = (templates.amount(value, metric.unit) for value in (metric.before, metric.after))
    change = templates.change(metric.ratio) if metric.interval else ""
    return MetricRow(metric, say("row_name", metric=metric), before, after, change, say("row_detail", metric=metric))


def _row_of_one_side(found: Measurement) -> MetricRow:
    spread = say("row_spread", values=found.values, unit=found.unit)
    return MetricRow(found, say("row_name", metric=found), "", templates.amount(found.after, found.unit), "", spread)


def _method(report: Report) -> Iterator[str]:
    if report.method:
        yield say("method_runs", runs=report.runs, method=report.method)
        if names := [metric.name for metric in report.metrics if metric.role == "decides"]:
            yield say("method_deciding", names=names[:5])
        yield from (say("method_build", build=build) for build in report.builds)
