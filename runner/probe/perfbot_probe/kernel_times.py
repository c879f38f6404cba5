"""Time each kernel for one call of its compiled graph. Their sum is the metric `device time per call`."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from statistics import median
from typing import Any

from perfbot_probe import clock, compiling, generated, hooks, profiler
from perfbot_probe.functions import WARM_UP_CALLS

Event = dict[str, Any]
CALL = "perfbot call "
_ON_DEVICE, _LAUNCHES = ("kernel", "gpu_memcpy", "gpu_memset"), ("cuda_runtime", "cuda_driver")
# The first calls under the profiler can be slow ones, so a quick graph gets many. The trace stays small all the same.
_LEAST_CALLS, _MOST_CALLS, _ENOUGH_S = 30, 1000, 0.3


class _Outermost:
    def __init__(self, events: list[Event]) -> None:
        self.events: list[Event] = []
        for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
            if not self.events or event["ts"] >= self.events[-1]["ts"] + self.events[-1]["dur"]:
                self.events.append(event)
        self._starts = [event["ts"] for event in self.events]

    def around(self, time_us: float) -> Event | None:
        at = bisect_right(self._starts, time_us) - 1
        return self.events[at] if at >= 0 and time_us <= self._starts[at] + self.events[at]["dur"] else None


def _launched(events: list[Event], calls: _Outermost) -> list[tuple[Event, str, Event]]:
    """Each kernel with its call, and the name to file it under: a library's kernel goes under its operator."""
    named = (e for e in events if e.get("cat") == "cpu_op" and ("::" in e["name"] or e["name"].startswith("cpp_")))
    operators = _Outermost([e for e in named if (call := calls.around(e["ts"])) and e["ts"] > call["ts"]])
    if not (on_device := [event for event in events if event.get("cat") in _ON_DEVICE]):
        return [(call, e["name"], e) for e in operators.events if (call := calls.around(e["ts"]))]
    launch_us = {e["args"].get("correlation"): e["ts"] for e in events if e.get("cat") in _LAUNCHES and "args" in e}
    found = []
    for event in on_device:
        if (at_us := launch_us.get(event["args"].get("correlation"))) is not None and (call := calls.around(at_us)):
            found.append((call, (operators.around(at_us) or event)["name"], event))
    return found


def per_call(traces: list[list[Event]]) -> list[dict[str, Any]]:
    times: dict[tuple[str, str], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    counts: Counter[str] = Counter()
    for events in traces:
        calls = _Outermost([e for e in events if e["name"].startswith(CALL) and e.get("cat") == "cpu_op"])
        counts.update(call["name"][len(CALL) :] for call in calls.events)
        for call, name, event in _launched(events, calls):
            times[call["name"][len(CALL) :], name][id(call)].append(event["dur"])
    return [
        {
            "graph": graph,
            "name": name[:2000],
            "launches": median(map(len, by_call.values())),
            "us": median(map(sum, by_call.values())),
        }
        for (graph, name), by_call in times.items()
        if len(by_call) * 2 > counts[graph]
    ]


def install() -> None:
    window = profiler.Profiler()
    calls: Counter[str] = Counter()
    profiled: Counter[str] = Counter()
    first_s: dict[str, float] = {}
    in_window: set[str] = set()

    def has_enough(key: str) -> bool:
        return profiled[key] >= _MOST_CALLS or (
            profiled[key] >= _LEAST_CALLS and clock.now_s() - first_s[key] > _ENOUGH_S
        )

    def call_graph(original: Any, graph: Any, *args: Any) -> Any:
        key = graph.cache_key
        calls[key] += 1
        if calls[key] == 1:
            hooks.attempt("kernel times", profiler.mark_cpp_kernels, generated.modules.get(key))
        if calls[key] <= WARM_UP_CALLS:
            return original(graph, *args)
        if window.is_open and (all(map(has_enough, (key, *in_window))) or profiled[key] > 2 * _MOST_CALLS):
            hooks.attempt("kernel times", window.close)
        if not window.is_open and not has_enough(key):
            in_window.clear()
            hooks.attempt("kernel times", lambda: window.open(on_gpu=bool(hooks.cuda_if_started())))
        if not window.is_open:
            return original(graph, *args)
        profiled[key] += 1
        first_s.setdefault(key, clock.now_s())
        in_window.add(key)
        with profiler.span(CALL + key):
            return original(graph, *args)

    compiling.watch("kernel times", window.close, lambda: None)
    compiling.around_graph_calls("kernel times", call_graph)
    hooks.at_end("kernel times", lambda: hooks.facts.update(profile={"kernels": per_call(window.traces())}))
