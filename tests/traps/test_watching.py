"""Ways in which a watch list could go quiet, or lose what it has measured."""

import json

import pytest

from tests.support.projects import perfbot
from tests.support.traps import BENCH, JITTER, cost, project

pytestmark = pytest.mark.slow


class Watched:
    """One benchmark, which has been measured at the first commit."""

    def __init__(self, files, command="python bench.py"):
        self.history = project(files)
        self.do("add", "mine", "--", command)
        self.do("run")

    def do(self, verb, *args):
        done = perfbot("watch", verb, "--json", *args, cwd=self.history.path)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def after(self, files):
        self.history.commit(files)
        return self.do("run")

    @property
    def listed(self):
        return self.do("list")["benchmarks"][0]


@pytest.fixture
def watched():
    return Watched({"bench.py": BENCH, **cost(10)})


@pytest.mark.parametrize(
    "lines",
    [
        "for i in range(25):\n    print(f'op_{i}: {j(toy.COST if i == 22 else 10):.3f} ms')",
        "print(f'step: {j(10):.3f} ms')\nprint(f'warm-up: {j(toy.COST):.3f} ms')",
        "print(f'step: {j(10):.3f} ms')\nif toy.COST < 20: print(f'decode: {j(5):.3f} ms')",
    ],
    ids=["the 23rd metric", "one that does not decide", "one that is gone"],
)
def test_no_metric_changes_without_a_word(lines):
    found = Watched({"bench.py": JITTER + "import toy\n" + lines, **cost(10)}).after(cost(30))
    assert found["regressions"] or found.get("not_judged")


@pytest.mark.parametrize("on_the_branch", [10, 20])
def test_a_tick_on_a_branch_does_not_blind_the_main_line(watched, on_the_branch):
    watched.history.git("checkout", "-qb", "feature")
    watched.history.commit({"toy.py": f"COST = {on_the_branch}  # on the branch\n"})
    watched.history.fill(5)
    watched.history.git("checkout", "-q", "main")
    watched.do("run", "feature")
    assert watched.after(cost(20))["regressions"]


def test_a_rewritten_history_is_compared_with_what_was_measured_last(watched):
    watched.history.fill(3)
    watched.do("run")
    watched.history.git("checkout", "-q", "--orphan", "anew")
    found = watched.after(cost(20))
    assert found["regressions"] or found.get("not_judged")


TRAIN = JITTER + "print(f'latency: {j(@):.4f} ms')\n"


@pytest.mark.parametrize(
    ("files", "change", "word"),
    [
        ({"train.py": TRAIN.replace("@", "10")}, {"train.py": TRAIN.replace("@", "20")}, "both sides"),
        ({"train.py": "import toy\nprint(f'latency: {toy.COST:.0f} ms')", **cost(2.6)}, cost(3.6), "digits"),
        (
            {"train.py": JITTER + "import toy\nprint(f'batch={toy.COST}\\nlatency: {j(toy.COST):.4f} ms')", **cost(10)},
            cost(20),
            "same work",
        ),
    ],
)
def test_every_tick_says_what_it_could_not_judge(files, change, word):
    watched = Watched(files, "python train.py")
    for found in (watched.after(change), *(watched.after({"notes.md": str(n)}) for n in range(3))):
        assert word in json.dumps(found.get("not_judged"))
    assert word in watched.listed["not_judged"]


@pytest.mark.parametrize("change", ["import", "replace", "add again"])
def test_a_slowdown_is_found_across_a_change_of_the_list(watched, tmp_path, change):
    if change == "import":
        watched.do("export", tmp_path / "list")
        watched.do("import", tmp_path / "list")
    elif change == "replace":
        watched.do("add", "--replace", "mine", "--", "python -u bench.py")
    else:
        watched.do("remove", "mine")
        assert watched.do("list")["benchmarks"] == []
        watched.do("add", "mine", "--", "python bench.py")
    assert watched.listed["points"]
    watched.history.commit(cost(20))
    assert watched.do("run", "--sandbox", "local")["regressions"]


def test_a_history_is_deleted_only_when_that_is_asked_for(watched):
    watched.do("remove", "mine")
    watched.do("remove", "mine", "--delete-history")
    watched.do("add", "mine", "--", "python bench.py")
    assert watched.listed["points"] == []


@pytest.mark.parametrize("pause", [{"toy.py": "raise KeyError"}, {"bench.py": BENCH.replace("latency", "step")}])
def test_a_paused_benchmark_is_tried_again_and_compared_with_its_last_good_revision(watched, pause):
    assert watched.after(pause)["paused"]
    assert watched.after(cost(15))["regressions"] and not watched.listed["paused"]


def test_a_benchmark_that_stays_broken_is_named_at_every_tick(watched):
    watched.after({"toy.py": "raise KeyError"})
    found = watched.after({"notes.md": ""})
    assert not found["paused"] and "KeyError" in found["not_run"][0]["reason"]


@pytest.mark.parametrize("meanwhile", ["pause", "replace"])
def test_a_recovery_is_seen_after_an_interruption(watched, meanwhile):
    assert watched.after(cost(20))["regressions"]
    if meanwhile == "pause":
        watched.after({"bench.py": BENCH.replace("latency", "step")})
        watched.do("resume")
    else:
        watched.do("add", "--replace", "mine", "--", "python -u bench.py")
    assert watched.after(cost(10))["recovered"]


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_two_culprits_recover_one_by_one(at_once, order):
    parts = {"toy.py": "import a, b\nCOST = 10 * a.X * b.X\n", "a.py": "X = 1\n", "b.py": "X = 1\n"}
    watched = Watched({"bench.py": BENCH, **parts})
    culprits = {"a": watched.history.commit({"a.py": "X = 1.5\n"})}
    if not at_once:
        watched.do("run")
    culprits["b"] = watched.history.commit({"b.py": "X = 2\n"})
    watched.do("run")
    watched.after({f"{order[0]}.py": "X = 1\n"})
    still_slow = [step["cause"] for step in watched.listed["steps"] if not step["recovered"]]
    assert culprits[order[1]] in still_slow
    watched.after({f"{order[1]}.py": "X = 1\n"})
    assert all(step["recovered"] for step in watched.listed["steps"])


def test_a_later_slowdown_is_not_called_gone_when_a_larger_earlier_one_is_reverted(watched):
    for ms in (30, 45, 15):
        assert not watched.after(cost(ms))["recovered"]
    assert len(watched.after(cost(10))["recovered"]) == 2
