import json
import signal
import subprocess
import sys

import pytest

from runner.formats.events import Measured, ReportSoFar, RunStarted
from runner.formats.job import Revision, Suspect
from runner.run_job import run_job
from runner.search.bisect import Bisection, Broken
from runner.search.levels import Step
from tests.support.projects import BENCH, count, lib, perfbot_json, run_until


def bisect(history, settings, **more):
    return run_job(history.job(history.first, history.git("rev-parse", "HEAD"), search=True, **more), settings)


def suspect(history, label, commit):
    return Suspect(
        label=label, before=Revision(commit=history.git("rev-parse", f"{commit}~")), after=Revision(commit=commit)
    )


def test_it_finds_the_commit_past_broken_ones_and_clears_a_wrong_suspect(history, settings):
    innocent = history.fill(4)[1]
    history.commit({"lib/__init__.py": "syntax error"})
    history.fill(3)
    history.commit(lib(10))
    history.fill(2)
    guilty = history.commit(lib(14), "Be careful\n\nPull Request resolved: https://github.com/o/r/pull/41")
    history.fill(6)
    report = bisect(history, settings, suspects=(suspect(history, "#3", innocent),))
    assert [(c.commit, c.pr, c.hunks[0].file, c.hunks[0].line) for c in report.culprits] == [
        (guilty, 41, "lib/__init__.py", 2)
    ]
    assert report.range is None and report.suspects[0].outcome == "cleared"


def test_a_slowdown_hidden_among_broken_commits_is_a_range(history, settings):
    good = history.fill(3)[-1]
    history.commit(lib(10, "broken("))
    history.commit(lib(20, "broken("))
    bad = history.commit(lib(20))
    history.fill(3)
    report = bisect(history, settings)
    assert (report.culprits, report.range.good, report.range.bad) == ((), good, bad)
    assert "SyntaxError" in report.range.reason


@pytest.mark.parametrize("costs", [(12, 24), (20, 24), (15, 22.5)])
def test_two_slowdowns_are_both_found_largest_first(history, settings, costs):
    commits = [(history.fill(4), history.commit(lib(cost)))[1] for cost in costs]
    history.fill(4)
    culprits = bisect(history, settings).culprits
    assert {culprit.commit for culprit in culprits} == set(commits)
    assert culprits[0].ratio >= culprits[1].ratio


def test_a_drift_has_no_culprit(history, settings):
    for step in range(1, 33):
        history.commit(lib(10 * 1.015**step))
    report = bisect(history, settings)
    assert (report.verdict, report.culprits) == ("slower", ()) and "drift" in report.range.reason


def test_harmless_commits_name_nobody(history, settings):
    history.fill(8)
    report = bisect(history, settings)
    assert (report.verdict, report.culprits, report.range) == ("no_change", (), None)


def test_the_search_goes_into_a_merged_branch(history, settings):
    history.git("checkout", "-qb", "topic")
    history.commit({"lib/a.py": ""})
    guilty = history.commit(lib(15))
    history.commit({"lib/b.py": ""})
    history.git("checkout", "-q", "main")
    history.fill(3)
    history.git("merge", "-q", "--no-ff", "topic", "-m", "Merge pull request #9 from o/topic")
    history.fill(2)
    assert [(c.commit, c.pr) for c in bisect(history, settings).culprits] == [(guilty, 9)]


def test_a_commit_is_narrowed_to_its_hunk_and_the_patch_undoes_it(history, settings):
    def module(a, b, c):
        return "\n\n\n\n\n".join([f"A = {a}", f"B = {b}", f"C = {c}", "def cost():\n    return B"]) + "\n"

    history.commit({"lib/__init__.py": module(1, 10, 1)})
    history.commit({"lib/__init__.py": module(2, 20, 2), "lib/other.py": "X = 1\n"})
    culprit = bisect(history, settings).culprits[0]
    assert [(hunk.file, hunk.line) for hunk in culprit.hunks] == [("lib/__init__.py", 6)]
    assert culprit.hunk_share == pytest.approx(1, abs=0.05)
    subprocess.run(["git", "-C", history.path, "apply"], input=culprit.patch, text=True, check=True)
    assert (history.path / "lib/__init__.py").read_text() == module(2, 10, 2)


