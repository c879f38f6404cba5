"""A timer that interrupts the main thread. It has a signal of its own, so the script's alarms go on working."""

from __future__ import annotations

import ctypes
import signal
import threading

from perfbot_probe import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MONOTONIC, _TO_ONE_THREAD = 1, 4  # Linux's CLOCK_MONOTONIC and SIGEV_THREAD_ID


class Alarm:
    def __init__(self, on_ring: Callable[[Any], None]) -> None:
        """`on_ring` is given the frame that was running. Python calls it only once a native call has returned."""

        def ring(_: int, frame: Any) -> None:
            hooks.attempt("the account", on_ring, frame)

        self._library, self._timer, self._when = ctypes.PyDLL("librt.so.1"), ctypes.c_void_p(), (ctypes.c_long * 4)()
        number = signal.SIGRTMIN + 7
        event = (ctypes.c_int * 16)(0, 0, number, _TO_ONE_THREAD, threading.get_native_id())
        if self._library.timer_create(_MONOTONIC, event, ctypes.byref(self._timer)):
            raise OSError("no timer")
        hooks.hide_from_dynamo(ring)
        signal.signal(number, ring)

    def set(self, seconds: float) -> None:
        """Zero stops it."""
        self._when[2], self._when[3] = divmod(int(seconds * 1e9), 10**9)
        self._library.timer_settime(self._timer, 0, self._when, None)
