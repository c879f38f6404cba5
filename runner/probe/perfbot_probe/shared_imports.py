"""Import the libraries that all commits share, and start each commit's parent from there.

The runner swaps the files of the tree while this process is idle. Its orders and answers are those of `forks.py`:

    leave            idle      the commit's parent ends
    a start, as JSON ready     another one has reached its fork point
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from contextlib import suppress

from perfbot_probe import hooks, places, savings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _has_own_code(since: int) -> bool:
    files = (str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())[since:])
    return any(file.startswith(f"{places.TREE}/") or places.is_under_test(file) for file in files)


def _load(names: list[str]) -> None:
    """A library may import the project. Python cannot unload that, so the process starts anew with fewer."""
    for at, name in enumerate(names[: int(os.environ.pop("PB_SHARED_UP_TO", len(names)))]):
        loaded = len(sys.modules)
        with suppress(Exception):
            importlib.import_module(name)
        if _has_own_code(loaded):
            os.execve(sys.executable, sys.orig_argv, {**os.environ, "PB_PARENT": "1", "PB_SHARED_UP_TO": str(at)})


def redirect(prefix: str) -> None:
    for number, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(file := os.open(f"{hooks.OUT}/{prefix}-{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), number)
        os.close(file)


def serve(plan: dict[str, Any]) -> None:
    """It returns only in a commit's parent."""
    _load(plan["shared"])
    if "torch" in sys.modules and not places.is_under_test(str(sys.modules["torch"].__file__)):
        savings.do_what_every_run_would(plan["preload"])
    sys.stdout.flush()
    sys.stderr.flush()
    own_events = os.path.getsize(f"{hooks.OUT}/events")
    with open(f"{hooks.OUT}/orders") as orders, open(f"{hooks.OUT}/answers", "w", buffering=1) as answers:
        while True:
            os.truncate(f"{hooks.OUT}/events", own_events)
            pid = hooks.fork()
            if not pid:
                break
            os.waitpid(pid, 0)
            answers.write("idle\n")
            os.environ.update(json.loads(orders.readline() or os._exit(0))["env"])
    redirect("start")
    importlib.invalidate_caches()
