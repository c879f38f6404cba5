"""Time to an answer, beside other methods, on real runs of a planted history of torch.

The other methods make their runs in perfbot's lab, so they have its overlays, bytecode and shared kernels too.
"""

import argparse
import functools
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import peers, torch_history
from benchmarks.torch_history import EXTRA_COPY, HOST_OVERHEAD, Change
from runner.compare.trial import cost
from runner.formats.job import Job, Repro, Revision, Source, Span
from runner.formats.settings import RunnerSettings
from runner.run_job import open_lab, run_job

_ROOT = Path(__file__).parents[1]
CASES: dict[str, tuple[Change, str, int]] = {
    "code": (EXTRA_COPY, "demo/extra_copy.py", 256),
    "host": (HOST_OVERHEAD, "benchmarks/scripts/tiny_call.py", 256),
    "compare": (EXTRA_COPY, "benchmarks/scripts/small_copy.py", 1),
    "compare-gpu": (EXTRA_COPY, "benchmarks/scripts/gpu_copy.py", 1),
}
_ASV_ROUNDS = 2  # the processes that asv starts for each commit by default
Cost = Callable[[int, int], float]  # a commit's position and a number of runs, to their median cost in logs


@dataclass(frozen=True)
class Contest:
    job: Job
    settings: RunnerSettings
    commits: list[str]
    guilty: int

    @contextmanager
    def runs(self) -> Iterator[Cost]:
        """A commit's first run compiles, and counts as one of its runs."""
        with open_lab(self.job, self.settings, "peer", lambda _: None, threading.Event()) as (builder, lab, _):
            assert self.job.ends
            recipe = next(builder.recipes(self.job.ends))

            @functools.cache
            def median_cost(position: int, count: int) -> float:
                build = recipe.make(Revision(commit=self.commits[position]))
                made = [lab.cold(build, seeded=True), *(lab.timed(build) for _ in range(count - 1))]
                key, like = next(iter(made[0].values.items()))
                return statistics.median(cost(run, key, like) or 0.0 for run in made)

            yield median_cost

    def peer_search(self, search: Callable[[int, Callable[[int], float]], int], runs: int) -> tuple[float, bool]:
        """As for perfbot, measuring the ends is not part of the search's time."""
        size = len(self.commits) - 1
        with self.runs() as median_cost:
            for end in (0, size):
                median_cost(end, runs)
            started = time.monotonic()
            found = search(size, lambda position: median_cost(position, runs))
            return time.monotonic() - started, found == self.guilty


def _contest(folder: Path, case: str, seed: int) -> Contest:
    change, script, size = CASES[case]
    history = folder / f"{case}-{seed}"
    guilty = torch_history.plant(history, change, size, random.Random(seed))
    commits = subprocess.check_output(["git", "-C", history, "rev-list", "--reverse", "main"], text=True).split()
    job = Job(
        source=Source(location=str(history)),
        repro=Repro(command="python repro.py", files={"repro.py": (_ROOT / script).read_text()}),
        ends=Span(before=Revision(commit=commits[0]), after=Revision(commit=commits[-1])),
        search=size > 1,
    )
    return Contest(job, RunnerSettings(data_dir=folder, sandbox="local"), commits, guilty)


def _tell(sentence: str) -> None:
    print(time.strftime("%T"), sentence, file=sys.stderr)


def searching(contest: Contest) -> str:
    report = run_job(contest.job, contest.settings, _tell)
    assert report.method, report.failure
    seconds, is_right = report.method.seconds, [c.commit for c in report.culprits] == [contest.commits[contest.guilty]]
    searches = {
        "perfbot": (seconds["search"], is_right),
        "git bisect run": contest.peer_search(peers.bisect_by_nearer_end, 5),
        "asv find": contest.peer_search(peers.asv_find, _ASV_ROUNDS),
    }
    times = ", ".join(f"{name} {s:.0f} s ({'right' if right else 'wrong'})" for name, (s, right) in searches.items())
    stages = ", ".join(f"{stage} {s:.0f} s" for stage, s in seconds.items())
    ratio = searches["git bisect run"][0] / seconds["search"]
    return f"{times}: {ratio:.1f}× the first. perfbot in all {sum(seconds.values()):.0f} s: {stages}"


def comparing(contest: Contest) -> str:
    started = time.monotonic()
    report = run_job(contest.job, contest.settings, _tell)
    ours_s, started = time.monotonic() - started, time.monotonic()
    _tell(f"perfbot took {ours_s:.0f} s and {report.runs} runs. Now by hand")
    with contest.runs() as median_cost:
        for side in (0, 1):
            median_cost(side, 10)
    theirs_s = time.monotonic() - started
    answer = f"{report.verdict} by {report.metrics[0].ratio - 1:.0%}, cause {report.cause and report.cause.kind}"
    return f"perfbot {ours_s:.0f} s ({report.runs} runs; {answer}), by hand {theirs_s:.0f} s: {theirs_s / ours_s:.2f}×"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["code", "host", "compare"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        with _contest(Path(name), args.cases[-1], -1).runs() as warm_up:
            warm_up(0, 1)  # so that nobody pays for the toolchain's set-up
        for seed, case in ((seed, case) for seed in args.seeds for case in args.cases):
            contest = _contest(Path(name), case, seed)
            print(f"{case}, seed {seed}: {(searching if contest.job.search else comparing)(contest)}", flush=True)
