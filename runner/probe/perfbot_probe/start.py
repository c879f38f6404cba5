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


def _module(name: str) -> Any:
    """Each is imported only if it is needed, since what the probe has imported costs the script no time."""
    return __import__(f"perfbot_probe.{name}", fromlist=[name])


def _record(
    mode: str, *, on_gpu: bool, is_whole: bool, rare_clocks: bool, window: Any, limit_s: float, **_: Any
) -> None:
    if rare_clocks:
        _module("clock").install_rare_ones()
    if mode == "memory":
        _module("memory").install(on_gpu=on_gpu)
    elif mode == "sampled":
        _module("samples").install(is_whole=is_whole)
    else:
        _module("timeline").install(window, limit_s, on_gpu=on_gpu)


def _install_recorders(mode: str, scope: str) -> None:
    if mode in ("cold", "fingerprint", "kernels", "traced"):
        _module("generated").install()
    if mode in ("cold", "fingerprint"):
        _module("triton_kernels").watch_loading()
    if mode in ("cold", "sampled"):
        _module("compiling").install()
    if mode == "counted" and scope == "script":
        _module("operators").install()
    if mode in ("counted", "fingerprint") and scope:
        _module("functions").install(scope)
    if mode == "switches":
        _module("switches").watch()
    if mode == "launches":
        _module("launches").install(scope)
    if mode == "results":
        _module("results").install(__import__("json").loads(os.environ["PB_RECORDER"])["starts"])
    if mode == "kernels":
        _module("kernel_times").install()
    if mode in ("memory", "sampled", "traced"):
        _record(mode, **__import__("json").loads(os.environ["PB_RECORDER"]))


def _start_run() -> None:
    mode = os.environ["PB_MODE"]
    hooks.at_end("peak memory", _peak_device_memory)
    if mode == "rehearsed":
        _module("rehearsal").rehearse()
    if mode in ("timed", "rehearsed"):
        return
    from perfbot_probe import script, usage

    if os.environ.get("PB_GATE"):  # a launcher's children wait too
        _module("gate").install()
    if os.environ.get("PB_FIRST"):
        usage.install()
    hooks.attempt("profiles", _install_recorders, mode, os.environ.get("PB_SCOPE", ""))
    if os.environ.get("PB_FIRST"):
        script.install()  # last, since it would take the others' work for the script's


def start() -> None:
    hooks.log("started")
    bytecode.install()
    sys.meta_path.insert(0, hooks.Finder(os.environ.get("PB_PACKAGES", "").split(",")))
    toolchain.install()
    autotune.install()
    tuner_clock.install()
    hooks.after_import("_pytest.config", "suites", lambda config: _module("suites").hook_pytest(config))
    hooks.after_import("asv.commands.run", "suites", lambda run: _module("suites").hook_asv(run))
    if settings := os.environ.get("PB_SETTINGS"):
        _module("switches").apply(__import__("json").loads(settings))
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
