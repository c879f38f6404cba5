"""Where GitHub, NVML, Triton and package indexes do other than one would assume."""

import gc
import json
import logging
import signal
import weakref

import pynvml
import pytest
import requests

from bot import settings as settings_file
from bot.github.client import GitHub
from bot.github.links import fetch
from bot.threads.commands import order_in
from runner.builds.build import Build
from runner.builds.clones import open_repository
from runner.builds.environment import Environment
from runner.builds.index import Index
from runner.builds.main_line import MainLine
from runner.formats.job import Revision, Source
from runner.formats.problem import Problem
from runner.queue import logs
from runner.runs.workspace import Workspace
from runner.sandboxes import machine
from runner.sandboxes.choose import open_sandbox
from tests.support.github import REPO, TOKEN
from tests.support.projects import lib, perfbot_json
from tests.support.traps import BENCH, cost, project
from tests.support.waiting import until


@pytest.fixture
def start(service, monkeypatch):
    def start(event, attempt=1, **settings):
        (path := service.folder / "event.json").write_bytes(event[1])
        monkeypatch.setenv("GITHUB_EVENT_NAME", event[0])
        monkeypatch.setenv("GITHUB_RUN_ATTEMPT", str(attempt))
        return service.spawn("event", path, **settings)

    return start


def test_a_reply_follows_a_repository_that_has_moved(start, github):
    github.has_moved = True
    start(github.comment(issue := github.open_issue(""), "@perfbot help", deliver=False)).wait()
    assert "perfbot reproduces a slowdown" in github.replies(issue)[0]


def test_a_reply_that_meets_nonsense_holds_up_no_other(service, github):
    github.faults += [("POST", "/issues/1/comments", "nonsense")] * 10
    service.start("--no-runner")
    for number in (1, 2):
        github.comment(github.open_issue("", number=number), "@perfbot help")
    assert "perfbot reproduces" in service.answer(2, timeout_s=20)


def test_a_gist_is_read_without_a_workflows_token(github):
    github.gists["abcdef"] = {"files": {"bench.py": {"content": "print(1)"}}}
    client = GitHub(settings_file.load(github_api_url=github.url, github_token=TOKEN))
    assert fetch("https://gist.github.com/someone/abcdef", client, REPO, None) == {"bench.py": "print(1)"}


SUITES = """[suites.quick]
command = "python bench.py"
[suites.endless]
command = "touch {}/started; sleep 600"
"""


def test_a_cancelled_workflow_posts_the_suites_that_have_finished(start, github, history, tmp_path):
    history.commit({".github/perfbot.toml": SUITES.format(tmp_path)})
    process = start(github.label(number := github.open_pull(history.branch(lib(20))), deliver=False))
    until((tmp_path / "started").exists)
    process.send_signal(signal.SIGINT)
    process.wait()
    assert "slower" in github.replies(number)[0].partition("\n")[0] and "cancelled" in github.replies(number)[0]
    assert [check["conclusion"] for check in github.checks.values()] == ["failure"]


def test_an_event_ends_its_jobs_before_the_workflows_limit(start, github, history, tmp_path):
    history.commit({".github/perfbot.toml": SUITES.format(tmp_path).replace("python bench.py", "sleep 600")})
    event = github.label(number := github.open_pull(history.branch(lib(20))), deliver=False)
    assert start(event, event_budget_s=4).wait(60) == 0 and "budget ran out" in github.replies(number)[0]


def test_running_a_workflow_again_does_its_work_again(start, github, history):
    history.commit(lib(20), "Be careful (#7)")
    event = github.comment(
        issue := github.open_issue("Slower since #7.\n```\npython bench.py\n```"), "@perfbot repro", deliver=False
    )
    assert [start(event, python="/no/such/python").wait(), start(event, attempt=2).wait()] == [1, 0]
    assert "Probable culprit: #7" in github.replies(issue)[-1]


@pytest.mark.parametrize(("user", "conclusions"), [("maintainer", ["neutral", "failure"]), ("triager", ["neutral"])])
def test_the_button_on_a_check_runs_it_again_for_those_who_may(start, github, history, user, conclusions):
    number = github.open_pull(history.branch(lib(20)), "```\npython bench.py\n```", fork=True, user="stranger")
    start(github.label(number, deliver=False), python="/no/such/python").wait()
    start(github.rerun(*github.checks.values(), user)).wait()
    assert [check["conclusion"] for check in github.checks.values()] == conclusions


