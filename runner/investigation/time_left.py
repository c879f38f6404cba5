"""Estimate how long a job still needs, from how long its runs have taken."""

import math

from runner.formats.report import Report

_RUNS_A_STEP, _RUNS_TO_CONFIRM = 2, 10
_RUNS_AFTER_A_CULPRIT = 18  # for its cause, its hunks, the slow end and the ends' own verdict
_RUNS_FOR_A_CAUSE = 6


def time_left_s(report: Report, commits_left: int) -> float | None:
    """A search that has gone on for longer than that is likely to take about half as long again."""
    if not (report.method and report.runs):
        return None
    seconds = report.method.seconds
    run_s = sum(seconds.values()) / report.runs
    if not commits_left or report.verdict in ("faster", "no_change"):
        return run_s * _RUNS_FOR_A_CAUSE
    if report.culprits:
        return run_s * _RUNS_AFTER_A_CULPRIT
    search_s = run_s * (_RUNS_A_STEP * math.log2(commits_left) + _RUNS_TO_CONFIRM)
    return max(search_s, (seconds.get("search", 0) + seconds.get("confirm", 0)) / 2) + run_s * _RUNS_AFTER_A_CULPRIT
