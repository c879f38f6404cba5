"""When the compiler runs, how long it takes by phase, and why Dynamo broke a graph or compiled again."""

from __future__ import annotations

import re
import sys
from importlib.machinery import SourceFileLoader

from perfbot_probe import clock, hooks, reads, toolchain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Dynamo's entry, and Inductor's own for a backward graph, which is compiled later.
_ENTRIES = (("torch._dynamo.convert_frame", "_compile"), ("torch._inductor.compile_fx", "_compile_fx_inner"))
_MOST_REASONS, _MOST_COMPILES = 50, 500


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


def _failed_guards() -> list[tuple[str, str]]:
    failures = getattr(sys.modules.get("torch._dynamo.utils"), "guard_failures", {})
    return [(f"{code.co_filename}:{code.co_firstlineno}", str(one)) for code in failures for one in failures[code]]


def install() -> None:
    started_s, seen = 0.0, set[tuple[str, str]]()

    def start() -> None:
        nonlocal started_s
        started_s = _clock_s()

    def end() -> None:
        """A recompile fails a guard of each earlier version. The first is the one that ran most recently."""
        hooks.facts["compile_s"] = hooks.facts.get("compile_s", 0) + _clock_s() - started_s
        new = [failure for failure in _failed_guards() if failure not in seen]
        seen.update(new)
        where, reason = new[0] if new else ("", "")
        if len(compiles := hooks.facts.setdefault("compiles", [])) < _MOST_COMPILES:
            compiles.append(
                {"read": len(reads.sites), "where": where, "reason": re.sub(r"^[\d/_]+: ", "", _first_line(reason))}
            )

    watch("compile time", start, end)
    hooks.wrap(SourceFileLoader, "source_to_code", toolchain.as_set_up)  # only the first side would pay for bytecode
    hooks.at_end("graph breaks", _dynamo_findings)
