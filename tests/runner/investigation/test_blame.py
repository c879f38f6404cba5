"""The culprits have to add up to the slowdown, and every claim about them has to have been measured."""

import subprocess

import pytest

from bot.replies.comment import reply
from bot.replies.place import Place
from runner.formats.job import Revision, Source, Suspect
from runner.run_job import run_job
from tests.support.projects import lib


def part(name, value):
    return {f"lib/{name}.py": f"X = {value}\n"}


@pytest.fixture
def start(history):
    cost = "from lib import a, b\ndef cost():\n    return 10 * a.X * b.X\n"
    return history.commit({"lib/__init__.py": cost, **part("a", 1), **part("b", 1)})


def bisect(history, start, settings, **more):
    return run_job(history.job(start, history.fill(1)[0], search=True, **more), settings)


def named(report):
    return [culprit.commit for culprit in report.culprits]


@pytest.mark.parametrize("is_alone", [False, True])
def test_a_suspect_that_was_reverted_gives_way_and_the_reply_says_so(history, settings, start, is_alone):
    history.git("revert", "--no-edit", reverted := history.commit(part("a", 3)))
    commits = [reverted] if is_alone else [reverted, history.commit(part("b", 2))]
    parents = (Revision(commit=history.git("rev-parse", f"{commit}~")) for commit in commits)
    suspects = tuple(
        Suspect(label=c, before=p, after=Revision(commit=c)) for c, p in zip(commits, parents, strict=True)
    )
    report = bisect(history, start, settings, ends=None, suspects=suspects)
    assert named(report) == commits[-1:] and any("has been reverted" in note for note in report.notes)
    assert report.builds[1].commit == commits[-1]


@pytest.mark.parametrize(
    ("path", "reading"),
    [
        ("third_party/lru.py", "__import__('third_party.lru').lru.X"),
        ("prompt.md", "float(open('prompt.md').read()[4:])"),
    ],
)
def test_the_hunk_that_is_named_is_one_whose_undoing_was_timed(history, settings, path, reading):
    start = history.commit({path: "X = 10\n", **lib(reading, "\n\nVERSION = 1\n")})
    history.commit({path: "X = 20\n", **lib(reading, "\n\nVERSION = 2\n")})
    (culprit,) = bisect(history, start, settings).culprits
    assert culprit.narrowed and [hunk.file for hunk in culprit.hunks] == [path]


def test_a_merge_that_adds_more_than_its_branch_is_named_first(history, settings, start):
    history.git("checkout", "-qb", "topic")
    on_branch = history.commit(part("a", 1.1))
    history.git("checkout", "-q", "main")
    history.fill(1)
    history.git("merge", "-q", "--no-ff", "--no-commit", "topic")
    merge = history.commit(part("b", 3))
    assert named(bisect(history, start, settings)) == [merge, on_branch]


def test_every_metric_that_got_slower_gets_its_culprit(history, settings, start):
    start = history.commit(
        {"bench.py": "from lib import a, b\nprint(f'forward: {9 * a.X:.2f} ms\\nbackward: {90 * b.X:.2f} ms')"}
    )
    first, _, second = history.commit(part("a", 1.6)), history.fill(1), history.commit(part("b", 1.5))
    culprits = bisect(history, start, settings).culprits
    assert [(culprit.commit, culprit.metric) for culprit in culprits] == [(first, "forward"), (second, "backward")]


def test_a_shallow_clone_is_called_shallow(history, settings, start, tmp_path):
    history.git("tag", "old")
    history.commit(part("a", 2))
    history.fill(4)
    job = history.job(start, history.fill(1)[0], search=True, source=Source(location=str(tmp_path / "clone")))
    subprocess.run(["git", "clone", "-q", "--depth", "3", history.path.as_uri(), "clone"], check=True)
    subprocess.run(["git", "-C", "clone", "fetch", "-q", "--depth", "1", "origin", "tag", "old"], check=True)
    assert "--unshallow" in run_job(job, settings).range.reason


def waiting(name, seconds, note=""):
    return {f"lib/{name}.py": f"import time\ndef wait():\n    time.sleep({seconds}){note}\n"}


WAITS = """import time
from lib import a, b
start = time.perf_counter()
a.wait()
b.wait()
print("t:", time.perf_counter() - start, "s")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("at_the_end", "is_told"), [(0.001, True), (0.06, False)])
def test_a_reason_says_whose_times_it_gives_where_the_slow_end_has_lost_less(history, settings, at_the_end, is_told):
    start = history.commit({"bench.py": WAITS, **waiting("a", 0.01), **waiting("b", 0.06)})
    history.commit(waiting("b", at_the_end))
    guilty = history.commit(waiting("a", 0.14))
    cause = bisect(history, start, settings).cause
    assert cause.commit == guilty and (f"They are of `{guilty[:7]}`" in cause.summary) == is_told


@pytest.mark.slow
def test_where_most_of_a_culprit_was_won_back_the_reason_is_that_of_the_slow_end(history, settings):
    start = history.commit({"bench.py": WAITS, **waiting("a", 0.01), **waiting("b", 0)})
    guilty = history.commit(waiting("a", 0.12))
    history.commit(waiting("a", 0.05, "  # again"))
    report = bisect(history, start, settings)
    assert named(report) == [guilty] and report.cause.commit is None and "# again" in report.cause.summary
    assert abs(report.account.unexplained_us) < report.account.measured_us / 2


@pytest.mark.slow
def test_a_second_culprit_has_its_own_reason_and_its_time_is_not_called_unexplained(history, settings):
    start = history.commit({"bench.py": WAITS, **waiting("a", 0.01), **waiting("b", 0.01)})
    large, _, small = history.commit(waiting("a", 0.09)), history.fill(2), history.commit(waiting("b", 0.11))
    report = bisect(history, start, settings)
    assert named(report) == [large, small] and "lib/b.py:3" in report.culprits[1].reason
    assert report.account.commit == large and report.account.elsewhere_us > report.account.measured_us / 4
    text = reply(report, Place())
    assert report.culprits[1].reason in text and "other commits, and noise" in text
