"""The docker sandbox against a real engine, wherever one runs. PB_TEST_IMAGE names an image with python3 and bash."""

import json
import os
import subprocess
import sys

import docker
import pytest

from runner.formats.job import Repro
from runner.run_job import run_job
from tests.support.projects import lib
from tests.support.waiting import until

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
def containers():
    try:
        client = docker.from_env()
        client.images.get(IMAGE)
    except docker.errors.DockerException:
        pytest.skip(f"no container engine with the image {IMAGE}")
    return lambda: client.api.containers(all=True, filters={"label": "perfbot.owner"})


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
