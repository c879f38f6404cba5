"""What perfbot adds to a timed run: to the process, and to the metric that it prints. Each beside the bare command."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runner.formats.events import Event, RunStarted
from runner.formats.settings import RunnerSettings
from runner.run_job import run_job
from tests.support.projects import History

BENCH = 'import timeit, lib\nprint(f"latency: {min(timeit.repeat(lib.cost, number=20000, repeat=5)) * 1e3:.4f} ms")\n'


def main(folder: Path) -> None:
    history = History(folder / "project", {"bench.py": BENCH, "lib/__init__.py": "def cost():\n    return 1\n"})
    extra_ms, bare_s, bare_printed, started = [], [], [], None

    def between_runs(event: Event) -> None:
        """perfbot announces each run, so the time between two announcements is all that one costs."""
        nonlocal started
        is_timed = isinstance(event, RunStarted) and event.message.facts["mode"] == "timed"
        if started and is_timed:
            extra_ms.append((time.perf_counter() - started - bare_s[-1]) * 1e3)
        began = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "bench.py"], cwd=history.path, text=True)
        bare_s.append(time.perf_counter() - began)
        bare_printed.append(float(printed.split()[1]))
        started = time.perf_counter() if is_timed else None

    settings = RunnerSettings(
        data_dir=folder, sandbox="local", max_pairs=60, no_change_percent=0.001, worthwhile_percent=50
    )
    report = run_job(history.job(history.first, history.fill(1)[0]), settings, between_runs)
    ours = [value for pair in report.metrics[0].pairs for value in pair]
    fastest = [statistics.quantiles(values, n=4)[0] for values in (ours, bare_printed)]
    print(f"{len(extra_ms)} runs: {statistics.median(extra_ms):.0f} ms more for each process, at the median")
    print(f"the printed metric's lower quartile: {fastest[0] / fastest[1] - 1:+.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
