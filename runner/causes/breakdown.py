"""Where the time or the memory of one side goes. It needs nothing to compare with, since it speaks in shares."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.causes import thresholds
from runner.causes.finding import Finding
from runner.causes.host import place_of
from runner.causes.operators import merged, where
from runner.formats.message import Message
from runner.formats.report import KernelChange
from runner.kernels.capture import Capture, Operator

GRAPH = "compiled graph"
_MOST_NAMED, _MOST_LISTED = 3, 12
_LEAST_LISTED = 0.01  # of a side's time


@dataclass(frozen=True)
class Part:
    name: str
    where: str | None
    share: float
    calls: int
    shapes: str = ""


def name_of(operator: Operator) -> str:
    return GRAPH if operator.name.startswith(GRAPH) else operator.name


def graphs_in(operators: Sequence[Operator]) -> set[str]:
    """The keys of their generated modules."""
    return {operator.name.removeprefix(GRAPH).strip() for operator in operators if operator.name.startswith(GRAPH)}


def largest(parts: Sequence[Part]) -> list[Part]:
    ordered = sorted(parts, key=lambda part: -part.share)
    return [part for part in ordered[:_MOST_NAMED] if part is ordered[0] or part.share >= thresholds.WORTH_NAMING]


def by_operator(operators: Sequence[Operator], *, of_memory: bool = False) -> list[Part]:
    sizes = [(one, one.bytes if of_memory else one.own_s) for one in merged(operators, by_line=True).values()]
    total = sum(size for _, size in sizes)
    return [Part(name_of(one), where(one), size / total, round(one.calls), one.shapes) for one, size in sizes if size]


def by_function(capture: Capture) -> list[Part]:
    total = sum(function.own_s for function in capture.functions)
    return [
        Part(function.name, f"{place_of(function.file)}:{function.line}", function.own_s / total, round(function.calls))
        for function in capture.functions
        if function.own_s
    ]


def host_share(operators: Sequence[Operator], others: Sequence[Operator] = ()) -> float:
    """The share of the time that lies between the operators, less the cost of recording, which the least gap shows."""
    looped = [one.gap_s / one.calls for one in (*operators, *others) if one.calls > 1]
    overhead_s = min(looped, default=0) if looped[1:] else min([*looped, thresholds.RECORDING_S])
    host_s = max(sum(one.gap_s - overhead_s * one.calls for one in operators), 0)
    return host_s / (host_s + sum(one.own_s for one in operators) or 1)


def of_compiling(capture: Capture, functions: Capture) -> Finding:
    """Phases are nested, so the one that is named is the innermost that still holds much of the time."""
    whole_s = capture.compile_s or max(capture.phases_s.values(), default=0)
    large = {name: seconds for name, seconds in capture.phases_s.items() if seconds >= thresholds.FAIR_PART * whole_s}
    phase = min(large.items(), key=lambda item: item[1], default=None)
    facts = {
        "seconds": whole_s,
        "phase": phase,
        "graphs": len(capture.modules),
        "parts": largest(by_function(functions)),
    }
    return Finding("compile", Message("time_goes_to_compiling", **facts))


def dynamo_events(capture: Capture) -> list[Message]:
    found = ("has_graph_breaks", capture.graph_breaks), ("has_recompiles", capture.recompiles)
    return [Message(key, first=events[0], count=len(events)) for key, events in found if events]


def by_name(operators: Sequence[Operator]) -> dict[str, tuple[Operator, float]]:
    """Each with its share of the operators' time, the largest first."""
    named = (operator.model_copy(update={"name": name_of(operator)}) for operator in operators)
    total_s = sum(operator.own_s for operator in operators) or 1
    ordered = sorted(merged(named, by_line=False).values(), key=lambda operator: -operator.own_s)
    return {operator.name: (operator, operator.own_s / total_s) for operator in ordered}


def us_a_call(operator: Operator) -> float:
    return operator.own_s / operator.calls * 1e6


def listed(before: Sequence[Operator], after: Sequence[Operator], first_group: int = 0) -> list[KernelChange]:
    """The operators that matter on either side, as rows of the table of kernels, with the time of one call."""
    sides, rows = (by_name(before), by_name(after)), list[KernelChange]()
    names = [name for side in sides[::-1] for name, (_, share) in side.items() if share >= _LEAST_LISTED]
    for name in list(dict.fromkeys(names))[:_MOST_LISTED]:
        old, new = (side[name][0] if name in side else None for side in sides)
        operator, share = sides[bool(new)][name]
        marked = (("-", old), ("+", new))
        lines = [
            f"{mark}{name}({one.shapes})  # {one.calls:.0f} calls from {where(one)}" for mark, one in marked if one
        ]
        shapes = list(dict.fromkeys(one.shapes for one in (old, new) if one and one.shapes))
        rows.append(
            KernelChange(
                status="changed" if old and new else "added" if new else "removed",
                before=(name,) if old else (),
                after=(name,) if new else (),
                diff="\n".join(lines),
                graph="eager",
                before_us=us_a_call(old) if old else None,
                after_us=us_a_call(new) if new else None,
                findings=(str(Message("found_part", shapes=shapes, calls=round(operator.calls), share=share)),),
                source_line=where(operator),
                group=first_group + len(rows),
            )
        )
    return rows
