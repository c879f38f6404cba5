"""Choose the hooks for this run's mode. A timed run gets none that would act inside its timed loop."""

from __future__ import annotations

import atexit
import os
import sys

from perfbot_probe import autotune, bytecode, hooks, toolchain, tuner_clock


def _peak_device_memory() -> None:
    torch = sys.modules.get("torch")
    if torch and hasattr(torch, "cuda") and torch.cuda.is_initialized():
        hooks.facts["peak_device_bytes"] = torch.cuda.max_memory_allocated()


def start(mode: str) -> None:
    hooks.log("started")
    bytecode.install()
    sys.meta_path.insert(0, hooks.Finder(os.environ.get("PB_PACKAGES", "").split(",")))
    toolchain.install()
    autotune.install()
    tuner_clock.install()
    # One process speaks for the run: not the other ranks, and not the helpers that the compiler starts.
    is_helper = os.environ.get("RANK", "0") != "0" or "compile_worker" in " ".join(getattr(sys, "orig_argv", ()))
    if is_helper or os.environ.get("PB_HELPER"):
        return
    if tree := os.environ.get("PB_USED_BELOW"):
        from perfbot_probe import usage

        usage.install(tree)
    hooks.at_end("peak memory", _peak_device_memory)
    atexit.register(hooks.finish)
    if mode == "timed":
        return
    from perfbot_probe import compiling, functions, generated, kernel_times

    if mode in ("cold", "fingerprint", "kernels"):
        generated.install()
    if mode == "cold":
        compiling.install()
        hooks.after_import("torch", "kernel times", lambda torch: hooks.facts.update(used_torch=hasattr(torch, "_C")))
    if mode == "kernels":
        kernel_times.install()
    if scope := os.environ.get("PB_FUNCTIONS"):
        functions.install(scope)
