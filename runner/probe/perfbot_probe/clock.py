"""Stand in for the clocks that benchmarks read, to see when a script times something and to stop them while it waits.

A read counts as the script's if it comes from the repro's own code, or from a timer that torch did not call for itself.
"""

from __future__ import annotations

import functools
import sys
import time

from perfbot_probe import hooks, places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_TIMERS = (
    "<timeit-src>", "<magic-timeit>", "/timeit.py", "/torch/utils/benchmark/", "/triton/testing.py",
    "/pytest_benchmark/fixture.py", "/asv_runner/benchmarks/",
)  # fmt: skip

now_s = time.perf_counter  # never stopped
# Each is given the frame that reads, and the CUDA event if it is one. What they do is kept off the script's clocks.
on_read: list[Callable[[Any, Any], None]] = []
on_elapsed: list[Callable[[Any, Any, float], None]] = []  # each is given two events, and the seconds between them
stopped_s = 0.0  # for which the process and its GPU stood still
hidden_s = 0.0  # that the probe worked for, while the GPU went on
read_at_s = 0.0  # the script's time at its latest read
is_busy = False  # the clock is being read or moved, so a signal's handler has to leave it alone
_kinds: dict[str, str] = {}


def own_s() -> float:
    """The time as the script sees it."""
    return now_s() - stopped_s - hidden_s


def kind_of(file: str) -> str:
    if file not in _kinds:
        is_timer = any(part in file for part in _TIMERS)
        _kinds[file] = "timer" if is_timer else "library" if places.is_library(file) else "own"
    return _kinds[file]


def _is_the_scripts(frame: Any) -> bool:
    if (kind := kind_of(frame.f_code.co_filename)) != "timer":
        return kind == "own"
    while frame.f_back and (kind_of(file := frame.f_code.co_filename) == "timer" or places.is_probe(file)):
        frame = frame.f_back
    return not str(frame.f_globals.get("__name__")).startswith(("torch.", "triton."))


def _note_read(frame: Any, event: Any) -> None:
    global hidden_s, is_busy, read_at_s
    if frame and not is_busy and _is_the_scripts(frame):
        is_busy = True
        read_at_s = own_s()
        try:
            for listener in on_read:
                listener(frame, event)
        finally:
            hidden_s, is_busy = now_s() - stopped_s - read_at_s, False


def on_collection(listener: Callable[[float], None]) -> None:
    """The listener is given the seconds of each garbage collection, during which signals' handlers hold back."""
    import gc

    began: list[tuple[float, bool]] = []

    def note(phase: str, _: Any) -> None:
        global is_busy
        if phase == "start":
            began.append((own_s(), is_busy))
            is_busy = True
        elif began:
            began_s, was_busy = began.pop()
            if not was_busy:
                listener(own_s() - began_s)
            is_busy = was_busy

    hooks.hide_from_dynamo(note)
    gc.callbacks.append(note)


def _stand_in(real: Any, per_second: int) -> Any:
    """An object and not a function, so that it does not become a method where a class keeps it."""

    def read(self: Any) -> Any:
        _note_read(sys._getframe().f_back, None)
        while True:  # a signal's handler may move the offset between the two lines
            offset_s = stopped_s + hidden_s
            value = real()
            if offset_s == stopped_s + hidden_s:
                return value - (offset_s if per_second == 1 else int(offset_s * per_second))

    hooks.hide_from_dynamo(read)
    disguise = {"__call__": read, "__repr__": lambda _: repr(real), "__reduce_ex__": lambda *_: real.__name__}
    clock = type("builtin_function_or_method", (), {**disguise, "__class__": type(real)})()
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__self__", "__text_signature__"):
        setattr(clock, name, getattr(real, name))
    return clock


def _stop_cuda_events(streams: Any) -> None:
    event = streams.Event
    real_record, real_elapsed = event.record, event.elapsed_time

    @functools.wraps(real_record)
    def record(self: Any, *args: Any, **kwargs: Any) -> Any:
        global is_busy
        _note_read(sys._getframe().f_back, self)
        is_busy, self.perfbot_stopped_s = True, stopped_s
        try:
            return real_record(self, *args, **kwargs)
        finally:
            is_busy = False

    @functools.wraps(real_elapsed)
    def elapsed_time(self: Any, end_event: Any) -> Any:
        waited_s = getattr(end_event, "perfbot_stopped_s", 0) - getattr(self, "perfbot_stopped_s", 0)
        elapsed_ms = real_elapsed(self, end_event) - waited_s * 1e3
        for listener in on_elapsed:
            listener(self, end_event, elapsed_ms / 1e3)
        return elapsed_ms

    event.record, event.elapsed_time = record, elapsed_time


@functools.cache
def install() -> None:
    for name in ("perf_counter", "monotonic", "time"):
        setattr(time, name, _stand_in(getattr(time, name), 1))
        setattr(time, f"{name}_ns", _stand_in(getattr(time, f"{name}_ns"), 10**9))
    hooks.hide_from_dynamo(_note_read)
    hooks.after_import("torch.cuda.streams", "CUDA event timing", _stop_cuda_events)


def install_rare_ones() -> None:
    """Only a recording replaces these, to find the timed region, since that reaches into a built-in class."""
    import ctypes
    import datetime
    import gc

    real_now = datetime.datetime.__dict__["now"]

    def now(cls: Any, tz: Any = None) -> Any:
        _note_read(sys._getframe().f_back, None)
        return real_now(cls, tz) - datetime.timedelta(seconds=stopped_s + hidden_s)

    gc.get_referents(datetime.datetime.__dict__)[0]["now"] = classmethod(now)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime.datetime))
    hooks.hide_from_dynamo(now)
    for name in ("process_time", "thread_time"):
        setattr(time, name, _stand_in(getattr(time, name), 1))
