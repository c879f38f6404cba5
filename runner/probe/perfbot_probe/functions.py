"""Count the calls of Python functions over one scope of the run.

calls: from the first warm call of a compiled graph on, less any compiling. compile: only the compiling.
script: all but imports and the start of CUDA. process: everything.
"""

from __future__ import annotations

import cProfile
import os
import sys
import threading
from typing import Any

from perfbot_probe import compiling, hooks

WARM_UP_CALLS = 2  # the first calls of a graph tune its kernels and record its CUDA graph
_MOST_FUNCTIONS = 20_000


def install(scope: str) -> None:
    profile = cProfile.Profile(builtins=False)
    calls: dict[int, int] = {}
    running = False

    def switch(on: bool) -> None:
        nonlocal running
        if on != running and threading.current_thread() is threading.main_thread():
            running = on
            profile.enable(builtins=False) if on else profile.disable()

    def call_graph(original: Any, graph: Any, *args: Any) -> Any:
        calls[id(graph)] = calls.get(id(graph), 0) + 1
        if not running and calls[id(graph)] > WARM_UP_CALLS:
            switch(True)
        return original(graph, *args)

    def unprofiled(original: Any, *args: Any) -> Any:
        was_running = running
        switch(False)
        try:
            return original(*args)
        finally:
            switch(was_running)

    def start_cuda(original: Any) -> Any:
        return original() if sys.modules["torch"].cuda.is_initialized() else unprofiled(original)

    def save() -> None:
        switch(False)
        entries: list[Any] = sorted(profile.getstats(), key=lambda entry: -entry.totaltime)
        hooks.facts["profiled_calls"] = max(max(calls.values(), default=0) - WARM_UP_CALLS, 0)
        hooks.facts["main_file"] = os.path.abspath(sys.argv[0])
        hooks.facts["functions"] = [
            {
                "file": code.co_filename,
                "name": getattr(code, "co_qualname", code.co_name),
                "calls": entry.callcount,
            }
            for entry in entries[:_MOST_FUNCTIONS]
            if not isinstance(code := entry.code, str) and "perfbot_probe" not in code.co_filename
        ]

    if scope == "calls":
        compiling.watch("Python profile", lambda: switch(False), lambda: None)
        compiling.around_graph_calls("Python profile", call_graph)
    elif scope == "compile":
        compiling.watch("Python profile", lambda: switch(True), lambda: switch(False))
    if scope in ("script", "compile"):
        hooks.wrap(sys.modules["_frozen_importlib"], "_find_and_load", unprofiled)
        hooks.after_import("torch", "Python profile", lambda torch: hooks.wrap(torch.cuda, "_lazy_init", start_cuda))
    hooks.at_end("Python profile", save)
    switch(scope in ("script", "process"))
