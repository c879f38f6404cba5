"""Let runs import and compile side by side, and then give each in turn the GPU to itself.

A run stops at the gate before it first times anything on the GPU. perfbot_probe/gate.py is the other end.
"""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from runner.formats.problem import Check
from runner.kernels.capture import Choice
from runner.runs.run import Run
from runner.sandboxes.sandbox import is_disk_full

_LOOK_EVERY_S = 0.02


def wait_for_all(ended: Mapping[Path, Callable[[], bool]], check: Check, timeout_s: float) -> None:
    """Until each run, given by its folder for output, stands at the gate or has ended."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline and not any(map(is_disk_full, ended)):
        if not [out for out, has_ended in ended.items() if not (has_ended() or os.path.lexists(out / "run-waits"))]:
            return
        check()
        time.sleep(_LOOK_EVERY_S)


def let_through(out: Path, earlier: Sequence[Run]) -> None:
    """It is given the choices that the runs before it have drawn. Making a file in this way follows no link."""
    pins: dict[str, Choice] = {key: choice for run in reversed(earlier) for key, choice in run.capture.pins.items()}
    for name, text in (("run-pins", json.dumps(pins)), ("run-may-go", "")):
        with suppress(OSError), open(out / name, "x") as file:
            file.write(text)
