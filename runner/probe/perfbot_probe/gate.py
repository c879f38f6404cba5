"""Wait for the GPU before anything is timed on it. runner/runs/gate.py is the other end."""

from __future__ import annotations

import os
import time

from perfbot_probe import autotune, clock, hooks, toolchain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOOK_EVERY_S = 0.02
_has_passed = False


def _wait() -> None:
    open(f"{hooks.OUT}/run-waits", "w").close()
    while not os.path.exists(f"{hooks.OUT}/run-may-go"):
        time.sleep(_LOOK_EVERY_S)
    autotune.read_pins()


def _pass(*_: Any) -> None:
    """The wait counts on none of the script's clocks, and neither as compile time nor as the process's."""
    global _has_passed
    if not _has_passed and (cuda := hooks.cuda_if_started()) and not cuda.is_current_stream_capturing():
        _has_passed = True
        cuda.synchronize()
        began_s = clock.now_s()
        toolchain.as_set_up(_wait)
        hooks.facts["waited_s"] = clock.now_s() - began_s
        clock.hidden_s += hooks.facts["waited_s"]


def _after_passing(original: Any, *args: Any, **kwargs: Any) -> Any:
    _pass()
    return original(*args, **kwargs)


def install() -> None:
    """Every tuner, and every pass that chooses by benchmark, times with CUDA's events."""
    clock.on_read.insert(0, _pass)
    hooks.hide_from_dynamo(_pass)
    hooks.wrap_on_import("torch.cuda.streams.Event.__new__", "gate", _after_passing)
    for name in ("benchmark_all_configs", "coordinate_descent_tuning"):  # before they look for a pinned choice
        hooks.wrap_on_import(
            f"torch._inductor.runtime.triton_heuristics.CachingAutotuner.{name}", "gate", _after_passing
        )
