"""The first line of a reply. A stranger's text in it is inert, so that it needs no escaping."""

import math

from bot.replies import safety
from bot.replies.claims import has_cases, standing_of, times_a_first_call
from bot.replies.many import counts_of
from bot.replies.place import Place, is_hosted
from runner.formats.report import Metric, Report
from runner.formats.units import dimension
from templates import say

_FAIR_PART = 0.35  # of a slowdown, for its culprits to be called that


def _is_of_memory(metric: Metric) -> bool:
    return dimension(metric.unit)[0] == "memory"


def _of_variants(report: Report) -> str:
    lead = report.metrics[0]
    facts = {"standing": standing_of(report), "has_cases": has_cases(report), "of_memory": _is_of_memory(lead)}
    return safety.inert(say("headline_of_variants", report=report, lead=lead, **facts)).replace("|", "∣")


def _warnings(report: Report) -> list[str]:
    peaks = [m for m in report.metrics[not report.suite :] if m.verdict == "slower" and m.is_much_more_memory][:1]
    return [say("headline_differ")] * report.results_differ + [say("headline_more_memory", peak=peak) for peak in peaks]


def _of_revisions(report: Report, place: Place) -> str:
    is_elsewhere = place.repo and is_hosted(report.repo) and str(report.repo).lower() != place.repo.lower()
    facts = {
        "report": report,
        "are_most": _culprits_explain_most(report),
        "elsewhere": report.repo if is_elsewhere else "",
    }
    if report.suite and not report.sizes:
        return f"{say('headline_of_a_suite', report=report, **counts_of(report))} {say('headline_culprit', **facts)}"
    lead = next(iter(report.metrics), None)
    if lead and report.verdict in ("slower", "faster") and _is_of_memory(lead):
        return say("headline_of_memory", lead=lead, **facts)
    return say("headline_host_bound" if report.host_bound else f"headline_{report.verdict}", lead=lead, **facts)


def headline_of(report: Report, place: Place) -> str:
    is_open, claim_fails = report.verdict == "inconclusive", standing_of(report) == "fails"
    if report.metrics and report.compares_variants and (claim_fails or not is_open):
        return " ".join([_of_variants(report), *[say("headline_first_use")] * times_a_first_call(report)])
    if is_open and claim_fails and not report.host_bound:
        return say("headline_far_below_the_claim", lead=report.metrics[0])
    return " ".join([*_warnings(report), _of_revisions(report, place)]).strip()


def _culprits_explain_most(report: Report) -> bool:
    """Of the slowdown of one of their metrics."""
    return any(
        sum(math.log(c.ratio) for c in report.culprits if c.metric in (None, metric.name))
        >= _FAIR_PART * math.log(metric.cost_interval[0])
        for metric in report.metrics
        if metric.verdict == "slower" and metric.role == "decides"
    )


def early_answer(report: Report, left_s: float | None) -> str:
    """One line about a job that is still running."""
    if report.verdict not in ("slower", "faster"):
        return ""
    commits = [build.commit[:7] for build in report.builds if build.commit and not build.is_working_folder]
    return say(
        "early_answer",
        ends=commits if len(set(commits)) == 2 else None,  # a culprit and its parent, until the ends are settled
        headline=headline_of(report, Place()),
        lead=report.metrics[0],
        left=say("time_left", left_s=left_s),
    )
