"""Estimate how long a job still needs, from how long its ends took."""

import math

from runner.formats.report import Report

_FIRST_RUNS_SHARE = 0.4  # of the time of comparing the ends
_STEPS_AFTER_A_CULPRIT = 3  # its cause, its hunks and the slow end


def time_left_s(report: Report, commits_left: int) -> float | None:
    """A step of the search costs about one first run, and confirming a culprit about as much as the ends did."""
    if not report.method:
        return None
    ends_s = report.method.seconds.get("ends", 0)
    step_s = ends_s * _FIRST_RUNS_SHARE / 2
    if report.verdict != "slower" or not commits_left:
        return step_s
    search_s = 0 if report.culprits else step_s * math.log2(commits_left) + ends_s
    return search_s + step_s * _STEPS_AFTER_A_CULPRIT
