import os
import signal
from pathlib import Path

import pytest
import yaml

from tests.support.github import TOKEN
from tests.support.projects import lib, perfbot

ROOT = Path(__file__).parents[3]
REPORT = "Slower since #7.\n\n```\npython bench.py\n```"


@pytest.fixture
def start(service):
    """Starts `perfbot event` on a payload, with the settings of `serve` less its webhook secret."""
    del service.settings["webhook_secret"], service.settings["public_url"]

    def start(event, name=None, **settings):
        (path := service.folder / f"event-{len(service.processes)}.json").write_bytes(event[1])
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GITHUB_EVENT_NAME", name or event[0])
            patch.setenv("GITHUB_TOKEN", TOKEN)
            return service.spawn("event", path, **settings)

    return start


def test_a_comment_is_answered_once_and_the_repro_sees_no_token(start, service, github, history):
    history.commit(lib(15, f"import os\nassert {TOKEN[:-1]!r} not in str(os.environ)\n"), "Be careful (#7)")
    issue = github.open_issue(REPORT)
    assert start(github.comment(issue, "@perfbot repro", user="triager", deliver=False)).wait() == 0
    assert not github.replies(issue) and "lacks write permission" in service.log()
    event = github.comment(issue, "@perfbot repro", deliver=False)
    assert [start(event).wait() for _ in range(2)] == [0, 0]
    (reply,) = github.replies(issue)
    assert "Probable culprit: #7" in reply and github.edits[0].startswith("**Running")
    assert "The sandbox is `local`" in service.log() and "handled before" in service.log()
    start(github.comment(issue, "@perfbot watch", deliver=False)).wait()
    assert github.replies(issue)[-1].startswith("**Watching.") and "no schedule" in github.replies(issue)[-1]


def test_a_label_ends_in_a_check_run_and_docker_is_the_default(start, service, github, history, monkeypatch):
    pull = github.open_pull(history.branch(lib(20)), "```\npython bench.py\n```")
    assert start(github.label(pull, deliver=False), "pull_request_target").wait() == 0
    assert [check["conclusion"] for check in github.checks.values()] == ["failure"]
    monkeypatch.setenv("DOCKER_HOST", f"unix://{Path.cwd()}/none.sock")
    assert start(github.comment(pull, "@perfbot repro", deliver=False), sandbox="").wait() == 1
    assert "Start Docker" in github.replies(pull)[-1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_workflow_leaves_no_comment_that_says_running(start, service, github, history, number):
    history.commit(lib(10, "import time; time.sleep(600)"), "Hang (#7)")
    process = start(github.comment(issue := github.open_issue(REPORT), "@perfbot repro", deliver=False))
    service.wait_for(issue, "**Running")
    os.kill(process.pid, number)
    process.wait()
    if number == signal.SIGKILL:
        start(github.comment(issue, "@perfbot status", deliver=False)).wait()
    assert github.replies(issue)[0].startswith("**Cancelled.")


def test_a_wrong_file_or_a_missing_name_is_explained():
    Path("event.json").write_text('{"action": "created"}')
    assert "GITHUB_EVENT_NAME" in perfbot("event", "event.json").stderr
    done = perfbot("event", "event.json", env={"GITHUB_EVENT_NAME": "issue_comment"})
    assert done.returncode == 2 and "GITHUB_EVENT_PATH" in done.stderr


def test_the_workflow_checks_out_nothing_and_no_expression_reaches_a_shell():
    action, workflow = (yaml.safe_load((ROOT / name).read_text()) for name in ("action.yml", "docs/perfbot.yml"))
    steps = [*action["runs"]["steps"], *workflow["jobs"]["run-perfbot"]["steps"]]
    assert not any("checkout" in step.get("uses", "") or "${{" in step.get("run", "") for step in steps)
    assert [step["name"] for step in steps if "inputs.token" in str(step.get("env"))] == ["Handle the event"]
    assert {step["working-directory"] for step in action["runs"]["steps"]} == {"${{ runner.temp }}"}
    assert workflow["permissions"]["contents"] == "read"
