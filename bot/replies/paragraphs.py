"""What a reply says below its headline: the verdict, the reason, the culprit, a workaround and the evidence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bot.replies.claims import claimed_metric, has_cases, is_far_below
from bot.replies.many import about_sizes, other_benchmarks, other_reasons
from runner.formats.accounts import MemoryAccount, TimeAccount
from runner.formats.report import Culprit, Metric, Report, Slowdown
from templates import say

MOST_CULPRITS = 5
_MOST_HUNKS, _MOST_SUSPECTS, _MOST_WORKAROUNDS = 5, 8, 3
_NEARLY_ALL = 0.8  # of a slowdown, for an undo to be said to restore the speed


@dataclass(frozen=True)
class Paragraph:
    text: str
    label: str = ""
    accounts: tuple[TimeAccount | MemoryAccount, ...] = ()  # which stand below it as tables


def _metric_of(report: Report, culprit: Culprit) -> Metric:
    return next((metric for metric in report.metrics if metric.name == culprit.metric), report.metrics[0])


def _has_other_causes(report: Report) -> bool:
    """Than its largest culprit."""
    falls_short = any(not culprit.may_explain(_metric_of(report, culprit)) for culprit in report.culprits)
    return bool(report.culprits[1:] or report.range or report.dependencies or falls_short)


def _undone(report: Report, culprit: Culprit) -> tuple[float, Literal["all", "perhaps_all", "part", "own"]]:
    """The share, in logs, that undoing a culprit's hunks removes: of the slowdown, or of its own beside others."""
    if len(report.culprits) > 1:
        return culprit.hunk_share or 0, "own"
    metric = _metric_of(report, culprit)
    removed, whole = (culprit.hunk_share or 0) * math.log(culprit.ratio), math.log(metric.cost_ratio)
    if (share := min(removed / whole, 1) if whole > 0 else 0) >= _NEARLY_ALL:
        return share, "all"
    return share, "perhaps_all" if not report.range and culprit.may_explain(metric, culprit.hunk_share or 0) else "part"


def _won_back(report: Report, fixes: Slowdown) -> str:
    """As a share of the time that was lost: all of it brings the cost back to where it was before the slowdown."""
    metric = next((m for m in report.metrics if m.name == fixes.metric and m.interval), report.metrics[0])
    share, high, low = (
        min(max((1 - ratio) / (1 - 1 / fixes.ratio), 0), 1) for ratio in (metric.cost_ratio, *metric.cost_interval)
    )
    return say("wins_back", verdict=metric.verdict, share=share, low=low, high=high, fixes=fixes)


def _about_results(report: Report) -> Iterator[Paragraph]:
    """Two variants often compute different things, so that nothing matched is no news."""
    if report.results and not (report.compares_variants and report.results.outcome == "unknown"):
        yield Paragraph(report.results.summary, say("label_results"))


def _workarounds(report: Report) -> Iterator[Paragraph]:
    label = say("label_faster_with" if report.measurements else "label_workaround")
    yield from (Paragraph(say("workaround", found=found), label) for found in report.workarounds[:_MOST_WORKAROUNDS])
    if (tried := report.settings) and not report.workarounds and (tried.count or report.measurements):
        yield Paragraph(say("no_workaround", tried=tried))
    if report.kernel_script:
        yield Paragraph(say("kernel_script", script=report.kernel_script), say("label_kernel_script"))


def _verdict(report: Report) -> Iterator[Paragraph]:
    failure = None if report.sizes else report.failure  # each size tells its own
    yield from (Paragraph(text) for text in (failure and failure.message, report.reason) if text)
    if report.fixes and report.metrics:
        yield Paragraph(_won_back(report, report.fixes), say("label_fixes"))
    yield from map(Paragraph, about_sizes(report))
    yield from (Paragraph(text, label) for label, text in other_benchmarks(report))
    if report.results_differ:
        yield from _about_results(report)
    if (claim := report.claim) and claim.ratio and (metric := claimed_metric(report)):
        facts = {"measured": metric.cost_ratio, "is_far_below": is_far_below(report) and report.verdict == "slower"}
        facts["is_reversed"] = metric.verdict == ("slower" if claim.ratio < 1 else "faster") and claim.ratio != 1
        yield Paragraph(say("claim", claim=claim, case=has_cases(report) and metric.name, **facts), say("label_claim"))


