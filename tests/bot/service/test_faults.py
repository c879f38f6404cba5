import os
import resource
import signal
import sqlite3
import time
import uuid
from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.support.github import private_key
from tests.support.projects import is_running, lib
from tests.support.waiting import until

pytestmark = pytest.mark.slow

REPORT = "Slower since #7.\n\n```\npython bench.py\n```"


@pytest.fixture(autouse=True)
def slowdown(history):
    history.commit(lib(15), "Be careful (#7)")


@pytest.fixture(params=["sqlite", "postgresql"])
def on_each_database(request, service):
    if request.param == "postgresql":
        service.settings["database_url"] = request.getfixturevalue("postgres").url


class Gate:
    """A repro that waits until it is let through, so that a test can act while it runs."""

    def __init__(self, folder):
        self.marker, self._file = f"gate-{uuid.uuid4()}", folder / "gate"
        wait = f"import os, time; [time.sleep(0.05) for _ in iter(lambda: os.path.exists('{self._file}'), True)]"
        self.command = (
            f"@perfbot repro\n```sh\npython -c \"{wait}; import runpy; runpy.run_path('bench.py')\" {self.marker}\n```"
        )

    def reached(self):
        until(lambda: is_running(self.marker))

    def open(self):
        self._file.touch()


@pytest.mark.usefixtures("on_each_database")
def test_the_bot_can_be_killed_at_every_stage(service, github, tmp_path):
    gate, issue = Gate(tmp_path), github.open_issue(REPORT)
    service.start()
    github.comment(issue, gate.command)
    service.kill()  # just accepted
    github.faults.append(("POST", r"/issues/\d+/comments", "drop"))
    service.start()
    until(lambda: github.replies(issue))
    service.kill()  # posted, and never told so
    service.start()
    gate.reached()
    service.kill()  # running
    until(lambda: not is_running(gate.marker))
    gate.open()
    github.faults += [("PATCH", "", "5xx")] * 1000
    service.start()
    until(lambda: '"answered"' in service.log(), explain=service.log)
    service.kill()  # answered, but not sent
    github.faults.clear()
    service.start()
    assert "Probable culprit: #7" in service.answer(issue)


@pytest.mark.usefixtures("on_each_database")
def test_another_runner_takes_over_from_a_killed_one(service, github, tmp_path):
    gate, issue = Gate(tmp_path), github.open_issue(REPORT)
    service.start("--no-runner")
    first = service.spawn("runner", "--name", "first")
    github.comment(issue, gate.command)
    gate.reached()
    first.kill()
    until(lambda: not is_running(gate.marker))
    gate.open()
    service.spawn("runner", "--name", "second", "--label", "other")
    assert "Probable culprit: #7" in service.answer(issue)


def test_a_runner_that_was_only_frozen_gives_way_when_it_wakes(service, github, tmp_path):
    gate, issue = Gate(tmp_path), github.open_issue(REPORT)
    service.start("--no-runner")
    first = service.spawn("runner", "--name", "first")
    github.comment(issue, gate.command)
    gate.reached()
    with closing(sqlite3.connect(next(tmp_path.rglob("queue.sqlite")), timeout=30)) as database:
        database.execute("BEGIN IMMEDIATE")  # frozen in the middle of a write, it would lock the others out
        first.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
    service.spawn("runner", "--name", "second")
    until(lambda: service.log().count("job started") == 2, explain=service.log)
    first.send_signal(signal.SIGCONT)
    until(lambda: "job ended" in service.log(), explain=service.log)
    gate.open()
    assert "Probable culprit: #7" in service.answer(issue)


def test_a_job_that_kills_its_runner_is_given_up(service, github):
    service.start()
    killer = "import os; os.kill(int(open(f'/proc/{os.environ[chr(83)]}/stat').read().split()[3]), 9)"
    github.comment(issue := github.open_issue(REPORT), f'@perfbot repro\n```sh\nS=$PPID python -c "{killer}"\n```')
    assert "it was given up" in service.answer(issue)
    assert service.log().count("job started") <= 5


