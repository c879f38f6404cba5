"""Record consecutive runs of one command, with the machine's speed around each, for `benchmarks.error_rates`."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from runner.measure.machine import Machine
from runner.measure.output.read import read
from runner.measure.values import summarise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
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
            value = next(iter(summarise([read(output)]).values()))
            runs.append([value.value if value.better == "lower" else 1 / value.value, round(before), round(after)])
    finally:
        if neighbour:
            neighbour.kill()
    args.file.write_text(
        json.dumps({"machine": machine.name, "columns": ["cost", "loop_us_before", "loop_us_after"], "runs": runs})
        + "\n"
    )


if __name__ == "__main__":
    main()
