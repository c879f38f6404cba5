from tests.support.projects import BENCH, lib
from tests.support.waiting import until

SUITES = """
[[suites]]
name = "core"
command = "python bench.py"
paths = ["lib/**"]

[[suites]]
name = "docs"
command = "python no_such_file.py"
paths = ["docs/**"]
"""


def conclusions(github):
    return {check["head_sha"]: check.get("conclusion") for check in list(github.checks.values())}


def test_a_label_runs_the_default_branchs_suites_against_the_merge_base_and_a_push_supersedes(service, github, history):
    base = history.commit({".github/perfbot.toml": SUITES})
    hanging = history.branch(
        {**lib(10, "import time; time.sleep(600)"), ".github/perfbot.toml": SUITES.replace("bench.py", "evil.py")},
    )
    slower = history.branch(lib(15))
    history.commit(lib(30))
    pull = github.open_pull(hanging, "Since #1 this was slow.")
    service.start()
    github.label(pull)
    assert "the suite `core`" in service.wait_for(pull, "**Running")
    github.push(pull, slower)
    reply = service.wait_for(pull, "slower.")
    assert f"before `{base[:7]}` | after `{slower[:7]}`" in reply and "evil" not in "".join(github.edits)
    until(lambda: conclusions(github) == {hanging: "cancelled", slower: "failure"})
    assert len(github.replies(pull)) == 1


def test_a_fork_runs_only_the_commit_that_a_writer_approved(service, github, history):
    first, second = history.branch(lib(5)), history.branch(lib(20))
    issue = github.open_issue(f"```python\n{BENCH}```")
    pull = github.open_pull(first, f"Fixes #{issue}", user="stranger", fork=True)
    service.start()
    github.label(pull, user="triager")
    until(lambda: "lacks write permission" in service.log())
    assert not github.replies(pull)
    github.label(pull)
    assert "The fix works" in service.answer(pull)
    command = github.comment(pull, "@perfbot repro", deliver=False)
    github.push(pull, second, "stranger")
    service.wait_for(pull, "Waiting for approval")
    github.deliver(command)
    assert f"head={second[:12]}" in service.answer(pull, 2)
    assert "slower" not in "".join(github.edits)
    github.label(pull)
    service.wait_for(pull, "slower.")


def test_a_label_that_arrives_after_a_forks_next_push_approves_nothing(service, github, history):
    pull = github.open_pull(history.branch(lib(5)), "```\npython bench.py\n```", user="stranger", fork=True)
    label = github.label(pull, deliver=False)
    service.start()
    github.push(pull, history.branch(lib(20)), "stranger")
    github.deliver(label)
    assert service.answer(pull).startswith("**Waiting for approval")


def test_a_late_label_on_an_own_branch_puts_the_check_on_the_commit_that_ran_and_may_only_advise(
    service, github, history
):
    pull = github.open_pull(history.branch(lib(5)), "```\npython bench.py\n```")
    label = github.label(pull, deliver=False)
    service.settings["slower_fails_check"] = False
    service.start()
    github.push(pull, pushed := history.branch(lib(20)), deliver=False)
    github.deliver(label)
    until(lambda: "neutral" in conclusions(github).values())
    assert conclusions(github) == {pushed: "neutral"} and "slower" in service.answer(pull)


def test_a_job_runs_for_as_long_as_one_of_the_labels_stays(service, github, history):
    history.commit({".github/perfbot.toml": SUITES})
    pull = github.open_pull(history.branch(lib(10, "import time; time.sleep(600)")))
    github.label(pull, deliver=False)
    service.start()
    github.label(pull, "perf-bench:core")
    service.wait_for(pull, "**Running")
    github.unlabel(pull, "perf-bench")
    github.comment(pull, "@perfbot help")
    until(lambda: len(github.replies(pull)) == 2)
    assert "cancelled" not in conclusions(github).values()
    github.unlabel(pull, "perf-bench:core")
    service.wait_for(pull, "Cancelled")


def test_a_forks_later_push_does_not_run_when_the_pr_is_given_as_a_url(service, github, history):
    pull = github.open_pull(history.branch(lib(5)), user="stranger", fork=True)
    issue = github.open_issue("```\npython bench.py\n```")
    order = f"@perfbot repro base={history.first} head=https://github.com/o/r/pull/{pull}"
    command = github.comment(issue, order, deliver=False)
    service.start()
    github.push(pull, history.branch(lib(20)), "stranger", deliver=False)
    github.deliver(command)
    assert "may have been pushed to" in service.answer(issue)
