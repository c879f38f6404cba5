import re
import time

import pytest
import requests

from tests.support.github import REPO
from tests.support.projects import BENCH, lib, perfbot
from tests.support.waiting import until

pytestmark = pytest.mark.slow

REPORT = f"Slower since #7.\n\n```python\n{BENCH}```"


def measured(service, number, commit):
    until(lambda: commit[:7] in requests.get(f"{service.url}/watch/{number}").text, explain=service.log)


def test_a_fixed_slowdown_that_comes_back_is_caught_by_the_check_run(service, github, history):
    history.commit({**lib(20), "other.py": "print('latency: 1.000 ms')\n"}, "Be careful (#7)")
    service.settings["watch_fails_check"] = True
    service.start()
    issue = github.open_issue(REPORT)
    github.comment(issue, "@perfbot watch")
    assert "Run `repro` first" in service.answer(issue)
    github.comment(issue, "@perfbot repro")
    assert "`@perfbot watch`" in service.answer(issue, 2)
    github.issues[issue]["body"] = "```python\nraise SystemExit('edited afterwards')\n```"
    github.comment(issue, "@perfbot watch", user="triager")
    github.comment(issue, "@perfbot watch")
    assert "approved by `maintainer`" in service.answer(issue, 3)
    assert perfbot("watch", "add", "other", "--repo", REPO, "--", "python other.py").returncode == 0
    measured(service, 2, history.git("rev-parse", "main"))

    github.label(fix := github.open_pull(history.branch(lib(12)), f"Fixes #{issue}"))
    assert re.search(r"wins back about (79|80|81)% of the slowdown", service.answer(fix))
    history.commit(lib(12), f"Mend it (#{fix})")

    github.label(later := github.open_pull(head := history.branch(lib(20))))
    reply = service.answer(later)
    assert "slower." in reply.partition("\n")[0] and f"the watched benchmark `issue-{issue}`" in reply
    assert "using none of the changed files: `other`" in reply
    until(
        lambda: (
            [check.get("conclusion") for check in list(github.checks.values()) if check["head_sha"] == head]
            == ["failure"]
        )
    )
    github.comment(issue, "@perfbot unwatch")
    assert service.answer(issue, 4).startswith("**No longer watching")
    assert "no longer watched" in requests.get(f"{service.url}/watch/1").text


def test_the_schedule_finds_a_regression_opens_one_issue_and_tells_of_the_recovery(service, github, history, page):
    for name in ("first", "second"):
        perfbot("watch", "add", name, "--repo", REPO, "--", "python bench.py")
    service.settings |= {"watch_schedule": "*/2 * * * * *", "watch_opens_issues": True}
    github.faults.append(("POST", "^/issues$", "drop"))
    service.start()
    measured(service, 2, history.first)
    history.commit(lib(15), "Be careful (#7)")
    (opened,) = until(
        lambda: [i for i in list(github.issues.values()) if "`second`" in i["body"] and "`first`" in i["body"]],
        explain=service.log,
    )
    assert "Probable culprit: #7" in opened["body"] and len(github.issues) == 1
    page.goto(f"{service.url}/watch")
    page.click("text=second")
    assert page.locator("circle").count() == 2
    page.click(".marker a")
    assert "Probable culprit" in page.inner_text("h1") and "first" in page.inner_text("#benchmarks")
    history.commit(lib(10))
    assert service.answer(opened["number"], 2).startswith("**Recovered.")


def test_a_persons_job_stops_a_watched_one_and_watched_ones_only_advise(service, github, history, tmp_path):
    history.commit(
        {"slow.py": f"import os, time\nopen({str(tmp_path / 'started')!r}, 'a').write('x')\ntime.sleep(600)\n"}
    )
    perfbot("watch", "add", "core", "--repo", REPO, "--", "python bench.py")
    perfbot("watch", "add", "hangs", "--repo", REPO, "--", "python slow.py")
    service.settings["watch_pr_budget_s"] = 100
    service.start()
    until((tmp_path / "started").exists, explain=service.log)
    github.label(pull := github.open_pull(history.branch(lib(20))))
    reply = service.answer(pull)
    assert "only advise" in reply and "did not fit the budget of 100 seconds: `hangs`" in reply
    until(lambda: [check.get("conclusion") for check in list(github.checks.values())] == ["neutral"])
    until(lambda: len((tmp_path / "started").read_text()) > 1, explain=service.log)


def test_a_tick_that_was_missed_while_the_bot_was_down_is_made_up(service, github, history):
    perfbot("watch", "add", "core", "--repo", REPO, "--", "python bench.py")
    service.settings["watch_schedule"] = "* * * * * *"
    service.start("--no-runner")
    until(lambda: service.log().count("tick planned") > 1, explain=service.log)
    service.kill()
    newest, missed = history.fill(1)[0], time.gmtime(time.time() + 1)
    time.sleep(2)
    service.settings["watch_schedule"] = f"{missed.tm_sec} {missed.tm_min} * * * *"
    service.start("--no-runner")
    until(lambda: newest in service.log(), 20, explain=service.log)