@pytest.mark.parametrize("fault", ["5xx", "401"])
def test_pages_close_once_github_no_longer_says_that_they_are_public(service, github, fault):
    service.start("--no-runner")
    github.comment(issue := github.open_issue(""), "@perfbot help")
    service.answer(issue)
    github.faults += [("GET", "^/$", fault)] * 1000
    assert requests.get(f"{service.url}/jobs/1", timeout=30).status_code == 404


@pytest.fixture
def nvml(monkeypatch):
    """Two unlike GPUs, which do not tell their free memory."""

    def refuse(_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    answers = {
        "Init": lambda: None,
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": int,
        "DeviceGetMemoryInfo": refuse,
    }
    for name, answer in {**answers, "DeviceGetUUID": "GPU-{}".format, "DeviceGetName": "card {}".format}.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)


def test_a_driver_that_does_not_answer_is_no_machine_without_a_gpu(nvml, monkeypatch):
    def mismatch():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)

    monkeypatch.setattr(pynvml, "nvmlInit", mismatch)
    with pytest.raises(Problem, match="reboot"):
        machine.Machine(())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert machine.Machine(()).gpus == ()


def test_a_gpu_that_hides_its_memory_is_taken_to_share_the_hosts(nvml):
    assert machine.Machine(()).has_room_for(1, 1) and not machine.Machine(()).has_room_for(1, 2**60)


@pytest.mark.parametrize("author", ["stranger", "user"])
def test_among_unlike_gpus_cuda_is_given_the_one_that_is_watched(nvml, settings, author):
    assert open_sandbox(settings, machine.Machine(()), author)._env["CUDA_VISIBLE_DEVICES"] == "GPU-0"


def test_a_seeded_cache_lists_its_own_copies_of_tritons_kernels(tmp_path):
    (folder := tmp_path / "job").mkdir()
    space, build = (
        Workspace(folder, None, None, None),
        Build("key", Revision(), "overlay", {}, (), (), wheel="torch"),
    )
    (kernel := space.cache("one", empty=True, seeded_for=None) / "triton/KEY/add.cubin").parent.mkdir(parents=True)
    kernel.write_text("code")
    kernel.with_name("__grp__add.json").write_text(json.dumps({"child_paths": {"add.cubin": str(kernel)}}))
    space.share_kernels(build, kernel.parents[2])
    other = space.cache("other", empty=True, seeded_for=build) / "triton/KEY"
    assert json.loads((other / "__grp__add.json").read_text())["child_paths"] == {"add.cubin": f"{other}/add.cubin"}


@pytest.mark.parametrize(("package", "shared"), [("lib", ["cuda_utils.so"]), ("triton", [])])
def test_the_commits_of_a_checkout_share_tritons_launchers_and_none_of_their_kernels(tmp_path, package, shared):
    (folder := tmp_path / "job").mkdir()
    space, build = (
        Workspace(folder, None, None, None),
        Build("key", Revision(), "checkout", {}, (), (package,)),
    )
    cache = space.cache("one", empty=True, seeded_for=None)
    for name in ("triton/A/add.cubin", "triton/B/cuda_utils.so", "extensions/own/own.so"):
        (cache / name).parent.mkdir(parents=True)
        (cache / name).write_text("code")
    space.share_kernels(build, cache)
    other = space.cache("other", empty=True, seeded_for=build)
    assert [path.name for path in other.rglob("*.*")] == shared


def test_only_wheels_that_the_measured_environment_can_use_are_listed(settings, tmp_path):
    links = {
        "toy-1.0-py3-none-any.whl": "",
        "toy-1.1-py3-none-any.whl": 'data-yanked=""',
        "toy-1.2-py3-none-any.whl": 'data-requires-python="&gt;=3.12"',
        "toy-1.3-cp311-cp311-manylinux_2_99_x86_64.whl": "",
        "toy-1.4-cp311-cp311-manylinux_2_100_x86_64.whl": "",
    }
    (tmp_path / "index/toy").mkdir()
    (tmp_path / "index/toy/index.html").write_text("".join(f'<a href="{n}" {a}>{n}</a>' for n, a in links.items()))
    markers = {"python_full_version": "3.11.2", "platform_machine": "x86_64"}
    image = Environment(python="python", markers=markers, distributions={}, glibc="2.99")
    assert sorted(map(str, Index(settings, image).versions("toy"))) == ["1.0", "1.3"]


