import pytest

from bot.replies.comment import reply
from bot.replies.place import Place
from runner.formats.job import Sweep
from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.investigation.sweep import for_each_value
from tests.bot.replies.test_snapshots import CULPRIT, REPORTS, latency, report


@pytest.fixture
def joined(history):
    job = history.job(history.first, history.first, "python bench.py {n}", sweep=Sweep.of("n", "1,2,3"))
    return lambda *reports: for_each_value(job, lambda one: reports[int(one.repro.command[-1]) - 1])


def test_sizes_that_did_not_run_leave_the_job_open(joined):
    found = joined(report("no_change", 1.0, stopped="budget"))
    assert found.verdict == "inconclusive" and "`2` and `3`" in found.reason and "-L n 1,2,3" in reply(found, Place())


def test_the_worst_size_keeps_its_culprit_and_its_rise_of_memory(joined):
    peak = latency(2.2, "slower").model_copy(
        update={"name": "peak memory", "before": 100, "after": 220, "role": "info"}
    )
    worst = report("slower", culprits=(CULPRIT,), metrics=(latency(1.5, "slower"), peak))
    text = reply(joined(report("no_change", 1.0), worst, report("no_change", 1.0)), Place())
    assert text.startswith("**Peak memory rose 2.20×. Reproduced: 50% slower. Probable culprit: #7")


def test_a_size_that_fails_is_named_beside_those_that_were_measured(joined):
    found = joined(REPORTS["measured"](), REPORTS["measured"](), Report.failed(Problem("no_repro")))
    assert (found.verdict, len(found.measurements)) == ("measured", 2) and "With `n=3`" in reply(found, Place())


@pytest.mark.parametrize("written", ["10,1000", " 10; 1000 ,", "10 1000"])
def test_values_may_be_parted_as_people_type_them(written):
    assert Sweep.of("n", written).values == ("10", "1000") and Sweep.of("n", "a b").values == ("a b",)
