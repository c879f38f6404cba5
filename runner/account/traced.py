"""Read a trace: which line ran when, how often in a round, and the operators and the waits for the GPU in it."""

import functools
import itertools
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from runner.account.charge import Charge, merged, path_of
from runner.account.recording import ROOT, Activity, CodePlace, Detail, Line, Recording, Trace, line_of
from runner.account.shapes import facts_of_inputs

THE_GPU = "the GPU"
_BACKWARD = "autograd::engine::evaluate_function: "
_CLOCK_ERROR_US = 3  # between the tracer's clock and the profiler's
_LEAST_VISITS = 3  # of a line, for one that was cut short not to matter


@dataclass(frozen=True)
class Operator:
    activity: Activity
    detail: Detail
    node: int
    mostly: str = ""  # the innermost operator in it that takes most of its time

    @property
    def name(self) -> str:
        return self.detail.name.removeprefix(_BACKWARD)

    @property
    def end_us(self) -> float:
        return self.activity.at_us + self.activity.us


def _is_an_operator(detail: Detail) -> bool:
    """The others only wrap operators, as a compiled region and a Python `Function` do."""
    is_named_so = "::" in detail.name or detail.name.startswith("cpp_")
    return detail.kind == "operator" and is_named_so and "CompiledFunction" not in detail.name


def _is_a_wait(detail: Detail) -> bool:
    return detail.kind == "call" and ("Synchronize" in detail.name or detail.name == "cudaMemcpy")


