"""Causes outside the kernels: Python functions that grew, compiler phases, graph breaks and recompiles."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from runner.causes import thresholds
from runner.causes.finding import Finding
from runner.formats.message import Message
from runner.kernels.capture import Capture, Event, Function

_GENERATED = "generated code"
_PLUMBING = re.compile(r"(^|/)(contextlib|functools|timeit|runpy)\.py$|^<")
_WAITING = re.compile(r"^(threading|selectors|subprocess|queue|multiprocessing/\w+|concurrent/futures/\w+)\.py$")


@dataclass(frozen=True)
class Growth:
    name: str
    file: str
    line: int
    share: float
    calls: tuple[float, float]
    is_edited: bool

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"


def place_of(file: str) -> str:
    if re.search(r"(^|/)c\w{40,}\.py$", file):
        return _GENERATED
    return re.sub(r".*/(site-packages|lib/python[\d.]+|store/\w+)/", "", file)


def _by_name(capture: Capture, scale: float) -> dict[tuple[str, str], Function]:
    found: dict[tuple[str, str], Function] = {}
    for function in capture.functions:
        key = place_of(function.file), function.name
        same = found.get(key, function.model_copy(update={"calls": 0, "own_s": 0, "total_s": 0}))
        sums = {part: getattr(same, part) + getattr(function, part) * scale for part in ("calls", "own_s", "total_s")}
        found[key] = same.model_copy(update=sums)
    return found


def _renamed(
    old: dict[tuple[str, str], Function], new: dict[tuple[str, str], Function]
) -> dict[tuple[str, str], Function]:
    """The old functions under their new keys: a vanished one with the same file, name or calls, at a like cost."""
    gone = {key: was for key, was in old.items() if key not in new and was.calls and was.own_s}
    found = {}
    for (file, name), now in sorted(new.items(), key=lambda item: -item[1].own_s):
        if (file, name) not in old and now.calls and now.own_s:
            alike = (key for key in gone if key[0] == file or key[1] == name or gone[key].calls == now.calls)
            gaps = {key: abs(math.log(now.own_s / now.calls * gone[key].calls / gone[key].own_s)) for key in alike}
            if gaps and gaps[nearest := min(gaps, key=gaps.__getitem__)] < thresholds.LIKE_COST:
                found[file, name] = gone.pop(nearest)
    return found


def grown_functions(fast: Capture, slow: Capture, edited: Collection[str], printed_s: float = 0) -> list[Growth]:
    """The functions that the slow side spends its extra time in, per call of a graph where there are calls.

    A script that runs for a fixed time makes fewer rounds on the slow side. So only a rise in a function's calls, or
    in its time for each of them, counts. `edited` are the files that differ: their functions are named first.
    `printed_s` is the printed time that was lost, if it is a time.
    """
    if sum(function.own_s for function in slow.functions) < thresholds.LEAST_PROFILE_S:
        return []
    per_call = bool(fast.profiled_calls and slow.profiled_calls)
    old, new = (_by_name(side, 1 / side.profiled_calls if per_call else 1) for side in (fast, slow))
    old |= _renamed(old, new)
    common = [(old[key], f) for key, f in new.items() if key in old and old[key].own_s and f.own_s and f.calls]
    speeds = [f.own_s / f.calls / (was.own_s / was.calls) for was, f in common if was.calls]
    speed = statistics.median(speeds) if len(speeds) >= thresholds.ENOUGH_TO_SCALE else 1.0
    costs = [_cost(key, old.get(key), function, speed) for key, function in new.items()]
    # A loop's functions first: beside them, what runs once (starting CUDA, making inputs) is large and only noise.
    looped = [cost for cost in costs if cost.function.calls * (slow.profiled_calls or 1) >= thresholds.IN_A_LOOP]
    # Calls are counted, not timed. Where one new call costs what was lost, the others' changes of time are noise:
    # a function whose first call starts CUDA can differ by more than the whole loop.
    new_calls = [cost for cost in looped if not cost.calls_before]
    is_new_call = printed_s and any(
        cost.total_s / cost.function.calls > thresholds.MOST * printed_s for cost in new_calls
    )
    likely = [cost for cost in looped if is_new_call and (not cost.calls_before or cost.file in edited)]
    if slow.peak_device_bytes is None and _lost_s(looped) < thresholds.MOST * _lost_s(costs):
        looped = []  # the timed loop is a short one, and these are only a part of it
    if _lost_s([cost for cost in costs if _WAITING.match(cost.file)]) > thresholds.MOST * _lost_s(costs):
        return []  # the time was lost in other threads or processes, which the profile does not cover
    named = (
        _named(likely, edited, 0)
        or _named(looped, edited, thresholds.LOOP_GROWTH)
        or _named(costs, edited, thresholds.LEAST_GROWTH)
    )
    # On a CPU the kernels run inside the generated wrapper, and their time counts as its own.
    return [growth for growth in named if slow.peak_device_bytes is not None or not growth.where.startswith(_GENERATED)]


@dataclass(frozen=True)
class _Cost:
    file: str
    function: Function
    calls_before: float
    own_s: float  # gained in its own body
    total_s: float  # gained in all that it calls too

    @property
    def blame_s(self) -> float:
        """A function that is new, or called more often, answers for what it calls."""
        return self.total_s if self.function.calls > thresholds.MORE_CALLS * self.calls_before else self.own_s


def _cost(key: tuple[str, str], was: Function | None, now: Function, speed: float) -> _Cost:
    if not (was and was.calls):
        return _Cost(key[0], now, 0, now.own_s, now.total_s)
    rounds = min(1.0, now.calls / was.calls) * speed
    return _Cost(key[0], now, was.calls, now.own_s - was.own_s * rounds, now.total_s - was.total_s * rounds)


def _lost_s(costs: list[_Cost]) -> float:
    return sum(cost.own_s for cost in costs)


def _named(costs: list[_Cost], edited: Collection[str], least: float) -> list[Growth]:
    lost_s = _lost_s(costs)
    if lost_s <= least * sum(cost.function.own_s for cost in costs):
        return []
    costs = [cost for cost in costs if not _PLUMBING.search(cost.file) and not cost.function.name.endswith(">")]
    in_edited = [cost for cost in costs if cost.file in edited and cost.total_s >= thresholds.MOST * lost_s]
    nearest = min(in_edited, key=lambda cost: cost.function.total_s, default=None)
    others = [
        (cost, cost.blame_s)
        for cost in costs
        if cost is not nearest and cost.blame_s >= thresholds.WORTH_NAMING * lost_s
    ]
    named = [*([(nearest, nearest.total_s)] if nearest else []), *sorted(others, key=lambda pair: -pair[1])][:3]
    return [
        Growth(
            cost.function.name,
            cost.file,
            cost.function.line,
            min(seconds / lost_s, 1),
            (cost.calls_before, cost.function.calls),
            cost.file in edited,
        )
        for cost, seconds in named
    ]


def share_of(grown: Sequence[Growth]) -> float:
    """One function's share includes the functions that it calls, so shares cannot be added up."""
    return max(growth.share for growth in grown)


