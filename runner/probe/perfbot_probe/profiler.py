"""torch's profiler, for stretches of a run. It opens and closes on the main thread, as it demands."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import threading
from typing import Any

from perfbot_probe import hooks


def span(name: str) -> Any:
    return sys.modules["torch"]._C._profiler._RecordFunctionFast(name)


def mark_cpp_kernels(module: Any) -> None:
    """The profiler does not see generated C++ kernels by itself."""

    def marked(name: str, kernel: Any) -> Any:
        def run(*args: Any) -> Any:
            with span(name):
                return kernel(*args)

        return run

    for name, value in list(vars(module).items()) if module else ():
        if name.startswith("cpp_") and callable(value):
            setattr(module, name, marked(name, value))


def _may_switch() -> bool:
    is_capturing = (cuda := hooks.cuda_if_started()) and cuda.is_current_stream_capturing()
    return threading.current_thread() is threading.main_thread() and not is_capturing


class Profiler:
    def __init__(self) -> None:
        self._open: Any = None
        self._closed: list[Any] = []
        self._has_given_way = self._is_starting = False
        hooks.after_import("torch.autograd.profiler", "kernel times", self._make_room)

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def _make_room(self, module: Any) -> None:
        """torch has one profiler at a time, and the script's own comes first."""

        def give_way(original: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._is_starting:
                self.close()
                self._has_given_way = True
            return original(*args, **kwargs)

        hooks.wrap(module.profile, "_prepare_trace", give_way)

    def open(self, *, on_gpu: bool, shapes: bool = False) -> None:
        if not (self._open or self._has_given_way) and _may_switch():
            devices = {"use_device": "cuda"} if on_gpu else {}
            profile = sys.modules["torch"].autograd.profiler.profile(use_kineto=True, record_shapes=shapes, **devices)
            self._is_starting = True
            try:
                self._open = profile.__enter__()
            finally:
                self._is_starting = False

    def close(self) -> None:
        if self._open is not None and _may_switch():
            profile, self._open = self._open, None
            profile.__exit__(None, None, None)
            with tempfile.TemporaryDirectory() as folder:
                profile.export_chrome_trace(path := os.path.join(folder, "trace.json"))
                with open(path, errors="replace") as file:
                    events = json.load(file, strict=False)["traceEvents"]
            self._closed.append([event for event in events if event.get("ph") == "X"])

    def traces(self) -> list[list[dict[str, Any]]]:
        """The events of each stretch."""
        self.close()
        return self._closed
