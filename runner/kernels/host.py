"""Causes outside the kernels: Python functions that grew, compiler phases, graph breaks and recompiles."""

import re
import statistics
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from runner.kernels.capture import Capture, Event, Function
from runner.report import Cause
from templates import say

_MORE_CALLS = 1.5
_LEAST_GROWTH = 0.03  # of the profiled time
_LEAST_SHARE = 0.15  # of the growth, for a function to be named
_MOST_OF_IT = 0.6
_ENOUGH_TO_SCALE = 15  # unchanged functions, to tell the machine's speed from
_PLUMBING = re.compile(r"(^|/)(contextlib|functools|timeit|runpy)\.py$|^<")


@dataclass(frozen=True)
class Growth:
    name: str
    where: str
    seconds: float
    share: float
    calls: tuple[float, float]


def _by_name(capture: Capture, scale: float) -> dict[tuple[str, str], Function]:
    found: dict[tuple[str, str], Function] = {}
    for function in capture.functions:
        key = re.sub(r".*/(site-packages|lib/python[\d.]+|store/\w+|live/cache/\w+(?=/c\w{40}))/|c\w{40,}(?=\.py)", "", function.file), function.name
        same = found.get(key, function.model_copy(update={"calls": 0, "own_s": 0, "total_s": 0}))
        sums = {part: getattr(same, part) + getattr(function, part) * scale for part in ("calls", "own_s", "total_s")}
        found[key] = same.model_copy(update=sums)
    return found


def grown_functions(fast: Capture, slow: Capture, edited: Collection[str]) -> list[Growth]:
    """The functions that the slow side spends its extra time in, per call of a graph where there are calls.

    A script that runs for a fixed time makes fewer rounds on the slow side. So only a rise in a function's calls, or
    in its time for each of them, counts. `edited` are the files that differ: their functions are named first.
    """
    per_call = bool(fast.profiled_calls and slow.profiled_calls)
    old, new = (_by_name(side, 1 / side.profiled_calls if per_call else 1) for side in (fast, slow))
    common = [(old[key], f) for key, f in new.items() if key in old and old[key].own_s and f.own_s and f.calls]
    speeds = [f.own_s / f.calls / (was.own_s / was.calls) for was, f in common if was.calls]
    speed = statistics.median(speeds) if len(speeds) >= _ENOUGH_TO_SCALE else 1.0
    growths, lost_s = [], 0.0
    for key, function in new.items():
        was = old.get(key)
        rounds = min(1.0, function.calls / was.calls) * speed if was and was.calls else 0.0
        own_s = function.own_s - (was.own_s * rounds if was else 0)
        total_s = function.total_s - (was.total_s * rounds if was else 0)
        lost_s += own_s
        is_called_more = not was or function.calls > _MORE_CALLS * was.calls
        if not _PLUMBING.search(key[0]) and not function.name.endswith(">"):
            growths.append((key, function, total_s if is_called_more else own_s, total_s, was.calls if was else 0))
    if lost_s < _LEAST_GROWTH * sum(function.own_s for function in new.values()) or lost_s <= 0:
        return []
    in_edited = [g for g in growths if g[0][0] in edited and g[3] >= _MOST_OF_IT * lost_s]
    nearest = min(in_edited, key=lambda g: g[1].total_s, default=None)
    others = sorted((g for g in growths if g is not nearest and g[2] >= _LEAST_SHARE * lost_s), key=lambda g: -g[2])
    named = [*([(*nearest[:2], nearest[3], *nearest[3:])] if nearest else []), *others][:3]
    return [
        Growth(function.name, f"{key[0]}:{function.line}", seconds, min(seconds / lost_s, 1), (calls, function.calls))
        for key, function, seconds, _, calls in named
    ]


def grown_phase(fast: Capture, slow: Capture) -> tuple[str, float, float] | None:
    """The innermost of the compiler's nested phases that holds most of the growth."""
    lost = {name: seconds - fast.phases_s.get(name, 0) for name, seconds in slow.phases_s.items()}
    most = max(lost.values(), default=0)
    holding = [name for name in lost if most > 0 and lost[name] >= _MOST_OF_IT * most]
    name = min(holding, key=slow.phases_s.__getitem__, default=None)
    return (name, fast.phases_s.get(name, 0), slow.phases_s[name]) if name else None


def _new_events(fast: tuple[Event, ...], slow: tuple[Event, ...]) -> list[Event]:
    """Lines move between commits, so an event is known by its file and its reason."""

    def key(event: Event) -> tuple[str, str]:
        return event.where.rpartition(":")[0], re.sub(r"\d+", "", event.reason)

    extra = Counter(map(key, slow)) - Counter(map(key, fast))
    return [event for event in slow if extra[key(event)]] if len(slow) > len(fast) else []


def dynamo_cause(fast: Capture, slow: Capture, *, slower: bool) -> Cause | None:
    breaks, recompiles = _new_events(fast.graph_breaks, slow.graph_breaks), _new_events(fast.recompiles, slow.recompiles)
    if not breaks and not recompiles:
        return None
    graphs = (len(fast.modules), len(slow.modules))[:: 1 if slower else -1]
    summary = say("cause_dynamo", breaks=breaks, recompiles=recompiles, graphs=graphs, slower=slower)
    return Cause(kind="compile", summary=summary)