def test_secrets_are_blanked_in_a_log_before_it_is_escaped(capsys):
    logs.start([])
    logging.getLogger("bot").info('API_KEY="abcd1234efgh"', extra={"output": "line\nghp_" + "a1" * 18})
    logging.basicConfig(force=True)
    assert capsys.readouterr().err.count("[secret]") == 2


def test_only_the_commands_after_the_mention_are_compared():
    body = 'I ran it versus "python old.py" and "python older.py" before.\n@perfbot versus "python a.py" `python b.py`'
    assert order_in(body).commands == ("python a.py", "python b.py")


def test_an_import_that_is_added_goes_below_those_from_the_future(tmp_path):
    script = "from __future__ import annotations\nstart = time.time()\nprint(f'took {time.time() - start} s')\n"
    (path := tmp_path / "thread.md").write_text(f"It is slow.\n\n```python\n{script}```")
    (text,) = perfbot_json("extract", path)["files"].values()
    assert compile(text, "repro", "exec") and "import time" in text


A, B = "1a2b3c4d5e", "9f8e7d6c5b"


@pytest.mark.parametrize(
    "sentence",
    [
        f"Slower on {B} than on {A}.",
        f"{B} is slower than {A}.",
        f"It was faster on {A} than on {B}.",
        f"{A} is fast, {B} is slow.",
        f"Compared to {A}, {B} is much slower.",
        f"After updating from {A} to {B} it is slower.",
        f"Works fine at {A} but not at {B}.",
        f"{A} is quicker than {B}.",
        f"Throughput is higher on {A} than on {B}.",
        f"{B} is not as fast as {A}.",
    ],
)
def test_two_commits_that_are_set_against_each_other_are_the_ends(tmp_path, sentence):
    (path := tmp_path / "thread.md").write_text(f"{sentence}\n\n```sh\npython bench.py\n```")
    found = perfbot_json("extract", path)
    assert (found["good"], found["bad"]) in ((A, B), (None, None))
    assert (sorted(found["revisions"]), found["suspects"]) == ([A, B], [])


def test_the_timings_order_two_commits_where_the_wording_does_not(tmp_path):
    history = project({"bench.py": BENCH, **cost(10)})
    history.fill(2)
    guilty, end = history.commit(cost(20)), history.fill(2)[-1]
    (path := tmp_path / "thread.md").write_text(f"{end} lags behind {history.first}.\n```sh\npython bench.py\n```")
    report = perfbot_json("repro", path, "--repo", history.path, "--sandbox", "local")
    assert [culprit["commit"] for culprit in report["culprits"]] == [guilty], report["notes"]


def test_a_main_line_is_freed_with_its_job(history, tmp_path):
    line = MainLine(open_repository(Source(location=str(history.path)), tmp_path), list)
    assert line.place_of(history.first) == 0
    reference, line = weakref.ref(line), None
    gc.collect()
    assert reference() is None


def test_a_bug_in_one_watched_job_holds_up_no_other(history, monkeypatch, capsys):
    from perfbot.cli import app
    from runner import run_job

    def buggy(job, *args, real=run_job.run_job):
        return 1 / 0 if "--first" in job.repro.command else real(job, *args)

    monkeypatch.setattr(run_job, "run_job", buggy)
    monkeypatch.chdir(history.path)
    for words in (["add", "a", "--", "python bench.py --first"], ["add", "b", "--", "python bench.py"]):
        app(["watch", *words], standalone_mode=False)
    capsys.readouterr()
    with pytest.raises(SystemExit):
        app(["watch", "run", "--json"], standalone_mode=False)
    found = json.loads(capsys.readouterr().out)
    assert (found["measured"], found["not_run"][0]["name"]) == (["b"], "a")