class Traced:
    def __init__(self, recording: Recording, trace: Trace, rounds: float) -> None:
        """`rounds` is how many of them its counts cover."""
        self.trace, self._rounds = trace, rounds
        self._times = [step.at_us for step in trace.steps]
        self.stack = functools.cache(recording.stack)
        self.path = functools.cache(lambda node: path_of(self.stack(node)))
        self._weight = functools.cache(self._weight_of)

    def step_at(self, at_us: float) -> int:
        return max(bisect_right(self._times, at_us) - 1, 0)

    def node_at(self, at_us: float) -> int:
        return self.trace.steps[self.step_at(at_us)].node if self._times and at_us >= self._times[0] else ROOT

    def line(self, node: int) -> Line | None:
        return line_of(path[-1]) if (path := self.path(node)) else None

    def _traced_line(self, node: int) -> Line | None:
        return line_of(self.stack(node)[-1]) if node != ROOT else None

    @functools.cached_property
    def _visits(self) -> tuple[Counter[Line | None], Counter[Line | None]]:
        """Of each line: in all, and among the steps."""
        every: Counter[Line | None] = Counter()
        for node, count in (*self.trace.counts, *self.trace.starts):
            every[self._traced_line(node)] += count
        return every, Counter(self._traced_line(step.node) for step in self.trace.steps if step.begins)

    @functools.cached_property
    def is_whole(self) -> bool:
        """Whether it can say how much happens in a round. Otherwise it has only proportions."""
        last = self._traced_line(self.trace.steps[-2].node) if self.trace.steps[1:] else None
        lacks_a_line = self.trace.ends_in_a_line and self._visits[1][last] < _LEAST_VISITS
        return self._rounds > 0 and not (self.trace.is_cut or lacks_a_line)

    def _weight_of(self, node: int) -> float:
        """What one step at this node stands for in a round."""
        every, stepped = (visits[self._traced_line(node)] for visits in self._visits)
        return (every / stepped if every and stepped else 1) / self._rounds if self.is_whole else 1

    def charged(self, node: int, charge: Charge) -> Charge:
        """One thing that happened at a node, as its part of a round."""
        weight = self._weight(node)
        return replace(charge, path=self.path(node), cost=charge.cost * weight, calls=weight if self.is_whole else None)

    @functools.cached_property
    def counts(self) -> dict[CodePlace, float] | None:
        """How often each line runs in a round. Python may pass through a line at several points each time."""
        if self.trace.is_cut or self._rounds <= 0:
            return None
        found: dict[CodePlace, float] = {}
        for node, count in self.trace.counts:
            for place in self.path(node):
                found[place] = max(found.get(place, 0), count / self._rounds)
        return found

    @functools.cached_property
    def _steps_us(self) -> dict[int, list[float]]:
        """By node. The longest of several counts as the next longest, since a collection may have hit it."""
        found = defaultdict(list)
        for step in self.trace.steps:
            found[step.node].append(step.us)
        for own in found.values():
            own.sort()
            own[-1] = own[-2] if len(own) >= _LEAST_VISITS else own[-1]
        return {node: own for node, own in found.items() if node != ROOT}

    @functools.cached_property
    def us_by_node(self) -> dict[int, float]:
        return {node: sum(own) * self._weight(node) for node, own in self._steps_us.items()}

    @functools.cached_property
    def operators(self) -> list[Operator]:
        """The outermost ones that lie within one line. One that calls back into Python does not."""
        found: list[Operator] = []
        last: dict[int | str, int] = {}  # by thread
        for one in self.trace.activities:
            if not _is_an_operator(detail := self.trace.details[one.detail]):
                continue
            if one.thread in last and one.at_us + one.us / 2 < (outer := found[last[one.thread]]).end_us:
                if 2 * one.us > outer.activity.us and detail.name != outer.detail.name:
                    found[last[one.thread]] = replace(outer, mostly=detail.name)
                continue
            margin = min(_CLOCK_ERROR_US, one.us / 2)
            start, end = one.at_us + margin, one.at_us + one.us - margin
            if self.step_at(start) >= self.step_at(end) and (node := self.node_at(start)) != ROOT:
                last[one.thread] = len(found)
                found.append(Operator(one, detail, node))
        return found

    @functools.cached_property
    def _operators_by_thread(self) -> dict[int | str, list[Operator]]:
        found = defaultdict(list)
        for operator in self.operators:
            found[operator.activity.thread].append(operator)
        return found

    def operator_around(self, call: Activity) -> Operator | None:
        own = self._operators_by_thread[call.thread]
        at = bisect_right(own, call.at_us, key=lambda operator: operator.activity.at_us) - 1
        return own[at] if at >= 0 and call.at_us <= own[at].end_us else None

    def node_of(self, call: Activity) -> int:
        return operator.node if (operator := self.operator_around(call)) else self.node_at(call.at_us + call.us / 2)

    @functools.cached_property
    def waits(self) -> list[Activity]:
        every = (one for one in self.trace.activities if _is_a_wait(self.trace.details[one.detail]))
        return [one for one in every if self.node_of(one) != ROOT]

    def _parts(self) -> Iterator[Charge]:
        waited: Counter[Activity] = Counter()
        for wait in self.waits:
            operator = self.operator_around(wait)
            waited.update({operator.activity: wait.us} if operator else {})
            charge = Charge("wait", THE_GPU, (), wait.us, operator=operator.name if operator else "")
            yield self.charged(self.node_of(wait), charge)
        inputs = functools.cache(lambda number: facts_of_inputs(self.trace.details[number].arguments))
        for one in self.operators:
            facts = inputs(one.activity.detail) | ({"most of it in": one.mostly} if one.mostly else {})
            kind = "kernel" if one.name.startswith("cpp_") else "operator"
            own_us = max(one.activity.us - waited[one.activity], 0)
            yield self.charged(one.node, Charge(kind, one.name, (), own_us, facts=facts))  # type: ignore[arg-type]

    @functools.cached_property
    def parts(self) -> list[Charge]:
        """The operators and the waits, at the profiler's slower pace."""
        return merged(self._parts())

    @functools.cached_property
    def previous_lines(self) -> dict[Line | None, list[Line | None]]:
        """The lines that often come before each, the most frequent first. A line that calls is also returned to."""
        lines = [line for line, _ in itertools.groupby(self.line(step.node) for step in self.trace.steps)]
        found: dict[Line | None, list[Line | None]] = defaultdict(list)
        most: dict[Line | None, int] = {}
        for (last, line), count in Counter(itertools.pairwise(lines)).most_common():
            if 2 * count >= most.setdefault(line, count):
                found[line].append(last)
        return dict(found)

    @functools.cached_property
    def visits_us(self) -> dict[Line | None, list[float]]:
        times: dict[Line | None, list[float]] = defaultdict(list)
        for node, own in self._steps_us.items():
            times[self.line(node)] += own
        return dict(times)