def test_native_commits_do_not_stop_the_search(history, settings):
    history.commit({"csrc/a.cpp": "int a;"})
    guilty = history.commit(lib(20))
    history.commit({"csrc/a.cpp": "int b;"})
    assert [culprit.commit for culprit in bisect(history, settings).culprits] == [guilty]


def test_a_spent_budget_leaves_a_range_that_holds_the_culprit(history, settings):
    history.fill(5)
    history.commit(lib(20))
    last = history.fill(5)[-1]
    report, _ = run_until(history.job(history.first, last, search=True), settings, lambda told: count(told, Measured))
    assert (report.culprits, report.range.good, report.range.bad) == ((), history.first, last)
    assert "budget" in report.range.reason


@pytest.mark.parametrize("series", [1, 2, 3])
def test_a_budget_spent_between_two_slowdowns_loses_neither(history, settings, series):
    history.fill(5)
    first = history.commit(lib(15))
    history.fill(9)
    second = history.commit(lib(30))
    line = [history.first, *history.git("rev-list", "--reverse", f"{history.first}..HEAD").split()]
    job = history.job(history.first, second, search=True)
    report, _ = run_until(job, settings, lambda told: count(told, Measured) >= series)
    left = line[line.index(report.range.good) + 1 : line.index(report.range.bad) + 1]
    assert {first, second} <= {*left, *(culprit.commit for culprit in report.culprits)}


def test_a_killed_search_resumes_from_the_runs_already_made(history, tmp_path):
    log = tmp_path / "starts"
    start = history.commit(
        {"bench.py": f"import lib\nopen({str(log)!r}, 'a').write('x')\nprint('t:', lib.cost(), 'ms')\n"}
    )
    history.fill(6)
    guilty = history.commit(lib(20))
    history.fill(6)
    arguments = [start, "main", "--repo", str(history.path), "--", "python", "bench.py"]
    with subprocess.Popen(
        [sys.executable, "-m", "perfbot", "bisect", *arguments], stderr=subprocess.PIPE, text=True
    ) as first:
        next(line for line in first.stderr if line.startswith("Narrowed"))
        first.send_signal(signal.SIGKILL)
    made_before = len(log.read_text())
    (history.path / "lib/__init__.py").write_text("# an edit in between, which is not measured\n")
    report = perfbot_json("bisect", *arguments)
    assert any("Uncommitted" in note for note in report["notes"])
    assert report["culprits"][0]["commit"] == guilty, json.dumps(report)
    assert len(log.read_text()) - made_before <= report["runs"] - 4


def test_every_suspect_is_tested_and_a_culprit_gets_its_suspects_number(history, settings):
    small, harmless, large = history.commit(lib(12)), history.fill(1)[0], history.commit(lib(24))
    suspects = [
        suspect(history, "#1", commit).model_copy(update={"pr": pr})
        for pr, commit in enumerate((small, harmless, large), 1)
    ]
    report = bisect(history, settings, ends=None, suspects=tuple(suspects))
    assert [found.outcome for found in report.suspects] == ["culprit", "cleared", "culprit"]
    assert [(c.commit, c.pr) for c in report.culprits] == [(large, 3), (small, 1)]
    assert report.metrics[0].ratio == pytest.approx(2, rel=0.03)


def has_culprit(events):
    return any(isinstance(event, ReportSoFar) and event.report.culprits for event in events)


