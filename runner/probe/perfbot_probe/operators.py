"""Count the operators that the script runs, and the bytes of their results. A compiled graph counts as one."""

from __future__ import annotations

import sys
from typing import Any

from perfbot_probe import compiling, hooks


def _start(torch: Any) -> None:
    counts = hooks.facts["operators"] = {"calls": 0, "bytes": 0}
    compilers: list[None] = []

    def count(operator: Any, result: Any) -> None:
        is_new = hasattr(operator, "_schema") and not (operator.is_view or operator._schema.is_mutable)
        counts["calls"] += 1
        counts["bytes"] += int(result.numel() * result.element_size()) if is_new and torch.is_tensor(result) else 0

    class Mode(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # that would import Dynamo into a script that never compiles

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True

        def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            frames = sys.modules["torch._C._dynamo.eval_frame"]
            callback = frames.set_eval_frame(None)
            try:
                result = operator(*args, **(kwargs or {}))
                if not compilers:
                    count(operator, result)
                return result
            finally:
                frames.set_eval_frame(callback)

    def call_graph(original: Any, graph: Any, inputs: Any) -> Any:
        counts["calls"] += 1
        with torch.utils._python_dispatch._disable_current_modes():
            return original(graph, inputs)

    hooks.hide_from_dynamo(Mode.__torch_dispatch__)
    compiling.around_graph_calls("operators", call_graph)
    compiling.watch("operators", lambda: compilers.append(None), compilers.clear)
    Mode().__enter__()


def install() -> None:
    hooks.after_import("torch", "operators", _start)
