"""Choose the hooks for this run's mode. A timed run in a fresh process gets none that act inside its timed loop."""

from __future__ import annotations

import atexit
import os
import sys

from perfbot_probe import autotune, bytecode, hooks, teardown, toolchain, tuner_clock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _peak_device_memory() -> None:
    if cuda := hooks.cuda_if_started():
        hooks.facts["peak_device_bytes"] = cuda.max_memory_allocated()


def _results_in_the_working_folder(dynamo: Any) -> None:
    """PyTorch's `benchmarks/dynamo` writes its results beside the torch package, which is read-only in a wheel."""
    dynamo.config.base_dir = os.getcwd()


def _start_run() -> None:
    mode = os.environ["PB_MODE"]
    hooks.at_end("peak memory", _peak_device_memory)
    if mode == "timed":
        return
    from perfbot_probe import compiling, functions, generated, kernel_times, operators, script, usage

    if os.environ.get("PB_FIRST"):
        usage.install()
    if mode in ("cold", "fingerprint", "kernels"):
        generated.install()
    if mode == "cold":
        compiling.install()
        hooks.after_import("torch", "kernel times", lambda torch: hooks.facts.update(used_torch=hasattr(torch, "_C")))
    if mode == "kernels":
        kernel_times.install()
    if mode == "operators" or (mode == "counted" and os.environ.get("PB_FUNCTIONS") == "script"):
        operators.install()
    if scope := os.environ.get("PB_FUNCTIONS"):
        functions.install(scope)
    if os.environ.get("PB_FIRST"):
        script.install()  # last, since it would take the others' work for the script's


def start() -> None:
    hooks.log("started")
    bytecode.install()
    sys.meta_path.insert(0, hooks.Finder(os.environ.get("PB_PACKAGES", "").split(",")))
    toolchain.install()
    autotune.install()
    tuner_clock.install()
    if "benchmarks/dynamo/" in " ".join(getattr(sys, "orig_argv", ())):
        hooks.after_import("torch._dynamo", "the folder for results", _results_in_the_working_folder)
    # One process speaks for the run: not the other ranks, and not the helpers that the compiler starts.
    is_helper = os.environ.get("RANK", "0") != "0" or "compile_worker" in " ".join(getattr(sys, "orig_argv", ()))
    if is_helper or os.environ.get("PB_HELPER"):
        return
    atexit.register(teardown.skip_the_libraries)  # the first to be registered is the last to be called
    atexit.register(hooks.finish)
    if os.environ.pop("PB_PARENT", None):
        from perfbot_probe import forks

        forks.install(_start_run)
    else:
        _start_run()