def test_a_culprit_survives_a_spent_budget_and_reruns_with_none_and_then_the_job_is_finished(history, settings):
    history.fill(6)
    guilty = history.commit({**lib(20), "lib/other.py": "X = 1\n"})
    job = history.job(history.first, history.fill(6)[-1], search=True)
    stopped, _ = run_until(job, settings, has_culprit)
    replayed = run_job(job, settings.model_copy(update={"budget_s": 1e-6}))
    for report in (stopped, replayed):
        assert ([c.commit for c in report.culprits], report.stopped, report.range) == ([guilty], "budget", None)
        assert not report.culprits[0].narrowed and report.metrics[0] == stopped.metrics[0]
    finished, events = run_until(job, settings, lambda _: False)
    assert finished.culprits[0].narrowed and count(events, RunStarted) == finished.runs - stopped.runs
    assert list((settings.data_dir / "jobs").iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_interrupted_search_prints_its_culprit(history, number):
    hangs_with_a_hunk_undone = (
        "import os, time\nif os.path.exists('a.txt') and lib.cost() == 10:\n    time.sleep(600)\n"
    )
    start = history.commit({"bench.py": BENCH + hangs_with_a_hunk_undone})
    guilty = history.commit({**lib(20), "a.txt": "a"})
    command = [
        sys.executable,
        "-m",
        "perfbot",
        "bisect",
        "--json",
        start,
        history.fill(3)[-1],
        "--",
        "python",
        "bench.py",
    ]
    with subprocess.Popen(command, cwd=history.path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        next(line for line in job.stderr if "Probable culprit" in line)
        job.send_signal(number)
        report = json.loads(job.communicate()[0])
    assert (job.returncode, report["stopped"], report["culprits"][0]["commit"]) == (130, "cancelled", guilty)


def test_the_cause_is_the_culprits_and_not_that_of_another_change_between_the_ends(history, settings):
    timed = (
        "import lib, time\nstart = time.perf_counter()\nlib.cost()\nprint('took', time.perf_counter() - start, 's')\n"
    )

    def module(name, seconds):
        return {
            "lib/__init__.py": f"import time\ndef {name}():\n    time.sleep({seconds})\ndef cost():\n    {name}()\n"
        }

    start = history.commit({"bench.py": timed, **module("check", 0.02)})
    guilty = history.commit(module("check", 0.1))
    report = run_job(history.job(start, history.commit(module("verify", 0.1)), search=True), settings)
    assert (report.cause.commit, report.cause.kind) == (guilty, "host") and "`check`" in report.cause.summary
    assert "verify" not in report.cause.summary and report.cause.share > 0.8


@pytest.mark.parametrize("again", [lib(20), lib("10 + 10")], ids=["the same patch", "reworked"])
def test_a_reland_is_named_with_its_other_landing(history, settings, again):
    first = history.commit(lib(20), "Be careful (#7)")
    history.git("revert", "--no-edit", first)
    history.fill(4)
    second = history.commit(again, "[Reland] Be careful (#9)")
    history.fill(1)
    report = bisect(history, settings)
    assert [c.commit for c in report.culprits] == [second]
    assert any(f"first landed in `{first[:7]}`" in note for note in report.notes)


def test_a_slowdown_that_a_branch_merged_from_before_the_range_is_not_named(history, settings):
    history.commit({"lib/__init__.py": "from lib import a, b\ndef cost():\n    return a.X * b.X\n"})
    fork = history.commit({"lib/a.py": "X = 10", "lib/b.py": "X = 10"})
    good = history.commit({"lib/a.py": "X = 15"})
    history.git("checkout", "-qb", "topic", fork)
    history.commit({"lib/c.py": ""})
    history.git("merge", "-q", "main", "-m", "Merge main")
    guilty = history.commit({"lib/b.py": "X = 20"})
    history.git("checkout", "-q", "main")
    history.git("merge", "-q", "--no-ff", "topic", "-m", "Merge topic")
    report = run_job(history.job(good, history.git("rev-parse", "HEAD"), search=True), settings)
    assert [culprit.commit for culprit in report.culprits] == [guilty]


def test_ends_are_called_swapped_only_if_one_descends_from_the_other(history, settings):
    slow = history.commit(lib(20))
    history.git("checkout", "-qb", "topic", history.first)
    notes = [run_job(history.job(slow, fast), settings).notes for fast in (history.first, history.fill(1)[0])]
    assert [any("swapped" in note for note in found) for found in notes] == [True, False]


def test_an_end_whose_code_cannot_be_generated_leaves_the_search_to_timing():
    class Trials:
        width = 1

        def prepare(self, next_point, later):
            pass

        def cost(self, point):
            return float(point >= 3)

        def compare(self, before, after, expected, is_hunch=False):
            return Step(
                "slower" if before < 3 <= after else "no_change", [self.cost(before)] * 4, [self.cost(after)] * 4
            )

    def mark(point):
        raise Broken(point)

    search, ends = Bisection(Trials(), [1] * 8), Trials().compare(0, 8, 1)
    assert not search.by_marks(ends, mark)
    search.by_timing(ends)
    assert [stretch.bad for stretch in search.confirmed] == [3]
