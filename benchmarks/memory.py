"""The peak memory of a whole job, all its processes together, beside that of one run of the repro."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.searching import Case


def peak_mib(command: list[str], **environment: str) -> float:
    """A page that several processes share is counted once."""
    peak = 0
    with psutil.Popen(command, env={**os.environ, **environment}, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(one.memory_full_info().pss for one in (process, *process.children(recursive=True)))
                )
            time.sleep(0.1)
    return peak / 2**20


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        case = Case.planted(Path(name) / "history", "code")
        os.chdir(case.script.parent)
        cold, warm = (peak_mib([sys.executable, str(case.script)], TORCHINDUCTOR_CACHE_DIR=f"{name}/c") for _ in "ab")
        job = peak_mib(case.command([]), PERFBOT_DATA_DIR=f"{name}/data")
        print(f"the job {job:.0f} MiB: {job / cold:.2f}× a cold run ({cold:.0f} MiB), {job / warm:.2f}× a warm one")
