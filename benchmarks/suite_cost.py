"""What comparing a project's own suite costs, against running it once on each side."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import by_hand


def main(folder: Path, args: argparse.Namespace) -> None:
    once_s = 0.0
    for side in ("before", "after"):
        tree = by_hand.checkout(args.repo, getattr(args, side), folder / side, args.python)
        path = os.pathsep.join([str(Path(args.python).parent), os.environ["PATH"]])
        environment, started = {**by_hand.environment(tree), "PATH": path}, time.monotonic()
        subprocess.run(args.command, shell=True, cwd=tree, env=environment, stdout=sys.stderr, check=True)
        once_s += time.monotonic() - started
    options, started = ["--repo", args.repo, "--python", args.python, "--json"], time.monotonic()
    command = [sys.executable, "-m", "perfbot", "compare", args.before, args.after, *options, "--", args.command]
    done = subprocess.run(command, env={**os.environ, "PERFBOT_DATA_DIR": str(folder / "data")}, stdout=subprocess.PIPE)
    report, ours_s = json.loads(done.stdout), time.monotonic() - started
    print(f"Once a side took {once_s:.0f} s, and perfbot {ours_s:.0f} s, which is {ours_s / once_s:.1f} times as long.")
    for metric in report["metrics"]:
        if metric["verdict"] in ("slower", "faster"):
            print(metric["name"], metric["verdict"], f"{metric['ratio']:.2f}")
    print(json.dumps({key: report[key] for key in ("verdict", "suite", "failure", "notes", "method")}, indent=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path)
    for name in ("before", "after", "command"):
        parser.add_argument(name)
    parser.add_argument("--python", default=sys.executable, help="the measured environment")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args())
