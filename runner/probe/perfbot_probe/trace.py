"""Reduce the profiler's traces to a time per kernel."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from statistics import mean, median
from typing import Any

Event = dict[str, Any]
CALL = "perfbot call "
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
_LAUNCHES = ("cuda_runtime", "cuda_driver")
_LEAST_ROUNDS, _MOST_LOOPS = 8, 8


def _outermost(events: list[Event]) -> list[Event]:
    found: list[Event] = []
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        if not found or event["ts"] >= found[-1]["ts"] + found[-1]["dur"]:
            found.append(event)
    return found


class _Spans:
    def __init__(self, events: list[Event]) -> None:
        self.events = _outermost(events)
        self._starts = [event["ts"] for event in self.events]

    def around(self, time_us: float) -> Event | None:
        at = bisect_right(self._starts, time_us) - 1
        return self.events[at] if at >= 0 and time_us <= self._starts[at] + self.events[at]["dur"] else None


def _is_operator(event: Event) -> bool:
    return event.get("cat") == "cpu_op" and ("::" in event["name"] or event["name"].startswith("cpp_"))


def _on_device(events: list[Event]) -> list[tuple[float, Event]]:
    """Each device kernel, with the time at which the host launched it."""
    launch_us = {e["args"].get("correlation"): e["ts"] for e in events if e.get("cat") in _LAUNCHES and "args" in e}
    found = ((launch_us.get(e["args"].get("correlation")), e) for e in events if e.get("cat") in _ON_DEVICE)
    return [(at_us, event) for at_us, event in found if at_us is not None]


def _loops(starts: dict[str, list[float]], device: list[tuple[float, Event]]) -> list[dict[str, Any]]:
    """For each name, the median round between two of its starts."""
    found = []
    for kernel, times in starts.items():
        if (rounds := len(times := sorted(times)) - 1) < _LEAST_ROUNDS or not device:
            continue
        spent: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for at_us, event in device:
            if 0 < (number := bisect_right(times, at_us)) <= rounds:
                spent[event["name"][:2000]][number] += event["dur"]
        usual = {name: median(us.values()) for name, us in spent.items() if len(us) * 2 > rounds}
        found.append({"kernel": kernel, "period_us": _period_us(times), "us": usual})
    return found


def _period_us(starts: list[float]) -> float:
    return median(b - a for a, b in zip(starts, starts[1:]))  # noqa: B905, RUF007


def _launched(events: list[Event], calls: _Spans) -> list[tuple[Event, str, Event]]:
    """Each kernel with its call, and the name to file it under: a library's kernel goes under its operator."""
    inside = [(e, call) for e in events if _is_operator(e) and (call := calls.around(e["ts"])) and e["ts"] > call["ts"]]
    operators = _Spans([event for event, _ in inside])
    if not any(event.get("cat") in _ON_DEVICE for event in events):
        return [(call, e["name"], e) for e in operators.events if (call := calls.around(e["ts"]))]
    found = []
    for at_us, event in _on_device(events):
        if call := calls.around(at_us):
            operator = operators.around(at_us)
            found.append((call, operator["name"] if operator else event["name"], event))
    return found


def per_call(windows: list[list[Event]]) -> dict[str, Any]:
    times: dict[tuple[str, str], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    parts: dict[tuple[str, str], set[str]] = defaultdict(set)
    counts: dict[str, int] = defaultdict(int)
    periods: dict[str, list[float]] = defaultdict(list)
    on_gpu, loops = False, []
    for window in windows:
        events = [event for event in window if event.get("ph") == "X"]
        calls = _Spans([e for e in events if e["name"].startswith(CALL) and e.get("cat") == "cpu_op"])
        starts: dict[str, list[float]] = defaultdict(list)
        for call in calls.events:
            graph = call["name"][len(CALL) :]
            counts[graph] += 1
            if starts[graph]:
                periods[graph].append(call["ts"] - starts[graph][-1])
            starts[graph].append(call["ts"])
        rarest = sorted(starts, key=lambda graph: (len(starts[graph]) <= _LEAST_ROUNDS, len(starts[graph])))
        loops += _loops({graph: starts[graph] for graph in rarest[:_MOST_LOOPS]}, _on_device(events))
        for call, name, event in _launched(events, calls):
            key = call["name"][len(CALL) :], name
            times[key][id(call)].append(event["dur"])
            on_gpu = on_gpu or event["cat"] in _ON_DEVICE
            if event["name"] != name:
                parts[key].add(event["name"][:2000])
    kernels = [
        {
            "graph": graph,
            "name": name[:2000],
            "launches": median(map(len, by_call.values())),
            "us": median(map(sum, by_call.values())),
            "parts": sorted(parts[graph, name]),
        }
        for (graph, name), by_call in times.items()
        if len(by_call) * 2 > counts[graph]
    ]
    period_us = mean(map(median, periods.values())) if periods else None
    return {"per_call": True, "on_gpu": on_gpu, "period_us": period_us, "kernels": kernels, "loops": loops}


def per_launch(windows: list[list[Event]], handwritten: Collection[str]) -> dict[str, Any]:
    events = [event for window in windows for event in window if event.get("ph") == "X"]
    device = [event for event in events if event.get("cat") in _ON_DEVICE]
    launches: dict[str, list[Event]] = defaultdict(list)
    for event in device or _outermost([event for event in events if _is_operator(event)]):
        launches[event["name"][:2000]].append(event)
    kernels = [
        {
            "name": name,
            "launches": len(seen),
            "us": median(e["dur"] for e in seen),
            "during_us": (min(e["ts"] for e in seen), max(e["ts"] + e["dur"] for e in seen)),
        }
        for name, seen in launches.items()
    ]
    starts = [event["ts"] for event in max(launches.values(), key=len, default=[])]
    period_us = _period_us(starts) if len(starts) > 1 else None
    longest = sorted(launches, key=lambda name: -sum(event["dur"] for event in launches[name]))
    marks = [*longest[:_MOST_LOOPS], *[name for name in longest if name in handwritten][:_MOST_LOOPS]]
    loops = _loops({name: [event["ts"] for event in launches[name]] for name in marks}, [(e["ts"], e) for e in device])
    return {"per_call": False, "on_gpu": bool(device), "period_us": period_us, "kernels": kernels, "loops": loops}
