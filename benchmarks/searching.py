"""Time until the confirmed culprit is shown, beside `git bisect run` with one run a step.

Each contestant is a real process that starts from a clone, with empty caches and a warm C++ toolchain.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import by_hand, torch_history

ROOT = Path(__file__).parents[1]
PLANTED = {
    "code": (torch_history.EXTRA_COPY, "demo/extra_copy.py"),
    "host": (torch_history.HOST_OVERHEAD, "benchmarks/scripts/tiny_call.py"),
    "gpu": (torch_history.SPLIT_CAT, "benchmarks/scripts/dense_cat.py"),
}


@dataclass(frozen=True)
class Case:
    history: Path
    script: Path
    good: str
    bad: str
    guilty: str

    @classmethod
    def planted(cls, history: Path, name: str, size: int = 64, seed: int = 0) -> "Case":
        change, script = PLANTED[name]
        guilty = torch_history.plant(history, change, size, random.Random(seed))
        commits = subprocess.check_output(["git", "-C", history, "rev-list", "--reverse", "main"], text=True).split()
        return cls(history, ROOT / script, commits[0], commits[-1], commits[guilty])

    def command(self, options: list[str], code: Path = ROOT) -> list[str]:
        """`code` is a checkout of perfbot."""
        start = f"import sys; sys.path[0] = {str(code)!r}; from perfbot.cli import main; main()"
        ends = [self.good, self.bad, "--repo", str(self.history)]
        return [sys.executable, "-c", start, "bisect", *ends, "--json", *options, "--", "python", self.script.name]


def with_perfbot(case: Case, data_dir: Path, options: list[str], code: Path = ROOT) -> tuple[float, float, str]:
    """The seconds until the culprit and until the whole answer, and what was found."""
    started, culprit_s = time.monotonic(), None
    environment = {**os.environ, "PERFBOT_DATA_DIR": str(data_dir)}
    with tempfile.TemporaryFile() as output:
        streams = {"stdout": output, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            case.command(options, code), cwd=case.script.parent, env=environment, **streams
        ) as process:
            for line in process.stderr:
                print(f"{time.monotonic() - started:6.1f} {line}", end="", file=sys.stderr)
                if f"{case.guilty[:7]} is" in line and "slower than its parent" in line:
                    culprit_s = culprit_s or time.monotonic() - started
        whole_s = time.monotonic() - started
        output.seek(0)
        report = json.load(output)
    print(report["cause"], report["notes"], report["reason"], report["failure"], file=sys.stderr)
    is_right = [culprit["commit"][: len(case.guilty)] for culprit in report["culprits"]] == [case.guilty]
    hunks = sum(len(culprit["hunks"]) for culprit in report["culprits"] if culprit.get("narrowed"))
    return culprit_s or whole_s, whole_s, f"{'right' if is_right else 'WRONG'}, {hunks} hunks, {report['runs']} runs"


def rival(name: str, case: Case, folder: Path, args: argparse.Namespace) -> float:
    """The seconds until the other contestant's last word."""
    if args.against != "git":
        _, seconds, answer = with_perfbot(
            case, folder / "earlier", ["--python", args.python], Path(args.against).resolve()
        )
        print(f"| {name} | the earlier perfbot | | {seconds:.0f} s | {answer} |", flush=True)
        return seconds
    tree, started = by_hand.checkout(case.history, case.bad, folder / f"{name}.bisect", args.python), time.monotonic()
    found = by_hand.git_bisect_run(tree, case.good, case.bad, case.script, args.python)
    seconds = time.monotonic() - started
    print(f"| {name} | git bisect run | {seconds:.0f} s | | {'right' if found.startswith(case.guilty) else 'WRONG'} |")
    return seconds


def contest(name: str, case: Case, folder: Path, args: argparse.Namespace) -> None:
    rival_s = 0 if args.against == "nothing" else rival(name, case, folder, args)
    ways = {"perfbot": ["--python", args.python]} | (
        {"perfbot in Docker": ["--image", args.image]} if args.image else {}
    )
    for way, options in ways.items():
        culprit_s, whole_s, answer = with_perfbot(case, folder / "data", options)
        times = f"{culprit_s:.0f} s" + (f", {rival_s / culprit_s:.2f}× as fast" if rival_s else "")
        times += f" | {whole_s:.0f} s" + (f", {whole_s / rival_s:.2f}× as long" if rival_s else "")
        print(f"| {name} | {way} | {times} | {answer} |", flush=True)


def main(folder: Path, args: argparse.Namespace) -> None:
    print("| history | way | to the culprit | to the hunk and the reason | answer |\n|---|---|--:|--:|---|")
    if args.real:
        repo, script, *commits = args.real
        contest(Path(script).stem, Case(Path(repo).resolve(), Path(script).resolve(), *commits), folder, args)
        return
    if args.planted != ["gpu"]:  # which compiles no C++
        warm_up = Case.planted(folder / "warm-up", "code", 1, -1)
        by_hand.median_printed(by_hand.checkout(warm_up.history, warm_up.good, folder / "tree"), warm_up.script, 1)
        with_perfbot(warm_up, folder / "data", ["--budget", "45"])
    for name in args.planted:
        contest(name, Case.planted(folder / name, name, seed=args.seed), folder, args)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--planted", nargs="+", choices=PLANTED, default=["code", "host"], help="among 64 commits of torch"
    )
    parser.add_argument(
        "--real", nargs=5, metavar=("REPO", "SCRIPT", "GOOD", "BAD", "CULPRIT"), help="in place of those"
    )
    parser.add_argument("--python", default=sys.executable, help="the measured environment")
    parser.add_argument("--image", help="also search in Docker, with this image")
    parser.add_argument("--against", default="git", help="`git`, `nothing`, or a checkout of an earlier perfbot")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        main(Path(scratch), parser.parse_args())
