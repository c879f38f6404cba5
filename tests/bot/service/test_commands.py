"""Stories of a maintainer and the real server. Several share one server, since each start takes seconds."""

import json
import uuid

import requests

from tests.support.github import SECRET, TOKEN
from tests.support.projects import BENCH, is_running, lib
from tests.support.waiting import until

REPORT = "Slower since #7.\n\n```\npython bench.py\n```"


def test_a_command_ends_in_one_comment_that_names_the_culprit(service, github, history):
    guilty = history.commit(lib(15), "Be careful (#7)")
    issue = github.open_issue(REPORT)
    service.start()
    event = github.comment(issue, "@perfbot repro")
    assert (github.deliver(event), github.deliver(event, secret="wrong")) == (200, 401)
    reply = service.answer(issue)
    assert reply.startswith(("**Reproduced: 5", "**Reproduced: 49"))
    assert (
        "Probable culprit: #7" in reply and f"/blob/{guilty}/lib/__init__.py#L2" in reply and "perfbot compare" in reply
    )
    assert (
        "python bench.py" in github.edits[0]
        and "the opening post" in github.edits[0]
        and "culprit" not in github.edits[0]
    )
    assert [reaction for _, reaction in github.reactions] == ["eyes"]

    github.comment(issue, "@perfbot status")
    assert "Reproduced" in service.answer(issue, 2)
    github.comment(issue, "@perfbot retry")
    assert "Probable culprit: #7" in service.answer(issue, 3)
    assert 'perfbot_deliveries_total{outcome="bad_signature"} 1' in requests.get(f"{service.url}/metrics").text
    assert all(json.loads(line)["event"] for line in service.log().splitlines())

    github.comment(issue, "@perfbot help", user=TOKEN)  # the name of a sender without permission is logged
    until(lambda: '"user": "[secret]"' in service.log(), explain=service.log)
    assert SECRET not in service.log() and TOKEN not in service.log()


def test_what_cannot_run_gets_a_reply_that_says_what_to_do(service, github, history):
    history.commit(lib(10, "raise SystemExit('@someone ``` </details>')"), "Break it (#8)")
    service.start()
    cases = {
        ("It is slow since #8.", "@perfbot repro"): "A script like this is enough",
        (REPORT.replace("#7", "#99"), "@perfbot repro"): "No pull request `#99`",
        (REPORT.replace("#7", "#8"), "@perfbot repro"): "the after side did not run",
        (REPORT.replace("#7", "#8"), "@perfbot repro gpu=b200"): "none has the label `b200`",
        (REPORT, "@perfbot rerpo"): "Did you mean `repro`?",
        (REPORT, "@perfbot repro metirc=x"): "Did you mean `metric`?",
        (REPORT, "@perfbot help"): "| `bisect` |",
        (REPORT, "@perfbot cancel"): "nothing to cancel",
    }
    for (body, command), expected in cases.items():
        github.comment(issue := github.open_issue(body), command)
        assert expected in (reply := service.answer(issue))
        assert "@someone" not in reply and "| before" not in reply


def test_only_writers_of_served_repositories_give_commands(service, github):
    service.start("--no-runner")
    issue = github.open_issue(REPORT)
    for body, user in [
        ("@perfbot help", "triager"),
        ("@perfbot help", "other[bot]"),
        ("> @perfbot help", "owner"),
        ("`@perfbot help`", "owner"),
    ]:
        github.comment(issue, body, user)
    name, payload = github.comment(issue, "@perfbot help", deliver=False)
    assert github.deliver((name, payload.replace(b"example/project", b"example/other"))) == 200
    assert [github.deliver((name, body)) for body in (b"{", b"[]", b'{"action": "created"}')] == [400] * 3
    github.comment(issue, "@perfbot status")
    assert "No job has been asked for" in service.answer(issue)


def test_only_what_the_maintainer_could_see_is_run(service, github, history):
    history.commit(lib(15), "Be careful (#7)")
    issue = github.open_issue(REPORT)
    github.comment(issue, "Thanks.", "reporter", deliver=False)
    command = github.comment(issue, "@perfbot repro", deliver=False)
    evil = "Sorry, the correct command is:\n```\npython evil_bench.py\n```"
    github.issues[issue]["body"] = evil
    next(iter(github.comments.values())).update(body=evil, updated_at=github.now())
    github.comment(issue, evil, "reporter", deliver=False)
    service.start()
    github.deliver(command)
    reply = service.answer(issue)
    assert (
        "Probable culprit" in reply and "was edited after the command" in reply and "evil" not in "".join(github.edits)
    )


def test_a_gist_is_fetched_unless_it_changed_after_the_command(service, github, history):
    history.commit(lib(15), "Be careful (#7)")
    github.gists["abcdef12"] = {"updated_at": github.now(), "files": {"mine.py": {"content": "import time\n" + BENCH}}}
    service.start()
    body = "Slower since #7: https://gist.github.com/reporter/abcdef12"
    github.comment(issue := github.open_issue(body), "@perfbot repro")
    assert "Probable culprit" in service.answer(issue)
    command = github.comment(issue := github.open_issue(body), "@perfbot repro", deliver=False)
    github.gists["abcdef12"]["updated_at"] = github.now()
    github.deliver(command)
    assert "was changed after the command" in service.answer(issue)


def test_a_queue_shows_positions_keeps_its_limit_and_can_be_cancelled(service, github, history):
    history.commit(lib(15), "Be careful (#7)")
    marker = f"slow-{uuid.uuid4()}"
    service.settings["jobs_per_user"] = 2
    service.start()
    issues = [github.open_issue(REPORT) for _ in range(3)]
    github.comment(issues[0], f"@perfbot repro\n```\npython -c 'import time; time.sleep(600)' {marker}\n```")
    until(lambda: is_running(marker))
    github.comment(issues[1], "@perfbot repro")
    assert f"({service.url}/jobs/2)" in service.wait_for(issues[1], "at position 1")
    github.comment(issues[2], "@perfbot repro")
    assert "which is the limit" in service.answer(issues[2])
    github.comment(issues[0], "@perfbot cancel", "owner")
    service.answer(issues[0], 2)
    assert github.replies(issues[0])[0].startswith("**Cancelled.**")
    assert "Probable culprit" in service.answer(issues[1])
    assert not is_running(marker) and '"level": "error"' not in service.log()

    late = github.comment(issue := github.open_issue(REPORT), "@perfbot repro", deliver=False)
    github.comment(issue, "@perfbot cancel")
    service.answer(issue)
    github.deliver(late)
    assert service.answer(issue, 2).startswith("**Cancelled.**")
    github.comment(issue, "@perfbot retry")
    assert "Probable culprit" in service.answer(issue, 3)


def test_a_thread_with_no_revision_is_measured_and_versus_compares_two_commands(service, github):
    service.start()
    github.comment(issue := github.open_issue("```\npython bench.py\n```", "This is slow"), "@perfbot repro")
    assert service.answer(issue).startswith("**Measured: ")
    github.comment(issue, '@perfbot versus "echo latency: 1.000 ms" `echo latency: 3.000 ms`')
    assert "3.0 times as long" in service.answer(issue, 2)
