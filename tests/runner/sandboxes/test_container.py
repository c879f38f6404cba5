"""The docker sandbox against a real engine, wherever one runs. PB_TEST_IMAGE names an image with python3 and bash."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import docker
import pytest

from runner import doctor
from runner.formats.digest import digest
from runner.formats.job import Repro
from runner.formats.problem import Problem
from runner.run_job import run_job
from runner.sandboxes.container import user_for
from tests.support.projects import lib
from tests.support.waiting import unavailable, until

pytestmark = pytest.mark.slow

IMAGE = os.environ.get("PB_TEST_IMAGE", "python:3.12-slim-bookworm")
LOOK_AROUND = """import glob, json, os, socket, sys
def writes(path):
    try:
        open(path, "w").close()
    except OSError:
        return False
    return True
status = dict(line.split(":\\t", 1) for line in open("/proc/self/status") if ":\\t" in line)
print(json.dumps({
    "root": os.getuid() == 0, "capabilities": int(status["CapBnd"], 16),
    "no_new_privileges": status["NoNewPrivs"].strip(),
    "networks": [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))],
    "writes": [writes(path) for path in ("/etc/x", os.environ["PYTHONPATH"].split(":")[0] + "/x", "/tmp/x", "x")],
    "secret": any("hunter2" in value for value in os.environ.values()),
    "sees": [os.path.exists(p) for p in sys.argv[1:]],
}))
sys.exit(1)
"""


@pytest.fixture
def containers(tmp_path):
    if os.environ.get("PB_NO_ENGINE"):
        pytest.skip("Docker Engine cannot start a container on this machine")
    try:
        client = docker.from_env()
        client.images.get(IMAGE)
    except docker.errors.DockerException:
        unavailable(f"no container engine with the image {IMAGE}")
    return lambda: client.api.containers(all=True, filters={"label": f"perfbot.owner={digest(tmp_path / 'data')}"})


@pytest.fixture
def settings(settings, containers):
    return settings.model_copy(update={"sandbox": "docker", "image": IMAGE})


def test_the_engine_runs_a_whole_job_and_keeps_no_container(history, settings, containers, monkeypatch):
    after = history.commit(lib(20))
    report = run_job(history.job(history.first, after), settings)
    assert [culprit.commit for culprit in report.culprits] == [after], report
    assert "timed out" in run_job(history.job(history.first, after, "sleep 600", timeout_s=1), settings).failure.message

    command = [
        "compare",
        "main~",
        "main",
        "--repo",
        history.path,
        "--sandbox",
        "docker",
        "--image",
        IMAGE,
        "--",
        "sleep",
        "600",
    ]
    with subprocess.Popen([sys.executable, "-m", "perfbot", *command], stderr=subprocess.PIPE, text=True) as killed:
        next(line for line in killed.stderr if line.startswith("Run 1"))
        until(containers)
        killed.kill()
    assert run_job(history.job(history.first, after), settings).verdict == "slower"
    assert containers() == []

    monkeypatch.setenv("PERFBOT_GITHUB_TOKEN", "hunter2")
    (other := settings.data_dir / "jobs/other").mkdir()
    repro = Repro(command=f"python look.py {other} {history.path} /var/run/docker.sock", files={"look.py": LOOK_AROUND})
    seen = json.loads(run_job(history.job(history.first, after, repro=repro), settings).failure.log)
    assert seen == {
        "root": False, "capabilities": 0, "no_new_privileges": "1", "networks": [],
        "writes": [False, False, True, True],
        "secret": False, "sees": [False, False, False],
    }  # fmt: skip


def test_a_data_dir_in_the_home_folder_works_and_the_sides_take_turns_in_containers(history, settings, monkeypatch):
    monkeypatch.setattr("runner.compare.thresholds.LEAST_CPU_SHARE", 0)  # the other tests take their share
    script = """import socket, time, random
time.sleep(0.6)
import lib
socket.gethostbyname(socket.gethostname())
began = time.perf_counter()
sum(range(2_000_000))
time.perf_counter()
print(f"latency: {lib.cost() * random.gauss(1, 0.003):.4f} ms")
"""
    data_dir = Path(tempfile.mkdtemp(dir=Path.home(), prefix=".perfbot-test-"))
    try:
        job = history.job(history.commit({"bench.py": script}), history.commit(lib(20)))
        report = run_job(job, settings.model_copy(update={"data_dir": data_dir}))
    finally:
        shutil.rmtree(data_dir)
    assert (report.verdict, report.method.way) == ("slower", "turns"), report


def test_a_source_build_runs_in_the_build_image(history, settings):
    job = history.job(history.first, history.commit({"lib/c.c": "int x;"}))
    settings = settings.model_copy(update={"build_command": "true", "build_image": "perfbot-no-such-image"})
    assert "`perfbot-no-such-image`" in run_job(job, settings).failure.message


def test_doctor_says_when_the_engine_cannot_see_the_data_dir(settings):
    with pytest.raises(Problem, match="host_data_dir"):
        doctor.compiling(settings.model_copy(update={"host_data_dir": Path("/no/such/folder")}))


def test_the_runner_owns_what_a_run_writes_on_either_kind_of_engine():
    users = [user_for(uid, uid, is_rootless=rootless) for uid, rootless in ((0, False), (1000, False), (1000, True))]
    assert users == ["65534:65534", "1000:1000", "0:0"]
