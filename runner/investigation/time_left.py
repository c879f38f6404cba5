"""Estimate how long a job still needs, from how long its runs have taken."""

import math

from runner.formats.events import ReportSoFar
from runner.formats.report import Report
from runner.investigation.findings import Results
from runner.runs.budget import Budget
from runner.search.found import Left

_RUNS_A_STEP, _RUNS_TO_CONFIRM = 2, 10
_RUNS_AFTER_A_CULPRIT = 18  # for its cause, its hunks, the slow end and the ends' own verdict
_RUNS_FOR_A_CAUSE = 6


def _time_left_s(report: Report, commits_left: int) -> float | None:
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


class Forecast:
    """A job that outlasts its estimate has met work that was not foreseen, and is given half its time so far."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._due_s = budget, math.inf

    @property
    def _spent_s(self) -> float:
        return sum(self._budget.seconds().values())

    @property
    def is_overdue(self) -> bool:
        return self._spent_s > self._due_s

    def so_far(self, report: Report, found: Results) -> ReportSoFar:
        left_s = _time_left_s(report, next((left.commits for left in reversed(found.of(Left))), 0))
        if left_s is not None:
            left_s = max(min(max(left_s, self._spent_s / 2 * self.is_overdue), self._budget.remaining_s()), 0)
            self._due_s = self._spent_s + left_s
        return ReportSoFar(report, left_s)
