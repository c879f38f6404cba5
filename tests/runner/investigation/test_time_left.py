"""The estimate of the time left, for a job that takes longer than it said."""

import threading

import pytest

from runner.formats.report import Method, Report
from runner.investigation.findings import Results
from runner.investigation.time_left import Forecast
from runner.runs.budget import Budget


def test_a_job_that_outlasts_its_estimate_gives_a_longer_one(monkeypatch):
    budget, spent = Budget(7200, threading.Event()), {"search": 20}
    monkeypatch.setattr(budget, "seconds", lambda: spent)
    method = Method(machine="any", sandbox="local", pairs=4, seconds=dict(spent))
    forecast, report = Forecast(budget), Report(verdict="slower", runs=20, method=method)
    assert forecast.so_far(report, Results(())).left_s == pytest.approx(6) and not forecast.is_overdue
    spent["search"] = 200
    assert forecast.is_overdue and forecast.so_far(report, Results(())).left_s == 100 and not forecast.is_overdue
