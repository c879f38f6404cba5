"""Capture the modules that Inductor generates, the lines they came from, and hand-written Triton kernels."""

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


def _choices() -> None:
    for key, module in modules.items():
        for name, tuner in vars(module).items() if module else ():
            if type(tuner).__name__.endswith("Autotuner") and len(tuner.launchers) == 1:
                hooks.facts.setdefault("tunings", {}).setdefault(key, {})[name] = {
                    "choice": autotune.choice_of(tuner.launchers[0].config),
                    "candidates": getattr(tuner, "perfbot_candidates", []),
                }


def _triton_kernel(kernel: Any) -> None:
    function = kernel.src.fn
    # A kernel from one of Inductor's worker processes comes without its Python function.
    if function.fn and not (function.fn.__module__ or "").startswith("torch._inductor.runtime"):
        hooks.facts.setdefault("handwritten", {})[kernel.name] = {
            "source": function.src,
            "registers": kernel.n_regs,
            "spills": kernel.n_spills,
            "shared_bytes": kernel.metadata.shared,
        }


def _loaded_on_device(original: Any, kernel: Any) -> Any:
    is_new = kernel.module is None
    result = original(kernel)
    if is_new and not re.match(r"triton_([a-z]{3}_fused|$)", kernel.name):
        hooks.attempt("hand-written Triton", _triton_kernel, kernel)
    return result


@functools.cache
def install_early() -> None:
    """Other modules import the hooked function by name, so a process that will fork has to hook it before they load."""
    hooks.after_import("torch._inductor.utils", "source lines", _note_origins)


def install() -> None:
    install_early()
    hooks.after_import(
        "torch._inductor.codecache",
        "generated code",
        lambda codecache: hooks.wrap(codecache.PyCodeCache, "load_by_key_path", _load),
    )
    hooks.after_import(
        "triton.compiler.compiler",
        "hand-written Triton",
        lambda compiler: hooks.wrap(compiler.CompiledKernel, "_init_handles", _loaded_on_device),
    )
    hooks.at_end("autotune choices", _choices)
