"""Record consecutive runs of one command, with the machine's speed around each, for `benchmarks.error_rates`."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from runner.formats.units import plain
from runner.metrics.read import read
from runner.metrics.values import summarise
from runner.sandboxes.machine import Machine


def _save(path: Path, machine: str, runs: list[dict[str, list[float]]]) -> None:
    for name in runs[0]:
        file = path.with_stem(f"{path.stem}-{'-'.join(plain(name).split())}") if len(runs[0]) > 1 else path
        head = {"machine": machine, "columns": ["cost", "loop_us_before", "loop_us_after"]}
        file.write_text(json.dumps({**head, "runs": [run[name] for run in runs if name in run]}) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="of several metrics, each gets a file with its name added")
    parser.add_argument("command", nargs="+")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--busy", action="store_true", help="keep a core busy during the third quarter of the runs")
    args = parser.parse_args()

    machine, runs, neighbour, deadline = Machine(()), [], None, time.monotonic() + args.seconds
    subprocess.run(args.command, capture_output=True, check=True)
    try:
        while len(runs) < args.runs and time.monotonic() < deadline:
            if args.busy and len(runs) == args.runs // 2:
                neighbour = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            if neighbour and len(runs) == args.runs * 3 // 4:
                neighbour.kill()
            before = machine.read().loop_us
            output = subprocess.run(args.command, capture_output=True, text=True, check=True).stdout
            after = machine.read().loop_us
            costs = {
                v.name: v.value if v.better == "lower" else 1 / v.value for v in summarise([read(output)]).values()
            }
            runs.append({name: [cost, round(before), round(after)] for name, cost in costs.items()})
            _save(args.file, machine.name, runs)
    finally:
        if neighbour:
            neighbour.kill()


if __name__ == "__main__":
    main()
