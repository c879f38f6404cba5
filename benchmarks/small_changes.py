"""How often a small slowdown is found on a noisy machine, and how often identical sides raise an alarm."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks import torch_history
from benchmarks.simulation import RecordedPairs
from demo.make_history import write_history
from runner.formats.job import Compare, Job, Repro, Revision, Source, Span
from runner.formats.settings import RunnerSettings
from runner.run_job import run_job

_LIBRARY = """import torch

def work(x):
    for _ in range({count}):
        torch.mm(x, x)
"""
_SCRIPT = """import timeit
import torch
import lib

torch.set_num_threads(1)
x = torch.randn(96, 96)
lib.work(x)
print(f"latency: {timeit.timeit(lambda: lib.work(x), number=200) * 5:.4f} ms")
"""
_TRIAL_ROUNDS = 1000


def burst_forever() -> None:
    """Busy and idle in turn, for 0.05 to 1 s each, with enough traffic to empty the processor's caches."""
    memory = bytearray(32 * 2**20)
    while True:
        until = time.monotonic() + random.uniform(0.05, 1)
        while time.monotonic() < until:
            bytes(memory)
        time.sleep(random.uniform(0.05, 1))


@contextmanager
def neighbours(count: int) -> Iterator[None]:
    started = [subprocess.Popen([sys.executable, "-m", __spec__.name, "--be-a-neighbour"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in started:
            process.kill()


def job_on(history: Path, command: str, script: str) -> Job:
    before, after = subprocess.check_output(["git", "-C", history, "rev-parse", "main~", "main"], text=True).split()
    ends = Span(before=Revision(commit=before), after=Revision(commit=after))
    return Job(
        source=Source(location=str(history)),
        repro=Repro(command=command, files={"b.py": script}),
        question=Compare(ends=ends),
    )


def on_the_cpu(folder: Path, percent: float) -> Job:
    texts = [_LIBRARY.format(count=100), _LIBRARY.format(count=100 + round(percent)) + "# The second commit.\n"]
    history = Path(tempfile.mkdtemp(dir=folder))
    write_history(history, [("Change", {"lib/__init__.py": text.encode()}) for text in texts])
    return job_on(history, "python b.py", _SCRIPT)


def on_the_gpu(folder: Path, rounds: int) -> Job:
    torch_history.plant(
        history := Path(tempfile.mkdtemp(dir=folder)), torch_history.host_delay(rounds), 1, random.Random(0)
    )
    return job_on(
        history, "python b.py custom_op", Path(__file__).with_name("scripts").joinpath("op_wrapper.py").read_text()
    )


def outcomes(job: Job, settings: RunnerSettings, jobs: int) -> str:
    reports, started = [], time.monotonic()
    for _ in range(jobs):
        reports.append(report := run_job(job, settings))
        changes = [(metric.cost_ratio, metric.interval) for metric in report.metrics[:1]]
        print(report.verdict, changes, report.cause and report.cause.kind, report.method, file=sys.stderr)
    verdicts, ratio = Counter(r.verdict for r in reports), statistics.median(r.metrics[0].cost_ratio for r in reports)
    return f"{dict(verdicts)}, a median change of {ratio - 1:+.1%}, {(time.monotonic() - started) / jobs:.0f} s a job"


def rounds_for(percent: float, folder: Path, settings: RunnerSettings) -> int:
    """One job with a long idle loop tells how long the loop has to be on this machine."""
    trial = run_job(on_the_gpu(folder, _TRIAL_ROUNDS), settings).metrics[0]
    print(f"{_TRIAL_ROUNDS} rounds: {trial.before:.1f} to {trial.after:.1f} {trial.unit}", flush=True)
    return round(_TRIAL_ROUNDS * percent / 100 / (trial.cost_ratio - 1))


def record(job: Job, metric: str, settings: RunnerSettings, seconds: float, file: Path) -> None:
    """Make pairs until the time is up, under a rule that no result can settle. Naming the metric spares other runs."""
    endless = {"worthwhile_percent": 1000, "no_change_percent": 1e-6, "max_pairs": 200, "budget_s": seconds}
    report = run_job(job.model_copy(update={"metric": metric}), settings.model_copy(update=endless))
    assert report.method and report.metrics, report.failure or report.reason
    found = {"machine": report.method.machine, "way": report.method.way, "pairs": report.metrics[0].pairs}
    file.write_text(json.dumps(found) + "\n")


def replayed(file: Path, jobs: int) -> str:
    pairs = json.loads(file.read_text())["pairs"]
    found = [RecordedPairs(pairs, random.Random(seed)).compare() for seed in range(jobs)]
    change = statistics.median(after / before for before, after in pairs) - 1
    needed = statistics.fmean(len(comparison.series[0].pairs) for comparison in found)
    verdicts = dict(Counter(comparison.verdict for comparison in found))
    return f"{len(pairs)} recorded pairs, a median change of {change:+.1%}: {verdicts}, {needed:.1f} pairs a job"


def main(folder: Path, args: argparse.Namespace) -> None:
    settings = RunnerSettings(data_dir=folder, sandbox="local", shortcuts=not args.fresh)
    if args.gpu:
        slower, same = on_the_gpu(folder, args.rounds or rounds_for(args.percent, folder, settings)), None
    else:
        slower, same = on_the_cpu(folder, args.percent), on_the_cpu(folder, 0)
    if args.record:
        record(slower, "triton_time_us" if args.gpu else "latency", settings, args.seconds, args.record)
        return
    print(f"+{args.percent}%: {outcomes(slower, settings, args.jobs)}", flush=True)
    if same and args.identical_jobs:
        print(f"identical sides: {outcomes(same, settings, args.identical_jobs)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--percent", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=10)
    parser.add_argument("--identical-jobs", type=int, default=20)
    parser.add_argument("--neighbours", type=int, default=psutil.cpu_count(), help="by default, one for each core")
    parser.add_argument("--gpu", action="store_true", help="plant the slowdown in the host code of a GPU operator")
    parser.add_argument("--rounds", type=int, help="of the GPU case's idle loop; by default, a trial job chooses them")
    parser.add_argument("--record", type=Path, help="write the pairs of one long job to this file")
    parser.add_argument("--seconds", type=float, default=300, help="how long to record")
    parser.add_argument("--replay", type=Path, help="draw each job's pairs from such a file, and start no process")
    parser.add_argument("--fresh", action="store_true", help="with a fresh process for every run")
    parser.add_argument("--be-a-neighbour", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.be_a_neighbour:
        burst_forever()
    elif options.replay:
        print(replayed(options.replay, options.jobs))
    else:
        with tempfile.TemporaryDirectory() as name, neighbours(options.neighbours):
            main(Path(name), options)
