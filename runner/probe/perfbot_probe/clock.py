"""Stand in for the clocks that benchmarks read, to see when a script times something and to stop them while it waits.

A read counts as the script's if it comes from the repro's own code, or from a timer that the repro called.
"""

from __future__ import annotations

import os
import sys
import time

from perfbot_probe import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_TIMERS = ("<timeit-src>", "/timeit.py", "/torch/utils/benchmark/", "/triton/testing.py")
_LIBRARIES = ("<frozen", "/site-packages/", "/dist-packages/", "/torch/", "/store/", "/caches/", "/perfbot_probe/")
now_s = time.perf_counter  # never stopped
on_read: list[Callable[[bool], None]] = []  # each is told whether the read was a CUDA event
stopped_s = 0.0
is_being_read = False  # so that a turn does not end in the middle of a read
_is_script: dict[str, bool] = {}


def is_library(file: str) -> bool:
    return file.startswith(os.path.dirname(os.__file__)) or any(part in file for part in _LIBRARIES)


def _note_read(frame: Any, is_event: bool) -> None:
    if (file := frame.f_code.co_filename) not in _is_script:
        _is_script[file] = any(part in file for part in _TIMERS) or not is_library(file)
    if _is_script[file]:
        for listener in on_read:
            listener(is_event)


class _Clock:
    """An object and not a function, so that it does not become a method where a class keeps it."""

    def __init__(self, real: Any, per_second: int) -> None:
        self._real, self._per_second, self.__name__ = real, per_second, real.__name__

    def __call__(self) -> Any:
        global is_being_read
        is_being_read = True
        _note_read(sys._getframe(1), False)
        value = self._real() - (stopped_s if self._per_second == 1 else int(stopped_s * self._per_second))
        is_being_read = False
        return value


def _stop_cuda_events(streams: Any) -> None:
    event = streams.Event
    real_record, real_elapsed = event.record, event.elapsed_time

    def record(self: Any, *args: Any, **kwargs: Any) -> Any:
        global is_being_read
        is_being_read = True
        _note_read(sys._getframe(1), True)
        self.perfbot_stopped_s = stopped_s
        result = real_record(self, *args, **kwargs)
        is_being_read = False
        return result

    def elapsed_time(self: Any, end: Any) -> Any:
        waited_s = getattr(end, "perfbot_stopped_s", 0) - getattr(self, "perfbot_stopped_s", 0)
        return real_elapsed(self, end) - waited_s * 1e3

    event.record, event.elapsed_time = record, elapsed_time


def install() -> None:
    if isinstance(time.perf_counter, _Clock):
        return
    for name in ("perf_counter", "monotonic", "time"):
        setattr(time, name, _Clock(getattr(time, name), 1))
        setattr(time, f"{name}_ns", _Clock(getattr(time, f"{name}_ns"), 10**9))
    hooks.after_import("torch.cuda.streams", "CUDA event timing", _stop_cuda_events)
    hooks.hide_from_dynamo(_Clock.__call__, _note_read)
