"""Requests on GitHub that could get a green check, or "no change", for something that never ran."""

import sqlite3
import time
from contextlib import closing

import pytest
import requests

from bot.service import suites
from tests.support.github import REPO
from tests.support.projects import lib
from tests.support.traps import JITTER

pytestmark = pytest.mark.slow

BY_NAME = JITTER + "import sys, lib\nprint(f'latency: {j(lib.cost() if sys.argv[1] == \"zip\" else 10):.4f} ms')\n"


@pytest.fixture
def handle(service, monkeypatch):
    def handle(event):
        (path := service.folder / "event.json").write_bytes(event[1])
        monkeypatch.setenv("GITHUB_EVENT_NAME", event[0])
        return service.spawn("event", path).wait()

    return handle


def conclusion(github):
    return [check["conclusion"] for check in github.checks.values()][-1]


def test_every_suite_that_applies_runs(handle, github, history):
    declared = "".join(f'[[suites]]\nname = "{n}"\ncommand = "python bench.py {n}"\n' for n in [*"abcdefgh", "zip"])
    history.commit({"bench.py": BY_NAME, ".github/perfbot.toml": declared})
    handle(github.label(github.open_pull(history.branch(lib(20))), deliver=False))
    assert conclusion(github) == "failure"


@pytest.mark.parametrize(
    ("pattern", "path"),
    [("a/**/b/**/c.py", "a/b/x/c.py"), ("./lib/", "lib/core.py"), ("/lib/*.py", "lib/core.py"), ("*.cu", "a/b/k.cu")],
)
def test_a_suites_paths_are_read_as_git_reads_them(pattern, path):
    suite = suites.DeclaredSuite(name="one", command="true", paths=(pattern,))
    assert suites.chosen([suite], [], [path], "perf-bench") == [suite]
    assert suites.chosen([suite], [], ["docs/index.md"], "perf-bench") == []


def test_suites_that_are_named_by_labels_all_run():
    declared = [suites.DeclaredSuite(name=str(number), command="true") for number in range(10)]
    assert suites.chosen(declared, [f"perf-bench:{n}" for n in range(10)], [], "perf-bench") == declared


USES_CODEC = {"lib/__init__.py": "from codec import cost\n", "codec.py": "def cost(): return 10\n"}
LISTS_PASSES = {"lib/__init__.py": "import os\ndef cost(): return 10 * len(os.listdir('passes'))\n", "passes/a.py": ""}


@pytest.mark.parametrize(
    ("since", "is_measured", "change"),
    [
        (USES_CODEC, True, {"codec.py": "def cost(): return 30\n"}),
        (USES_CODEC, False, {"codec.py": "def cost(): return 30\n"}),
        (LISTS_PASSES, True, {"passes/b.py": ""}),
        (
            {
                "lib/__init__.py": "import os\ndef cost(): return int(os.popen('sh cost.sh').read())\n",
                "cost.sh": "echo 10",
            },
            True,
            {"cost.sh": "echo 30"},
        ),
    ],
    ids=["a new import", "one since the last tick", "a new plugin", "a file that Python never opens"],
)
def test_a_watched_benchmark_is_not_called_unrelated_to_code_that_it_runs(
    handle, service, github, history, since, is_measured, change
):
    steady = JITTER + "import lib\nprint(f'latency: {j(5):.4f} ms')\n"
    history.commit(
        {"steady.py": steady, ".github/perfbot.toml": '[[suites]]\nname = "s"\ncommand = "python steady.py"'}
    )
    service.spawn("watch", "add", "--repo", REPO, "mine", "--", "python bench.py").wait()
    service.spawn("watch", "run", "--repo", REPO).wait()
    history.commit(since)
    if is_measured:
        service.spawn("watch", "run", "--repo", REPO).wait()
    handle(github.label(number := github.open_pull(history.branch(change)), deliver=False))
    assert conclusion(github) == "neutral" and "slower" in github.replies(number)[0].partition("\n")[0]


@pytest.mark.parametrize(
    ("slow_if", "second", "answer"),
    [
        ("os.environ.get('CUDA_VISIBLE_DEVICES') == '0,1'", "CUDA_VISIBLE_DEVICES=0,1 python bench.py", "slower"),
        ("os.environ.get('PINNED')", "PINNED=1 taskset -c 0-4095 python bench.py", "slower"),
        ("False", "/opt/other/bin/python bench.py", "same command"),
    ],
)
def test_the_difference_between_two_commands_is_never_mapped_away(handle, github, history, slow_if, second, answer):
    history.commit(lib(f"20 if {slow_if} else 10", "import os\n"))
    issue = github.open_issue("One of these is slower.")
    handle(github.comment(issue, f'@perfbot versus "python bench.py" "{second}"', deliver=False))
    reply = github.replies(issue)[0]
    assert answer in reply and "mapped to this one" not in reply


@pytest.mark.parametrize("asked_by", ["comment", "label", "a label, and then another"])
def test_a_report_that_github_links_to_outlasts_the_retention(handle, service, github, history, asked_by):
    head = history.branch(lib(20))
    number = github.open_pull(head, "```\npython bench.py\n```")
    ask = (lambda: github.comment(number, "@perfbot repro", deliver=False)) if asked_by == "comment" else None
    for _ in range(2 if "another" in asked_by else 1):
        handle(ask() if ask else github.label(number, deliver=False))
    handle(github.comment(number, "@perfbot help", deliver=False))
    with closing(sqlite3.connect(service.folder / "data/bot.sqlite")) as db:
        with db:
            db.execute("UPDATE tickets SET created = created - 100 * 86400")
        service.start("--no-runner")
        deadline = time.monotonic() + 30
        while db.execute("SELECT 1 FROM tickets WHERE verb = 'help'").fetchall() and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not db.execute("SELECT 1 FROM tickets WHERE verb = 'help'").fetchall()
    assert requests.get(f"{service.url}/jobs/1", timeout=10).status_code == 200
