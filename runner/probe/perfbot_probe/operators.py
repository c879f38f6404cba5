"""Record each operator that the script runs: its shapes, its calling line, how often it ran and for how long.

A call of a compiled graph counts as one operator. The script's clock reads divide the run into regions, so that two
timings of one script can be told apart.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from perfbot_probe import clock, compiling, hooks

GRAPH = "compiled graph"
_LIMIT_S, _MOST_SITES, _MOST_REGIONS, _DEEPEST, _MOST_SHAPES = 20, 3000, 40, 16, 8


def _shapes(torch: Any, arguments: Any) -> str:
    flat = [
        item for argument in arguments for item in (argument[:4] if type(argument) in (list, tuple) else [argument])
    ]
    tensors = [item for item in flat if isinstance(item, torch.Tensor) and not item.is_nested][:4]
    strided = ["" if t.layout != torch.strided or t.is_contiguous() else " strided" for t in tensors]
    return ", ".join(f"{str(t.dtype)[6:]}{list(t.shape)}{mark}" for t, mark in zip(tensors, strided))  # noqa: B905


def _allocated(torch: Any, operator: Any, result: Any) -> int:
    is_new = isinstance(result, torch.Tensor) and not (operator.is_view or operator._schema.is_mutable)
    return int(result.numel() * result.element_size()) if is_new else 0


class _Recorder:
    def __init__(self, torch: Any) -> None:
        self.torch, self.began_s, self.last_s, self.is_inside = torch, 0.0, 0.0, False
        self.skipped = (
            "/perfbot_probe/",
            "/caches/",
            *([] if "torch" in os.environ["PB_PACKAGES"].split(",") else ["/torch/"]),
        )
        self.regions: dict[tuple[bool, frozenset[Any]], dict[Any, dict[str, Any]]] = {}  # by the sites that ran in them
        self.sites: dict[Any, dict[str, Any]] = {}  # since the last clock read
        self.reads = 0

    def _stack(self) -> list[tuple[str, int, str]]:
        frame: Any = sys._getframe(3)
        found: list[Any] = []
        while frame and len(found) < _DEEPEST:
            if not any(part in (file := frame.f_code.co_filename) for part in self.skipped):
                found.append((file, frame.f_lineno, frame.f_code.co_name))
            frame = frame.f_back
        return found

    def _now_s(self) -> float:
        if (cuda := hooks.cuda_if_started()) and not cuda.is_current_stream_capturing():
            cuda.synchronize()
        return clock.now_s()

    def record(self, name: str, call: Any, arguments: Any, operator: Any = None) -> Any:
        self.began_s = self.began_s or clock.now_s()
        if self.is_inside or clock.now_s() - self.began_s > _LIMIT_S or len(self.sites) > _MOST_SITES:
            return call()
        gap_s, self.is_inside = clock.now_s() - (self.last_s or clock.now_s()), True
        try:
            stack, shapes, began_s = self._stack(), _shapes(self.torch, arguments), self._now_s()
            result = call()
            own_s = self._now_s() - began_s
        finally:
            self.is_inside = False
        new = {"name": name, "stack": stack, "calls": 0, "own_s": 0, "gap_s": 0, "bytes": 0, "shapes": {}}
        site = self.sites.setdefault((name, *stack[:1]), new)
        _add(
            site,
            {
                "calls": 1,
                "own_s": own_s,
                "gap_s": gap_s,
                "bytes": operator and _allocated(self.torch, operator, result),
                "shapes": {shapes: own_s},
            },
        )
        self.last_s = clock.now_s()
        return result

    def end_region(self, *_: Any, is_last: bool = False) -> None:
        """Regions in which the same operators ran are one. Reads are taken to come in twos, around what is timed."""
        key = (
            bool(self.reads % 2 and not is_last),
            frozenset((site, *found["shapes"]) for site, found in self.sites.items()),
        )
        if self.sites:
            region = self.regions.setdefault(key if len(self.regions) < _MOST_REGIONS else (key[0], frozenset()), {})
            for site, found in self.sites.items():
                _add(region[site], found) if site in region else region.setdefault(site, found)
        self.sites, self.last_s, self.reads = {}, clock.now_s(), self.reads + 1

    def on_compile(self, is_compiling: bool) -> None:
        self.is_inside, self.last_s = is_compiling, 0

    def save(self) -> None:
        self.end_region(is_last=True)
        hooks.facts["regions"] = [
            {
                "is_timed": key[0],
                "operators": [
                    site | {"shapes": max(site["shapes"], key=site["shapes"].get)} for site in region.values()
                ],
            }
            for key, region in self.regions.items()
        ]


def _add(site: dict[str, Any], more: dict[str, Any]) -> None:
    for part in ("calls", "own_s", "gap_s", "bytes"):
        site[part] += more[part] or 0
    for shapes, seconds in more["shapes"].items():
        if shapes in site["shapes"] or len(site["shapes"]) < _MOST_SHAPES:
            site["shapes"][shapes] = site["shapes"].get(shapes, 0) + seconds


def _start(torch: Any) -> None:
    recorder = _Recorder(torch)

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
                known = operator if hasattr(operator, "_schema") else None
                return recorder.record(
                    operator.name().partition(".")[0], lambda: operator(*args, **(kwargs or {})), args, known
                )
            finally:
                frames.set_eval_frame(callback)

    def call_graph(original: Any, graph: Any, inputs: Any) -> Any:
        with torch.utils._python_dispatch._disable_current_modes():
            return recorder.record(f"{GRAPH} {graph.cache_key}", lambda: original(graph, inputs), list(inputs))

    hooks.hide_from_dynamo(Mode.__torch_dispatch__)
    compiling.around_graph_calls("operators", call_graph)
    compiling.watch("operators", lambda: recorder.on_compile(True), lambda: recorder.on_compile(False))
    clock.on_read.append(recorder.end_region)
    hooks.at_end("operators", recorder.save)
    Mode().__enter__()


def install() -> None:
    clock.install()
    hooks.after_import("torch", "operators", _start)
