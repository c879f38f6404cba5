"""Time each kernel with torch's profiler: per call of a compiled graph, or per launch where there is none."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import threading
from collections import Counter
from typing import Any

from perfbot_probe import clock, compiling, generated, hooks, trace
from perfbot_probe.functions import WARM_UP_CALLS

# The first calls under the profiler can be slow ones, so a quick graph gets many. The trace stays small all the same.
_LEAST_CALLS, _MOST_CALLS, _ENOUGH_S = 30, 1000, 0.3
_EAGER_LIMIT_S = 20  # of a script without graphs; its trace grows by megabytes a second


class _Window:
    """One stretch of profiling. It opens and closes on the main thread, as the profiler demands."""

    def __init__(self) -> None:
        self.profiler: Any = None
        self.closed: list[Any] = []
        self.has_given_way = self.is_starting = False

    def give_way(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """torch has one profiler at a time, and the script's own comes first."""
        if not self.is_starting:
            self.close()
            self.has_given_way = True
        return original(*args, **kwargs)

    def open(self, *, host: bool) -> None:
        if self.profiler is None and not self.has_given_way and threading.current_thread() is threading.main_thread():
            torch = sys.modules["torch"]
            kinds = torch.profiler.ProfilerActivity
            activities = [*[kinds.CPU] * host, *[kinds.CUDA] * torch.cuda.is_initialized()]
            profiler = torch.profiler.profile(activities=activities)
            self.is_starting = True
            profiler.start()
            self.is_starting = False
            self.profiler = profiler

    def close(self) -> None:
        if self.profiler is not None and threading.current_thread() is threading.main_thread():
            profiler, self.profiler = self.profiler, None
            profiler.stop()
            with tempfile.TemporaryDirectory() as folder:
                profiler.export_chrome_trace(path := os.path.join(folder, "trace.json"))
                with open(path, errors="replace") as file:
                    self.closed.append(json.load(file, strict=False)["traceEvents"])


def _span(name: str) -> Any:
    return sys.modules["torch"]._C._profiler._RecordFunctionFast(name)


def _mark_cpp_kernels(module: Any) -> None:
    """The profiler does not see generated C++ kernels by itself."""

    def marked(name: str, kernel: Any) -> Any:
        def run(*args: Any) -> Any:
            with _span(name):
                return kernel(*args)

        return run

    for name, value in list(vars(module).items()) if module else ():
        if name.startswith("cpp_") and callable(value):
            setattr(module, name, marked(name, value))


def _per_call(window: _Window) -> None:
    calls: Counter[str] = Counter()
    profiled: Counter[str] = Counter()
    first_s: dict[str, float] = {}
    in_window: set[str] = set()

    def has_enough(key: str) -> bool:
        return profiled[key] >= _MOST_CALLS or (
            profiled[key] >= _LEAST_CALLS and clock.now_s() - first_s[key] > _ENOUGH_S
        )

    def call_graph(original: Any, graph: Any, *args: Any) -> Any:
        key = graph.cache_key
        calls[key] += 1
        if calls[key] == 1:
            hooks.attempt("kernel times", _mark_cpp_kernels, generated.modules.get(key))
        if calls[key] <= WARM_UP_CALLS:
            return original(graph, *args)
        if window.profiler and (all(map(has_enough, (key, *in_window))) or profiled[key] > 2 * _MOST_CALLS):
            hooks.attempt("kernel times", window.close)
        if not window.profiler and not has_enough(key):
            in_window.clear()
            hooks.attempt("kernel times", lambda: window.open(host=True))
        if not window.profiler:
            return original(graph, *args)
        profiled[key] += 1
        first_s.setdefault(key, clock.now_s())
        in_window.add(key)
        with _span(trace.CALL + key):
            return original(graph, *args)

    compiling.watch("kernel times", window.close, lambda: None)
    compiling.around_graph_calls("kernel times", call_graph)


def _per_launch(window: _Window, on_gpu: bool) -> None:
    def start(torch: Any) -> None:
        if on_gpu:
            hooks.wrap(torch.cuda, "_lazy_init", initialise)
            return
        import signal

        window.open(host=True)
        signal.signal(signal.SIGALRM, lambda *_: hooks.attempt("kernel times", window.close))
        signal.alarm(_EAGER_LIMIT_S)

    def initialise(original: Any) -> None:
        was_ready = sys.modules["torch"].cuda.is_initialized()
        original()
        if not was_ready and sys.modules["torch"].cuda.is_initialized():
            hooks.attempt("kernel times", lambda: window.open(host=False))

    hooks.after_import("torch", "kernel times", start)
    if on_gpu:
        hooks.after_import("triton.runtime.autotuner", "kernel times", lambda module: _skip_trials(window, module))


def _skip_trials(window: _Window, autotuner: Any) -> None:
    """`triton.autotune` launches every candidate under the kernel's one name, and far more often than the script."""
    is_paused = False

    def trial(original: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal is_paused
        is_paused = is_paused or window.profiler is not None
        hooks.attempt("kernel times", window.close)
        return original(*args, **kwargs)

    def launch(original: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal is_paused
        result = original(*args, **kwargs)
        if is_paused:
            is_paused = False
            hooks.attempt("kernel times", lambda: window.open(host=False))
        return result

    hooks.wrap(autotuner.Autotuner, "_bench", trial)
    hooks.wrap(autotuner.Autotuner, "run", launch)


def install() -> None:
    window, scope = _Window(), os.environ.get("PB_KERNELS")
    hooks.after_import(
        "torch.autograd.profiler", "kernel times", lambda m: hooks.wrap(m.profile, "_prepare_trace", window.give_way)
    )
    _per_call(window) if scope == "calls" else _per_launch(window, scope == "gpu")

    def save() -> None:
        window.close()
        if window.closed:
            handwritten = hooks.facts.get("handwritten", ())
            hooks.facts["profile"] = (
                trace.per_call(window.closed) if scope == "calls" else trace.per_launch(window.closed, handwritten)
            )

    hooks.at_end("kernel times", save)
