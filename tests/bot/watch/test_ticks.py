"""The decisions of watching, on a real database and a simulated machine."""

import math
import random

import pytest

from benchmarks.watching import REPO, Machine, Planted, tick, watch
from bot.database import Database
from bot.tables import benchmarks, news, points, steps
from bot.watch.change_points import change_in
from bot.watch.relevance import WatchedUse, choose
from bot.watch.ticks import Ticks
from bot.watch.watch_list import WatchList
from runner.compare.statistics import Rule, judge
from runner.formats.problem import Problem
from runner.formats.report import Report


@pytest.fixture
def db(settings):
    return Database.open(settings)


def told(db):
    return [(item.kind, item.name) for item in db.rows(news.select().order_by(news.c.id))]


@pytest.mark.parametrize("seed", range(3))
def test_a_step_among_200_commits_is_reported_once_within_three_ticks_and_grouped(db, seed):
    machine = Machine(dict.fromkeys("ab", Planted(103, 1)), random.Random(seed))
    watch(db, machine, ["a", "b", "c"], [0] * 41)
    found = db.rows(steps.select())
    assert sorted((step.name, int(step.cause, 16), step.regression) for step in found) == [("a", 103, 1), ("b", 103, 1)]
    assert all(int(step.tick, 16) <= 115 for step in found) and [kind for kind, _ in told(db)] == ["slower", "joined"]


def test_a_machine_that_turns_slower_gives_no_report_and_hides_no_later_step(db):
    machine = Machine({"b": Planted(151, 1)}, random.Random(1))
    watch(db, machine, ["a", "b"], [0] * 15 + [math.log(1.3)] * 26)
    assert told(db) == [("slower", "b")] and machine.runs["testing hints"] < 300


def test_a_step_is_found_although_the_machine_got_faster_at_that_tick(db):
    watch(db, Machine({"a": Planted(73, 1)}, random.Random(1)), ["a"], [0] * 15 + [-0.3] * 3)
    assert told(db) == [("slower", "a")]


def test_a_drift_is_reported_once(db):
    watch(db, Machine({"a": Planted(50, 200)}, random.Random(2)), ["a"], [0] * 70)
    assert told(db) == [("slower", "a")]


def test_a_doubled_tick_and_a_report_taken_twice_repeat_nothing(db):
    watch(db, machine := Machine({}, random.Random(0)), ["a"], [0])
    ticks = Ticks(db)
    assert [ticks.plan(REPO, tick(commit)) for commit in (0, 5, 5, 10)] == [0, 1, 0, 1]
    (due,) = ticks.due([REPO])
    report = machine.run("a", ticks.job_for(due))
    assert ticks.take(due, report) and not ticks.take(due, report)
    assert [point.position for point in db.rows(points.select())] == [0, 10]


def test_a_fault_of_the_machine_pauses_a_benchmark_only_when_it_lasts(db):
    watch(db, Machine({}, random.Random(0)), ["a"], [0])
    ticks = Ticks(db)
    for commit in range(1, 8):
        ticks.plan(REPO, tick(commit))
        for due in ticks.due([REPO]):
            ticks.take(due, Report.failed(Problem("no_engine", error="Docker is down.")))
        assert told(db) == [("paused", "a")] * (commit >= 5)
    WatchList(db, REPO).resume("a")
    assert ticks.plan(REPO, tick(9)) == 1


def test_a_change_of_machine_is_bridged_by_a_comparison(db):
    watch(db, machine := Machine({"a": Planted(12, 1)}, random.Random(0)), ["a"], [0, 0, 0])
    db.change(points.update().values(machine="the old one"))
    (ticks := Ticks(db)).plan(REPO, tick(15))
    while batch := ticks.due([REPO]):
        ticks.take(batch[0], machine.run("a", ticks.job_for(batch[0])))
    assert told(db) == [("slower", "a")]


@pytest.mark.parametrize(
    ("costs", "size"), [([0, 0.4], 0.4), ([0] * 9 + [-0.1], -0.1), ([0] * 5 + [1] + [0] * 5, None), ([0] * 9, None)]
)
def test_a_hint_is_a_last_level_that_differs_from_the_first(costs, size):
    change = change_in(costs)
    assert (change and change.size) == pytest.approx(size) and (not change or costs[change.reference] == 0)


def test_a_pull_request_runs_the_most_relevant_benchmarks_that_fit():
    candidates = [
        WatchedUse("imports", {"ops.py": ["other"]}, 10),
        WatchedUse("calls", {"ops.py": ["add"]}, 10),
        WatchedUse("too long", {"ops.py": ["add"]}, 1000),
        WatchedUse("new", None, None),
        WatchedUse("elsewhere", {"io.py": ["add"]}, 1),
    ]
    choice = choose(candidates, {"ops.py": {"add"}, "README.md": set()}, 210)
    assert choice.budgets_s == {"calls": 70, "new": 140}
    assert (choice.over_budget, choice.unrelated) == (["too long", "imports"], ["elsewhere"])
    assert not choose(candidates, {"csrc/add.cpp": set()}, 1e6).unrelated


def test_each_of_many_benchmarks_needs_more_evidence_than_one_alone():
    ratios = [0.05 + 0.02 * (-1) ** n for n in range(8)]
    assert [judge(ratios, 1, Rule(comparisons=n), final=True) for n in (1, 30)] == ["slower", "inconclusive"]


class Scripted(Machine):
    """`edit` may replace the report of any comparison."""

    def run(self, name, job):
        report = super().run(name, job)
        return report if job.question.kind == "measure" else self.edit(job, report)


def test_a_large_step_without_a_culprit_is_not_taken_for_the_rest_of_a_drift(db):
    class TwoSteps(Planted):
        def level(self, commit):
            return 0.15 * (commit > 20) + 1.0 * (commit > 25)

    machine = Scripted({"a": TwoSteps(0, 1)}, random.Random(0))
    machine.edit = lambda job, report: report.model_copy(update={"culprits": ()})
    watch(db, machine, ["a"], [0] * 8)
    assert told(db) == [("slower", "a")] * 2


def test_a_search_that_fails_is_tried_again(db):
    failures = [Report(verdict="failed", failure={"side": "before", "message": "Out of memory."})] * 3
    machine = Scripted({"a": Planted(23, 1)}, random.Random(0))
    machine.edit = lambda job, report: failures.pop() if job.search and failures else report
    watch(db, machine, ["a"], [0] * 10)
    assert told(db) == [("slower", "a")] and not failures


@pytest.mark.parametrize(("verdict", "kinds"), [("no_change", ["slower", "recovered"]), ("inconclusive", ["slower"])])
def test_the_speed_is_back_only_when_a_comparison_says_so(db, verdict, kinds):
    class Mended(Planted):
        def level(self, commit):
            return 0.7 * (20 < commit < 40)

    machine = Scripted({"a": Mended(0, 1)}, random.Random(0))
    machine.edit = lambda job, found: (
        found.model_copy(update={"verdict": verdict}) if found.verdict == "no_change" else found
    )
    watch(db, machine, ["a"], [0] * 10)
    assert [kind for kind, _ in told(db)] == kinds


def test_a_benchmark_that_cannot_be_read_holds_up_no_other(db):
    watch(db, Machine({}, random.Random(0)), ["a", "b"], [0])
    db.change(benchmarks.update().where(benchmarks.c.name == "a").values(definition={"format": 99}))
    assert Ticks(db).plan(REPO, tick(5)) == 1 and told(db) == [("paused", "a")]