def test_a_database_restart_loses_nothing(service, github, postgres, tmp_path):
    service.settings["database_url"] = postgres.url
    gate, issue, other = Gate(tmp_path), github.open_issue(REPORT), github.open_issue(REPORT)
    service.start()
    github.comment(issue, gate.command)
    gate.reached()
    postgres.stop()
    gate.open()
    refused = github.comment(other, "@perfbot repro", deliver=False)
    assert github.deliver(refused) == 503
    until(lambda: "job ended" in service.log())
    postgres.start()
    assert github.deliver(refused) == 202
    assert "Probable culprit" in service.answer(issue) and "Probable culprit" in service.answer(other)
    assert "the-db-password" not in service.log()


def test_a_runner_works_with_a_role_that_cannot_see_the_bots_tables(service, github, postgres):
    service.settings["database_url"] = postgres.url
    service.start("--no-runner")
    url = postgres.url.replace("postgresql:", "postgresql+psycopg:")
    with sa.create_engine(url, client_encoding="utf8").begin() as db:
        db.exec_driver_sql("CREATE ROLE runner LOGIN; GRANT USAGE ON SCHEMA dbos TO runner")
        db.exec_driver_sql("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA dbos TO runner")
    with (
        pytest.raises(sa.exc.ProgrammingError, match="permission denied"),
        sa.create_engine(url.replace("admin", "runner"), client_encoding="utf8").begin() as db,
    ):
        db.exec_driver_sql("SELECT * FROM perfbot.replies")
    service.spawn("runner", "--label", "h100", database_url=postgres.url.replace("admin", "runner"))
    until(lambda: service.health()["runners"], explain=service.log)
    github.comment(issue := github.open_issue(REPORT), "@perfbot repro gpu=H100")
    assert "Probable culprit" in service.answer(issue)


def test_a_pickle_in_the_queue_is_not_loaded(service, github, tmp_path):
    import base64
    import pickle

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "loaded"),)

    gate, issue = Gate(tmp_path), github.open_issue(REPORT)
    service.start()
    github.comment(issue, gate.command)
    gate.reached()
    with sa.create_engine(f"sqlite:///{tmp_path}/data/queue.sqlite").begin() as db:
        forged = "UPDATE workflow_status SET status = 'SUCCESS', serialization = 'py_pickle', output = ?"
        db.exec_driver_sql(forged, (base64.b64encode(pickle.dumps(Payload())).decode(),))
    assert service.answer(issue).startswith("**Failed")
    assert not (tmp_path / "loaded").exists()


def test_githubs_bad_moments_and_a_deleted_comment_still_end_in_one_reply(service, github, tmp_path):
    gate, issue = Gate(tmp_path), github.open_issue(REPORT)
    github.faults += [("GET", "permission", "5xx"), ("GET", "comments$", "limit"), ("GET", "pulls", "drop")]
    github.faults += [("POST", r"\d/comments", kind) for kind in ("5xx", "drop")] + [("PATCH", "", "limit")]
    service.start()
    github.comment(issue, gate.command)
    until(lambda: not github.faults and github.replies(issue), explain=service.log)
    assert len(github.replies(issue)) == 1
    del github.comments[max(github.comments)]
    gate.open()
    assert "Probable culprit: #7" in service.answer(issue)


@pytest.mark.parametrize("as_app", [True, False])
def test_deliveries_missed_while_the_bot_was_down_are_fetched(service, github, as_app):
    if as_app:
        service.settings |= {"github_token": "", "github_app_id": 7, "github_app_key": private_key()}
    service.start("--no-runner")
    time.sleep(1)
    service.kill()
    github.comment(issue := github.open_issue(REPORT), "@perfbot repro")
    service.start()
    assert "Probable culprit: #7" in service.answer(issue)


def test_a_full_disk_refuses_deliveries_and_heals(service, github):
    service.start("--no-runner")
    command = github.comment(issue := github.open_issue(REPORT), "@perfbot help", deliver=False)
    resource.prlimit(service.bot.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))  # every write to a file fails
    assert github.deliver(command) == 503
    resource.prlimit(service.bot.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert github.deliver(command) == 202
    assert "`bisect`" in service.answer(issue)


def test_sigterm_lets_the_running_job_finish(service, github, tmp_path):
    gate, issue = Gate(tmp_path), github.open_issue(REPORT)
    service.start()
    github.comment(issue, gate.command)
    gate.reached()
    service.bot.terminate()
    until(lambda: "draining" in service.log())
    gate.open()
    assert service.bot.wait(60) == 0
    assert "Probable culprit: #7" in github.replies(issue)[0]
