"""What explaining costs and finds: its share of a job's time, a region of a million calls, and a slowdown of 5%."""

import argparse
import random
import resource
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

from benchmarks import torch_history
from benchmarks.small_changes import job_on, neighbours
from demo.make_history import write_history
from runner.formats.job import Job
from runner.formats.report import Report
from runner.formats.settings import RunnerSettings
from runner.run_job import run_job

_LOOP = """import time
import lib

lib.step()
start = time.perf_counter()
for _ in range({rounds}):
    lib.step()
print(f"step: {{(time.perf_counter() - start) / {rounds} * 1e6:.4f}} us")
"""
_PYTHON = """def step():
    return sum(n * n for n in range(@))
"""
_EAGER = """import torch

torch.set_num_threads(1)
x = torch.randn(@, 64)


def step():
    return x.matmul(x.T).softmax(-1).sum()
"""
_MANY_CALLS = """def leaf():
    pass


def step():
    for _ in range(@):
        leaf()
"""
_HOST = """import torch

torch.set_num_threads(1)
layers, x = [torch.nn.Linear(16, 16) for _ in range(12)], torch.ones(4, 16)
names = [f"layer.{n}.weight" for n in range(400)]


def step():
    options = {name: len(name) for name in names}
    y = x
    for layer in layers:
        y = layer(y).relu()
@    return y, options
"""
_CHECK = "    assert all(name in options for name in names[:{}])\n"
_CHECKS_LINE = 13


def _job(folder: Path, library: str, sides: tuple[object, object], rounds: int) -> Job:
    texts = (library.replace("@", str(side)).encode() for side in sides)
    write_history(history := Path(tempfile.mkdtemp(dir=folder)), [("Change", {"lib/__init__.py": t}) for t in texts])
    return job_on(history, "python b.py", _LOOP.format(rounds=rounds))


def _planted(folder: Path, change: torch_history.Change, script: Path) -> Job:
    torch_history.plant(history := Path(tempfile.mkdtemp(dir=folder)), change, 1, random.Random(0))
    return job_on(history, "python b.py", script.read_text())


def _seconds(report: Report) -> tuple[float, float]:
    assert report.method and report.account, report.reason or report.cause
    return report.method.seconds["ends"], report.method.seconds["cause"]


def cost(folder: Path, settings: RunnerSettings) -> None:
    scripts = Path(__file__).with_name("scripts")
    jobs = {
        "plain Python": lambda: _job(folder, _PYTHON, (20_000, 40_000), 100),
        "eager torch": lambda: _job(folder, _EAGER, (200, 400), 500),
        "compiled torch": lambda: _planted(folder, torch_history.HOST_OVERHEAD, scripts / "tiny_call.py"),
    }
    for name, job in jobs.items():
        comparing_s, explaining_s = _seconds(run_job(job(), settings))
        print(
            f"{name}: {explaining_s:.1f} s beside {comparing_s:.1f} s, or {explaining_s / comparing_s:.0%}", flush=True
        )


def million(folder: Path, settings: RunnerSettings) -> None:
    report = run_job(_job(folder, _MANY_CALLS, (300, 1000), 1000), settings)
    assert report.account
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)) / 1024
    print(f"Explaining took {_seconds(report)[1]:.1f} s, and no process had more than {peak:.0f} MiB.")
    print(report.cause and report.cause.summary)


def _names_for(percent: float) -> int:
    """How many names the planted check has to go through on this machine."""
    sides: list[dict[str, object]] = [{}, {}]
    for names, check in zip(sides, ("", _CHECK.format(400)), strict=True):
        exec(_HOST.replace("@", check), names)
    times = [[timeit.timeit("step()", number=200, globals=names) for names in sides] for _ in range(20)]
    before_s, after_s = map(min, zip(*times, strict=True))
    return round(400 * percent / 100 / (after_s / before_s - 1))


def small(folder: Path, settings: RunnerSettings) -> None:
    names = int(subprocess.check_output([sys.executable, "-m", __spec__.name, "calibrate"]))
    job, found = _job(folder, _HOST, ("", _CHECK.format(names)), 2000), 0
    for _ in range(10):
        report = run_job(job, settings)
        summary = report.cause.summary if report.cause else ""
        found += summary.startswith("The line `assert") and f"__init__.py:{_CHECKS_LINE}`" in summary
        print(report.verdict, f"{report.metrics[0].ratio - 1:+.1%}", summary, file=sys.stderr)
    print(f"The reason starts with the planted line in {found} jobs of 10.")


if __name__ == "__main__":
    cases = {"cost": cost, "million": million, "small": small}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=[*cases, "calibrate"])
    parser.add_argument("--neighbours", type=int, default=0, help="processes that are busy and idle in turn")
    options = parser.parse_args()
    if options.case == "calibrate":
        print(_names_for(5))
    else:
        with tempfile.TemporaryDirectory() as scratch, neighbours(options.neighbours):
            cases[options.case](Path(scratch), RunnerSettings(data_dir=Path(scratch), sandbox="local"))
