"""How often a small slowdown is found on a noisy machine, and how often identical sides raise an alarm."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from demo.make_history import write_history
from runner.formats.job import Job, Repro, Revision, Source, Span
from runner.formats.settings import RunnerSettings
from runner.run_job import run_job

_CPU_LIBRARY = """import torch

def work(x):
    for _ in range({count}):
        torch.mm(x, x)
"""
_CPU_SCRIPT = """import timeit
import torch
import lib

torch.set_num_threads(1)
x = torch.randn(96, 96)
lib.work(x)
print(f"latency: {timeit.timeit(lambda: lib.work(x), number=200) * 5:.4f} ms")
"""
# The kernel takes less time than the Python that launches it, so more calls of that Python are a slowdown of the host.
_GPU_LIBRARY = """import torch, triton
import triton.language as tl

@triton.jit
def double_kernel(source, target, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at, mask=at < size), mask=at < size)

@torch.library.custom_op("sample::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    double_kernel[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), BLOCK=1024)
    return out

def work(x):
    for _ in range({count}):
        double(x)
"""
_GPU_SCRIPT = """import torch
from triton.testing import do_bench
import lib

x = torch.randn(4096, device="cuda")
print(f"latency: {do_bench(lambda: lib.work(x), return_mode='median'):.4f} ms")
"""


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


def outcomes(folder: Path, percent: int, jobs: int, args: argparse.Namespace) -> str:
    library, script = (_GPU_LIBRARY, _GPU_SCRIPT) if args.gpu else (_CPU_LIBRARY, _CPU_SCRIPT)
    texts = [library.format(count=100), library.format(count=100 + percent) + "# The second commit.\n"]
    write_history(history := folder / str(percent), [("Change", {"lib/__init__.py": text.encode()}) for text in texts])
    before, after = subprocess.check_output(["git", "-C", history, "rev-parse", "main~", "main"], text=True).split()
    ends = Span(before=Revision(commit=before), after=Revision(commit=after))
    job = Job(
        source=Source(location=str(history)), repro=Repro(command="python b.py", files={"b.py": script}), ends=ends
    )
    settings = RunnerSettings(data_dir=folder, sandbox="local", shortcuts=not args.fresh)
    verdicts, started = Counter[str](), time.monotonic()
    for _ in range(jobs):
        report = run_job(job, settings)
        verdicts[report.verdict] += 1
        print(report.verdict, report.metrics[:1] and report.metrics[0].interval, report.method, file=sys.stderr)
    return f"+{percent}%: {dict(verdicts)}, {(time.monotonic() - started) / max(jobs, 1):.0f} s a job"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--percent", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=10)
    parser.add_argument("--identical-jobs", type=int, default=20)
    parser.add_argument("--neighbours", type=int, default=psutil.cpu_count(), help="by default, one for each core")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--fresh", action="store_true", help="with a fresh process for every run")
    parser.add_argument("--be-a-neighbour", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.be_a_neighbour:
        burst_forever()
    with tempfile.TemporaryDirectory() as name, neighbours(options.neighbours):
        print(outcomes(Path(name), options.percent, options.jobs, options), flush=True)
        print(outcomes(Path(name), 0, options.identical_jobs, options))
