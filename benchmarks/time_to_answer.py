"""Time to an answer on a planted history of torch, beside an earlier perfbot and the ways of doing it by hand.

Every contestant is a real process, and starts with empty compiler caches and a warm C++ toolchain.
"""

import argparse
import functools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import by_hand, torch_history
from benchmarks.torch_history import EXTRA_COPY, HOST_OVERHEAD, SPLIT_CAT, Change

ROOT = Path(__file__).parents[1]
CASES: dict[str, tuple[Change, str, int]] = {
    "search-code": (EXTRA_COPY, "demo/extra_copy.py", 64),
    "search-host": (HOST_OVERHEAD, "benchmarks/scripts/tiny_call.py", 64),
    "compare": (EXTRA_COPY, "demo/extra_copy.py", 1),
    "search-gpu": (SPLIT_CAT, "benchmarks/scripts/dense_cat.py", 64),
}


@dataclass(frozen=True)
class Contest:
    folder: Path
    history: Path
    script: Path
    good: str
    bad: str
    guilty: str

    @classmethod
    def of(cls, folder: Path, case: str, seed: int) -> "Contest":
        (change, script, size), history = CASES[case], folder / f"{case}-{seed}"
        guilty = torch_history.plant(history, change, size, random.Random(seed))
        commits = subprocess.check_output(["git", "-C", history, "rev-list", "--reverse", "main"], text=True).split()
        return cls(folder, history, ROOT / script, commits[0], commits[-1], commits[guilty])

    def perfbot_command(self, verb: str, options: list[str]) -> list[str]:
        thread = Path(tempfile.mkdtemp(dir=self.folder)) / "thread.md"
        thread.write_text(f"This got slower.\n\n```python\n{self.script.read_text()}```\n")
        ends = ["--base", self.good, "--head", self.bad]
        return [
            sys.executable,
            "-m",
            "perfbot",
            verb,
            str(thread),
            "--repo",
            str(self.history),
            *ends,
            "--json",
            *options,
        ]

    def perfbot(self, checkout: Path, options: list[str]) -> str:
        data_dir = str(self.folder / f"data-{checkout.name}")
        path = os.pathsep.join(filter(None, [str(checkout), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path, "PERFBOT_DATA_DIR": data_dir}
        command = self.perfbot_command("repro", options)
        report = json.loads(subprocess.run(command, cwd=checkout, env=environment, stdout=subprocess.PIPE).stdout)
        print(report["cause"], report["notes"], report["reason"], file=sys.stderr)
        if not report["metrics"]:
            return f"{report['verdict']}: {report['failure']}"
        is_right = [(c["commit"], len(c["hunks"])) for c in report["culprits"]] == [(self.guilty, 1)]
        stages = ", ".join(f"{stage} {seconds:.0f} s" for stage, seconds in report["method"]["seconds"].items())
        cause, ratio = report["cause"] and report["cause"]["kind"], report["metrics"][0]["ratio"]
        hunk = "the right hunk" if is_right else "NOT the right hunk"
        return f"ratio {ratio:.3f}, {hunk}, cause {cause}, {report['runs']} runs; {stages}"

    def trees(self, name: str) -> list[Path]:
        return [by_hand.checkout(self.history, end, self.folder / name / end) for end in (self.good, self.bad)]

    def git_bisect_run(self) -> str:
        tree = by_hand.checkout(self.history, self.bad, self.history.with_suffix(".bisect"))
        found = by_hand.git_bisect_run(tree, self.good, self.bad, self.script, 5)
        return "the right commit" if found == self.guilty else "a WRONG commit"

    def ten_runs(self) -> str:
        before, after = (by_hand.median_printed(tree, self.script, 10) for tree in self.trees("by-hand"))
        return f"ratio {after / before:.3f}"


def contestants(contest: Contest, case: str, args: argparse.Namespace) -> dict[str, Callable[[], str]]:
    found: dict[str, Callable[[], str]] = {"perfbot": functools.partial(contest.perfbot, ROOT, ["--sandbox", "local"])}
    if args.image and case == "compare":
        found["perfbot in Docker"] = functools.partial(contest.perfbot, ROOT, ["--image", args.image])
    if args.earlier and case != "compare":
        found["the earlier perfbot"] = functools.partial(contest.perfbot, args.earlier, ["--sandbox", "local"])
    if args.alone:
        return found
    if case != "compare":
        return {**found, "git bisect run, 5 runs a step": contest.git_bisect_run}
    return {
        **found,
        "ten runs a side": contest.ten_runs,
        "hyperfine": lambda: (
            f"ratio of process times {by_hand.hyperfine(contest.trees('hyperfine'), contest.script, 10)}"
        ),
        "asv": lambda: f"ratio {by_hand.asv(contest.trees('asv'), contest.script)}",
    }


def main(folder: Path, args: argparse.Namespace) -> None:
    if not args.cold:
        warm_up = Contest.of(folder, "compare", -1)
        by_hand.median_printed(warm_up.trees("warm-up")[0], warm_up.script, 1)
        for checkout in filter(None, (ROOT, args.earlier)):
            warm_up.perfbot(checkout, ["--sandbox", "local", "--budget", "60"])
    for case in args.cases:
        contest, ours_s = Contest.of(folder, case, args.seed), 0.0
        for name, compete in contestants(contest, case, args).items():
            started = time.monotonic()
            answer = compete()
            took_s = time.monotonic() - started
            ours_s = ours_s or took_s
            print(f"| {case} | {name} | {took_s:.0f} s | {took_s / ours_s:.2f}× | {answer} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["search-code", "search-host", "compare"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--earlier", type=Path, help="a checkout of another version of perfbot, for the searches")
    parser.add_argument("--image", help="also make the comparison in Docker, with this image")
    parser.add_argument("--alone", action="store_true", help="leave out the ways of doing it by hand")
    parser.add_argument("--cold", action="store_true", help="do not warm the C++ toolchain first")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        main(Path(name), parser.parse_args())
