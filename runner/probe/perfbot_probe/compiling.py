"""When the compiler runs, how long it takes by phase, and why Dynamo broke a graph or compiled again."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from typing import Any

from perfbot_probe import clock, hooks, toolchain

# Dynamo's entry, and Inductor's own for a backward graph, which is compiled later.
_ENTRIES = (("torch._dynamo.convert_frame", "_compile"), ("torch._inductor.compile_fx", "_compile_fx_inner"))
_MOST_REASONS = 50


def watch(feature: str, on_start: Callable[[], None], on_end: Callable[[], None]) -> None:
    """Call back around each outermost stretch of compiling."""
    depth = 0

    def around(original: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal depth
        if (depth := depth + 1) == 1:
            hooks.attempt(feature, on_start)
        try:
            return original(*args, **kwargs)
        finally:
            if (depth := depth - 1) == 0:
                hooks.attempt(feature, on_end)

    def hook(name: str) -> Callable[[Any], None]:
        return lambda module: hooks.wrap(module, name, around)

    for module, name in _ENTRIES:
        hooks.after_import(module, feature, hook(name))


def around_graph_calls(feature: str, around: Callable[..., Any]) -> None:
    """The class of compiled graphs moved to `output_code` after torch 2.5."""

    def hook(module: Any) -> None:
        graph = getattr(module, "CompiledFxGraph", None)
        if graph and graph.__module__ == module.__name__:
            hooks.wrap(graph, "__call__", around)

    for module in ("torch._inductor.output_code", "torch._inductor.codecache"):
        hooks.after_import(module, feature, hook)


def _clock_s() -> float:
    return clock.now_s() - toolchain.set_up_s[0]


def _first_line(text: object) -> str:
    return str(text).strip().partition("\n")[0][:300]


def _dynamo_findings() -> None:
    if not (utils := sys.modules.get("torch._dynamo.utils")):
        return
    hooks.facts["tuned_templates"] = utils.counters["inductor"]["select_algorithm_autotune"]
    hooks.facts["compiled_by_inductor"] = hooks.has_generated_code()
    hooks.facts["phases_s"] = {name: sum(times) for name, times in utils.compilation_time_metrics.items()}
    hooks.facts["graph_breaks"] = [
        {"where": f"{found.user_stack[-1].filename}:{found.user_stack[-1].lineno}", "reason": _first_line(found.reason)}
        for found in utils.graph_break_reasons[:_MOST_REASONS]
        if found.user_stack
    ]
    hooks.facts["recompiles"] = [
        {"where": f"{code.co_filename}:{code.co_firstlineno}", "reason": _first_line(reason)}
        for code, reasons in utils.guard_failures.items()
        for reason in reasons
    ][:_MOST_REASONS]


def install() -> None:
    started_s = 0.0

    def start() -> None:
        nonlocal started_s
        started_s = _clock_s()

    def end() -> None:
        hooks.facts["compile_s"] = hooks.facts.get("compile_s", 0) + _clock_s() - started_s

    watch("compile time", start, end)
    hooks.wrap(SourceFileLoader, "source_to_code", toolchain.as_set_up)  # only the first side would pay for bytecode
    hooks.at_end("graph breaks", _dynamo_findings)
