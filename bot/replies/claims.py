"""Whether a report bears out what its thread claims. A reply says so only where that is beyond doubt."""

import math
from typing import Literal

from runner.formats.report import Metric, Report

_FAR_BELOW = 1 / 3  # of a claimed slowdown, in logs. Other hardware changes a ratio, but seldom by more
_ONLY_IMPRECISE = {"too_noisy", "too_few_digits"}


def claimed_metric(report: Report) -> Metric | None:
    name = report.claim and report.claim.metric
    return next((metric for metric in report.metrics if name in (None, metric.name) and metric.interval), None)


def has_cases(report: Report) -> bool:
    """Whether a ratio has to be told with the metric that it is of."""
    return sum(metric.role == "decides" for metric in report.metrics) > 1


def is_far_below(report: Report) -> bool:
    """Whether even the upper end of the measured change lies far below the reporter's figure."""
    claimed, metric = report.claim and report.claim.ratio, claimed_metric(report)
    return bool(
        claimed and claimed > 1 and metric and math.log(metric.cost_interval[1]) < _FAR_BELOW * math.log(claimed)
    )


def times_a_first_call(report: Report) -> bool:
    return any(use.metric == report.metrics[0].name for use in report.first_uses or ())


def standing_of(report: Report) -> Literal["holds", "fails", "open"]:
    if report.question != "regression" or not report.metrics or report.first_uses is None or times_a_first_call(report):
        return "open"
    if report.verdict == "inconclusive":
        return "fails" if is_far_below(report) and set(report.objections) <= _ONLY_IMPRECISE else "open"
    return "fails" if report.verdict != "slower" else "open" if is_far_below(report) else "holds"
