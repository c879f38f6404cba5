"""The exit of a forked run, with Inductor's real compile workers."""

import os
import signal
import subprocess
import sys

import pytest

from runner.runs.workspace import PROBE

SCRIPT = """
from torch._inductor.async_compile import AsyncCompile, shutdown_compile_workers
from perfbot_probe import savings

savings.end_unused_compile_workers_at_once()
for wait in (AsyncCompile.use_process_pool, AsyncCompile.wait_pool_ready):
    wait()
    workers = AsyncCompile.process_pool().process
    shutdown_compile_workers()
    print(workers.returncode)
"""


@pytest.mark.slow
def test_workers_are_killed_only_while_they_start_and_leave_no_warning(tmp_path):
    environment = {**os.environ, "PB_OUT": str(tmp_path), "TORCHINDUCTOR_COMPILE_THREADS": "2"}
    ended = subprocess.run([sys.executable, "-c", SCRIPT], cwd=PROBE, env=environment, capture_output=True, text=True)
    assert ended.stdout.split() == [str(-signal.SIGKILL), "0"]
    assert "Traceback" not in ended.stderr and "SubprocPool" not in ended.stderr