def grown_phase(fast: Capture, slow: Capture) -> tuple[str, float, float] | None:
    """The innermost of the compiler's nested phases that holds most of the growth."""
    lost = {name: seconds - fast.phases_s.get(name, 0) for name, seconds in slow.phases_s.items()}
    most = max(lost.values(), default=0)
    holding = [name for name in lost if most > 0 and lost[name] >= thresholds.MOST * most]
    name = min(holding, key=slow.phases_s.__getitem__, default=None)
    return (name, fast.phases_s.get(name, 0), slow.phases_s[name]) if name else None


def _new_events(fast: tuple[Event, ...], slow: tuple[Event, ...]) -> list[Event]:
    """Lines move between commits, so an event is known by its file and its reason."""

    def key(event: Event) -> tuple[str, str]:
        return event.where.rpartition(":")[0], re.sub(r"\d+", "", event.reason)

    extra = Counter(map(key, slow)) - Counter(map(key, fast))
    return [event for event in slow if extra[key(event)]] if len(slow) > len(fast) else []


def dynamo_cause(fast: Capture, slow: Capture, *, slower: bool) -> Finding | None:
    breaks, recompiles = (
        _new_events(fast.graph_breaks, slow.graph_breaks),
        _new_events(fast.recompiles, slow.recompiles),
    )
    if not breaks and not recompiles:
        return None
    graphs = (len(fast.modules), len(slow.modules))[:: 1 if slower else -1]
    summary = Message("cause_dynamo", breaks=breaks, recompiles=recompiles, graphs=graphs, slower=slower)
    return Finding("compile", summary)
