"""Capture the modules that Inductor generates, the lines they came from, and the autotuner's choices."""

from __future__ import annotations

import functools
import os
import re
from typing import Any

from perfbot_probe import autotune, hooks

modules: dict[str, Any] = {}  # by Inductor's key, in the order of loading
_origins: list[dict[str, Any]] = []  # of the kernels named since the last module


def _origin(utils: Any, schedule: Any, name: str) -> None:
    nodes = sorted(utils.aggregate_origins(schedule), key=lambda node: node.name)
    calls = [node for node in nodes if node.op == "call_function"]
    frames = [re.findall(r'File "(.+?)", line (\d+)', node.meta.get("stack_trace") or "") for node in calls]
    own = [[frame for frame in stack if "/torch/" not in frame[0]] or stack for stack in frames if stack]
    lines = list(dict.fromkeys("{}:{}".format(*stack[-1]) for stack in own))
    _origins.append({"name": name, "nodes": [node.name for node in calls], "lines": lines[:5]})


def _note_origins(utils: Any) -> None:
    def name_kernel(original: Any, schedule: Any, *args: Any, **kwargs: Any) -> Any:
        name = original(schedule, *args, **kwargs)
        hooks.attempt("source lines", _origin, utils, schedule, name)
        return name

    hooks.wrap(utils, "get_fused_kernel_name", name_kernel)


def _capture(key: str, path: str) -> None:
    with open(path, encoding="utf-8") as file:
        text = file.read()
    if key in modules or not re.search(r"^(\s*def call\(|call = )", text, re.MULTILINE) or "async_compile" not in text:
        return
    modules[key] = None
    hooks.save(f"module-{os.getpid()}-{len(modules):05}", {"key": key, "text": text, "origins": _origins})
    _origins.clear()
    if str(len(modules)) == os.environ.get("PB_STOP_AFTER"):  # a fingerprint needs the code, not its compilation
        hooks.log("stopped")
        hooks.finish()
        os._exit(1)


def _load(original: Any, key: str, path: str, *args: Any, **kwargs: Any) -> Any:
    hooks.attempt("generated code", _capture, key, path)
    module = original(key, path, *args, **kwargs)
    if key in modules:
        modules[key] = module
    return module


def tuners() -> list[tuple[str, str, Any]]:
    """What launches each generated Triton kernel, after its module's key and its name."""
    every = ((key, name, value) for key, module in modules.items() if module for name, value in vars(module).items())
    return [found for found in every if type(found[2]).__name__.endswith("Autotuner")]


def _choices() -> None:
    for key, name, tuner in tuners():
        if len(tuner.launchers) == 1:
            hooks.facts.setdefault("tunings", {}).setdefault(key, {})[name] = {
                "choice": autotune.choice_of(tuner.launchers[0].config),
                "candidates": getattr(tuner, "perfbot_candidates", []),
            }


@functools.cache
def install_early() -> None:
    """Other modules import the hooked function by name, so a process that will fork has to hook it before they load."""
    hooks.after_import("torch._inductor.utils", "source lines", _note_origins)


def install() -> None:
    install_early()
    hooks.wrap_on_import("torch._inductor.codecache.PyCodeCache.load_by_key_path", "generated code", _load)
    hooks.at_end("autotune choices", _choices)
