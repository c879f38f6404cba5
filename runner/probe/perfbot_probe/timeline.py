"""Trace one timed region: count its lines throughout, and record its start in detail, with operators and kernels.

Tracing slows the host, so this gives counts, the GPU's times and the proportions within a line, and never a total.
"""

from __future__ import annotations

import json
import sys
from typing import Any

from perfbot_probe import clock, compiling, generated, hooks, profiler, reads, stacks, triton_kernels
from perfbot_probe.alarm import Alarm
from perfbot_probe.lines import Tracer

# The detail ends at the top of the outermost loop, so that it holds whole rounds: once it has seen enough and its
# second half showed no new line, or halfway to a limit. At a limit it ends wherever it is.
_ENOUGH_S, _ENOUGH_STEPS, _ENOUGH_ROUNDS = 0.2, 5000, 10
_LONGEST_DETAIL_S, _MOST_STEPS, _MOST_ACTIVITIES = 3, 80_000, 200_000
_COUNTED_ENOUGH_S, _LOOK_EVERY_S = 0.5, 0.05
_MARK = "perfbot mark"
_KINDS = {
    "cpu_op": "operator", "cuda_runtime": "call", "cuda_driver": "call",
    "kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "copy",
}  # fmt: skip
_KEPT = (
    "Input Dims", "Input type", "Input Strides", "Concrete Inputs",
    "grid", "block", "registers per thread", "shared memory", "bytes",
)  # fmt: skip


class _Timeline:
    def __init__(self, limit_s: float, *, on_gpu: bool) -> None:
        self._on_gpu = on_gpu
        self._limit_s, self._tracer, self._profiler = limit_s, Tracer(), profiler.Profiler()
        self._alarm = Alarm(self._look)
        self._steps: list[list[Any]] = []  # the time of each, its node, its seconds, and whether a line begins
        self._visits: dict[int, int] = {}  # by node
        self._top = (sys.maxsize, stacks.ROOT)  # the depth and the node of the outermost line that has run twice
        self._marks: list[float] = []
        self._began_s = self._detail_from_s = self._left_s = 0.0
        self._newest = 0  # the step at which a node was last new
        self._has_torch = False
        self.is_inside = self.is_over = False
        self.facts: dict[str, Any] = {}

    def enter(self, frame: Any) -> None:
        if not self._began_s:
            self.facts["first_read"] = len(reads.sites) - 1
            self._tracer.on_step = self._step
            self.begin_detail()
            self._began_s = clock.now_s()
            self._alarm.set(_LOOK_EVERY_S)
        self.is_inside = True
        self._tracer.start(frame)
        self._left_s = (
            clock.read_at_s + clock.stopped_s if clock.is_busy else self._left_s
        )  # as the read will hide this

    def leave(self) -> None:
        self._tracer.stop()
        if self.is_inside and self._tracer.on_step:
            self._step(stacks.ROOT, False)
        self.is_inside, self.facts["last_read"] = False, len(reads.sites) - 1
        if not self._tracer.on_step and clock.now_s() - self._began_s > _COUNTED_ENOUGH_S:
            self.finish()

    def begin_detail(self, *_: Any) -> None:
        """It begins anew when a region imports torch."""
        if (torch := sys.modules.get("torch")) and hasattr(torch, "autograd") and not self._has_torch:
            self._has_torch, self._tracer.on_step, self._tracer.calls = True, self._step, 0
            self._steps.clear()
            hooks.attempt("operators", lambda: self._profiler.open(on_gpu=self._on_gpu, shapes=True))
            self._mark()
        self._detail_from_s = clock.now_s()
        triton_kernels.is_watching = True

    def on_compile(self, *, is_compiling: bool) -> None:
        self._tracer.is_paused = is_compiling
        if self._tracer.on_step and self.is_inside:
            self._step(stacks.ROOT if is_compiling else self._tracer.node, False)

    def on_collection(self, seconds: float) -> None:
        self._left_s += seconds

    def _mark(self) -> None:
        """Moments that both the profiler's clock and ours have seen."""
        for _ in range(3 if self._profiler.is_open else 0):
            with profiler.span(_MARK):
                self._marks.append(clock.now_s())

    def _step(self, node: int, begins: bool) -> None:
        now_s, steps = clock.now_s(), self._steps
        self._end_step(now_s)
        if node not in self._visits:
            self._visits[node], self._newest = 0, len(steps)
        self._visits[node] += begins
        if begins and self._visits[node] == 2 and (depth := stacks.depth(node)) < self._top[0]:
            self._top = depth, node
        if begins and node == self._top[1] and self._has_enough(now_s - self._detail_from_s):
            self._end_detail()
        else:
            steps.append([now_s, node, 0.0, begins])
            self._left_s = clock.now_s() - clock.hidden_s

    def _has_enough(self, seconds: float) -> bool:
        steps = len(self._steps)
        is_long = seconds > _ENOUGH_S or (steps > _ENOUGH_STEPS and self._visits[self._top[1]] > _ENOUGH_ROUNDS)
        is_half_full = 2 * (steps + self._tracer.calls) > _MOST_STEPS or 2 * seconds > _LONGEST_DETAIL_S
        return (is_long and steps > 2 * self._newest) or (is_half_full and self._visits[self._top[1]] > 2)

    def _end_step(self, now_s: float) -> None:
        if self._steps:
            self._steps[-1][2] = max(now_s - clock.hidden_s - self._left_s, 0)

    def _end_detail(self) -> None:
        if self._tracer.on_step:
            self._tracer.on_step, triton_kernels.is_watching, began_s = None, False, clock.now_s()
            self._steps.append([began_s, stacks.ROOT, 0.0, False])
            self._mark()
            hooks.attempt("operators", self._profiler.close)
            self._began_s += clock.now_s() - began_s

    def _look(self, _: Any) -> None:
        now_s = clock.now_s()
        is_full = len(self._steps) + self._tracer.calls > _MOST_STEPS or now_s - self._detail_from_s > _LONGEST_DETAIL_S
        if self._tracer.on_step and is_full and not clock.is_busy:
            self._end_step(now_s)
            self.facts["ends_in_a_line"] = self.is_inside
            self._end_detail()
        elif now_s - self._began_s > self._limit_s and not clock.is_busy:
            self.facts["is_cut"] = self.is_inside
            self.finish()
        if not self.is_over:
            self._alarm.set(_LOOK_EVERY_S)

    def finish(self) -> None:
        self.is_over, self.is_inside = True, False
        self._alarm.set(0)
        self._tracer.stop()
        self._end_detail()

    def save(self) -> None:
        if self.is_inside:
            self.leave()
        self.finish()
        if self._steps:
            origin_s = self._steps[0][0]
            steps = [
                (round((at - origin_s) * 1e6, 2), node, round(s * 1e6, 2), begins)
                for at, node, s, begins in self._steps
            ]
            events = next(iter(self._profiler.traces()), [])
            activities = _activities(events, [(at_s - origin_s) * 1e6 for at_s in self._marks])
            trace = {**self.facts, **activities, "steps": steps, "counts": self._tracer.counts()}
            trace["starts"] = list(self._tracer.starts.items())
            trace["compiled"] = triton_kernels.described([e["name"] for e in events if e.get("cat") == "kernel"])
            hooks.facts.setdefault("recording", {}).update(trace=trace, **stacks.document())


