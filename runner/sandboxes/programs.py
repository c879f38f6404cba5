"""Run one of the runner's own programs, such as git or uv, in a way that a cancelled job can interrupt."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.formats.problem import Check, Problem

_TIMEOUT_S = 3600  # a first clone of PyTorch, or a CUDA wheel, on a slow line
_CHECK_EVERY_S = 0.25


def run_program(
    argv: Sequence[str | Path], env: Mapping[str, str], check: Check, stdin: bytes | None = None
) -> subprocess.CompletedProcess[bytes]:
    deadline, pipe = time.monotonic() + _TIMEOUT_S, subprocess.PIPE
    with subprocess.Popen(
        argv, env=env, stdin=pipe if stdin else subprocess.DEVNULL, stdout=pipe, stderr=pipe
    ) as child:
        try:
            if stdin:  # `communicate` stops feeding a child once it has timed out, and these calls are local and short
                return subprocess.CompletedProcess(argv, *_ended(child, stdin, None))
            while time.monotonic() < deadline:
                try:
                    return subprocess.CompletedProcess(argv, *_ended(child, None, _CHECK_EVERY_S))
                except subprocess.TimeoutExpired:
                    check()
        finally:
            child.kill()
    raise Problem("program_timed_out", program=Path(argv[0]).name, timeout_s=_TIMEOUT_S)


def _ended(child: subprocess.Popen[bytes], stdin: bytes | None, timeout_s: float | None) -> tuple[int, bytes, bytes]:
    stdout, stderr = child.communicate(stdin, timeout_s)
    return child.returncode, stdout, stderr