def _reason(report: Report) -> Iterator[Paragraph]:
    reasons = report.suite.reasons if report.suite else ()
    if report.cause:
        names = next((reason.names for reason in reasons if reason.names[0] == report.metrics[0].name), ())
        label, accounts = "label_where" if report.measurements else "label_why", (report.account, report.memory)
        why = say("why", cause=report.cause, names=names, has_others=_has_other_causes(report))
        yield Paragraph(why, say(label), tuple(filter(None, accounts)))
    elif report.verdict == "no_change" and any(kernel.status != "same" for kernel in report.kernels):
        yield Paragraph(say("changed_at_no_cost"))
    yield from (Paragraph(text, say("label_why")) for text in other_reasons(report))


def _about_hunks(report: Report, culprit: Culprit) -> str:
    several_slower = sum(metric.role == "decides" and metric.verdict == "slower" for metric in report.metrics) > 1
    share, extent = _undone(report, culprit)
    places = [f"{hunk.file}:{hunk.line}" for hunk in culprit.hunks]
    facts = {"share": share, "extent": extent, "metric": culprit.metric if several_slower else None}
    return say("culprit", culprit=culprit, places=places[:_MOST_HUNKS], more=places[_MOST_HUNKS:], **facts)


def _about_releases(report: Report) -> Iterator[Paragraph]:
    for ratio in dict.fromkeys(found.ratio for found in report.dependencies):
        packages = [found for found in report.dependencies if found.ratio == ratio]
        yield Paragraph(say("dependencies", packages=packages[:_MOST_HUNKS]), say("label_dependency"))
    history = [say("first_slow_version", version=report.first_slow_version)] if report.first_slow_version else []
    if labels := [newest.label for newest in report.newest if not newest.is_fixed]:
        history.append(say("still_slow", labels=labels))
    yield Paragraph(" ".join(history))
    yield from (Paragraph(say("fixed", newest=found), say("label_newest")) for found in report.newest if found.is_fixed)


def _culprit(report: Report) -> Iterator[Paragraph]:
    yield from (Paragraph(_about_hunks(report, culprit)) for culprit in report.culprits[:MOST_CULPRITS])
    yield from _about_releases(report)
    if report.range:
        yield Paragraph(say("range", range=report.range), say("label_range"))
    suspects = report.suspects[:_MOST_SUSPECTS] if report.question == "regression" else ()
    yield Paragraph(" ".join(say(f"suspect_{s.outcome}", label=s.label) for s in suspects if s.outcome != "culprit"))


def _evidence(report: Report) -> Iterator[Paragraph]:
    if not report.results_differ:
        yield from _about_results(report)
    if report.verdict in ("slower", "faster", "no_change") and report.metrics:
        lead, sign = report.metrics[0], 1 if report.metrics[0].ratio > 1 else -1
        agreeing = sum((after - before) * sign > 0 for before, after in lead.pairs)
        yield Paragraph(say("how_sure", report=report, lead=lead, agreeing=agreeing), say("label_how_sure"))
        yield Paragraph(say("next_step", report=report), say("label_next"))
    elif report.measurements and not report.workarounds:
        yield Paragraph(say("next_after_measuring"), say("label_next"))


def sections_of(report: Report) -> dict[str, list[Paragraph]]:
    """In the order in which they are read."""
    writers = {
        "verdict": _verdict,
        "reason": _reason,
        "culprit": _culprit,
        "workaround": _workarounds,
        "evidence": _evidence,
    }
    return {name: [paragraph for paragraph in write(report) if paragraph.text] for name, write in writers.items()}