def _activities(events: list[dict[str, Any]], marks_us: list[float]) -> dict[str, Any]:
    """The profiler's events on our clock. Their names and arguments repeat, so they stand in a table."""
    theirs = sorted(event["ts"] + event["dur"] / 2 for event in events if event["name"] == _MARK)
    if len(theirs) < 3:
        return {}
    pace = (marks_us[5] - marks_us[2]) / (theirs[5] - theirs[2]) if theirs[5:] else 1
    details: dict[str, int] = {}
    found = []
    for event in sorted(events, key=lambda event: event["ts"])[:_MOST_ACTIVITIES]:
        if (kind := _KINDS.get(event.get("cat", ""))) and event["name"] != _MARK:
            arguments = event.get("args", {})
            kept = {key: arguments[key] for key in _KEPT if key in arguments}
            detail = details.setdefault(json.dumps([kind, event["name"][:2000], kept]), len(details))
            at_us = round(marks_us[2] + (event["ts"] - theirs[2]) * pace, 2)
            found.append((detail, at_us, event["dur"], event["tid"], arguments.get("correlation", 0)))
    return {"activities": found, "details": [json.loads(detail) for detail in details]}


class _Spans:
    """Picks the region's spans by the script's reads. `Window` in the runner's `account/regions.py` says how."""

    def __init__(self, timeline: _Timeline, window: dict[str, Any]) -> None:
        self._timeline, self._window = timeline, window
        self._row, self._in_row, self._taken = -1, 0, 0
        self._is_in_a_span, self._row_has_ended = False, True

    def on_read(self, frame: Any, _: Any) -> None:
        timeline, window, site = self._timeline, self._window, reads.sites[-1]
        if timeline.is_over:
            return
        if len(reads.sites) >= reads.MOST_READS:
            timeline.facts["is_cut"] = timeline.is_inside and "last_read" not in timeline.facts
            timeline.finish()
        elif site == window["end"] and self._is_in_a_span:
            self._end(is_the_last=window["ends_once"])
        elif site != window["start"] and not self._is_in_a_span:
            self._row_has_ended = True
        if site == window["start"] and not timeline.is_over:
            self._start(frame)

    def _end(self, *, is_the_last: bool) -> None:
        timeline, self._is_in_a_span = self._timeline, not is_the_last
        if timeline.is_inside and not is_the_last:
            timeline.facts["last_read"] = len(reads.sites) - 1
        elif timeline.is_inside:
            timeline.leave()
            if self._taken >= self._window["take"]:
                timeline.finish()

    def _start(self, frame: Any) -> None:
        if self._row_has_ended:
            self._row, self._in_row = self._row + 1, 0
        self._is_in_a_span, self._row_has_ended, self._in_row = True, False, self._in_row + 1
        if self._row > self._window["last_row"] or self._taken >= self._window["take"]:
            self._timeline.finish()
        elif (self._row, self._in_row) > (self._window["row"], self._window["skip"]):
            self._taken += 1
            self._timeline.enter(frame)


def install(window: dict[str, Any] | None, limit_s: float, *, on_gpu: bool) -> None:
    """Without a window, the whole process is traced."""
    reads.install()
    triton_kernels.watch_launches()
    timeline, marked = _Timeline(limit_s, on_gpu=on_gpu), set()

    def call_graph(original: Any, graph: Any, *args: Any) -> Any:
        if graph.cache_key not in marked:
            marked.add(graph.cache_key)
            hooks.attempt("kernel times", profiler.mark_cpp_kernels, generated.modules.get(graph.cache_key))
        return original(graph, *args)

    compiling.around_graph_calls("kernel times", call_graph)
    compiling.watch(
        "operators", lambda: timeline.on_compile(is_compiling=True), lambda: timeline.on_compile(is_compiling=False)
    )
    hooks.after_import("torch", "operators", lambda _: timeline.begin_detail() if timeline.is_inside else None)
    clock.on_collection(timeline.on_collection)
    hooks.at_end("operators", timeline.save)
    if window:
        clock.on_read.append(_Spans(timeline, window).on_read)
    else:
        timeline.enter(None)
