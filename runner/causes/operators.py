"""Explain a change in code that is not compiled, by the operators that it runs: their shapes, calls, time and line."""

import math
import statistics
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

from runner.causes import thresholds
from runner.causes.finding import Finding
from runner.causes.host import place_of
from runner.formats.message import Message
from runner.formats.report import KernelChange, Status
from runner.kernels.capture import Operator, Region

_MOST_LISTED = 30


def timed_operators(regions: Sequence[Region]) -> list[Operator]:
    """Those between the script's clock reads, or all of them if it reads none."""
    timed = [region for region in regions if region.is_timed]
    return [operator for region in timed or regions for operator in region.operators]


def where(operator: Operator) -> str | None:
    return next((f"{place_of(file)}:{line}" for file, line, _ in operator.stack), None)


def merged(operators: Iterable[Operator], *, by_line: bool) -> dict[Hashable, Operator]:
    """Lines move between commits, so an operator is known by its file and function. Each takes its costliest line."""
    found: dict[Hashable, Operator] = {}
    for operator in sorted(operators, key=lambda operator: -operator.own_s):
        key = operator.name, *((place_of(file), function) for file, _, function in operator.stack[: int(by_line)])
        known = found.get(key)
        sums = (
            {part: getattr(known, part) + getattr(operator, part) for part in ("calls", "own_s", "gap_s", "bytes")}
            if known
            else {}
        )
        found[key] = (known or operator).model_copy(update=sums)
    return found


@dataclass(frozen=True)
class OperatorChange:
    """One operator on the quick side and on the slow one. `rounds` corrects for a loop that runs for a fixed time."""

    quick: Operator | None
    slow: Operator | None
    rounds: float

    @property
    def either(self) -> Operator:
        found = self.slow or self.quick
        assert found
        return found

    @property
    def seconds(self) -> tuple[float, float]:
        return self.quick.own_s if self.quick else 0, self.slow.own_s / self.rounds if self.slow else 0

    @property
    def calls(self) -> tuple[int, int]:
        return self.quick.calls if self.quick else 0, round(self.slow.calls / self.rounds) if self.slow else 0

    @property
    def lost_s(self) -> float:
        return self.seconds[1] - self.seconds[0]

    @property
    def is_called_differently(self) -> bool:
        return max(self.calls) >= thresholds.MORE_OFTEN * min(self.calls)

    @property
    def is_resized(self) -> bool:
        return bool(self.quick and self.slow and self.quick.shapes != self.slow.shapes)

    def described(self, order: int) -> Message:
        """`order` is 1 where the quick side is the before side, else -1."""
        shapes = [operator.shapes if operator else None for operator in (self.quick, self.slow)][::order]
        us = [seconds * 1e6 for seconds in self.seconds[::order]]
        return Message(
            "found_operator", shapes=shapes, calls=self.calls[::order], us=us, recalled=self.is_called_differently
        )

    def shown(self, order: int, group: int) -> KernelChange:
        before, after = (self.quick, self.slow)[::order]
        is_changed = self.is_resized or self.is_called_differently
        status: Status = "added" if not before else "removed" if not after else "changed" if is_changed else "same"
        lines = (
            f"{mark}{op.name}({op.shapes})  # {op.calls} calls from {where(op)}"
            for mark, op in (("-", before), ("+", after))
            if op
        )
        before_us, after_us = (seconds * 1e6 or None for seconds in self.seconds[::order])
        return KernelChange(
            status=status,
            before=(before.name,) if before else (),
            after=(after.name,) if after else (),
            diff="" if status == "same" else "\n".join(("--- before", "+++ after", *lines)),
            graph="eager",
            before_us=before_us,
            after_us=after_us,
            findings=(str(self.described(order)),),
            source_line=where(self.either),
            group=group,
        )


def operator_changes(quick: Iterable[Operator], slow: Iterable[Operator], *, by_line: bool) -> list[OperatorChange]:
    """The most time lost first."""
    old, new = merged(quick, by_line=by_line), merged(slow, by_line=by_line)
    ratios = [new[key].calls / old[key].calls for key in old.keys() & new.keys() if old[key].calls > 1]
    rounds = min(statistics.median(ratios), 1) if ratios else 1
    changes = (OperatorChange(old.get(key), new.get(key), rounds) for key in {**old, **new})
    return sorted(changes, key=lambda change: -change.lost_s)


def listed(changes: Sequence[OperatorChange], *, slower: bool) -> tuple[KernelChange, ...]:
    largest = sorted(changes, key=lambda change: -abs(change.lost_s))[:_MOST_LISTED]
    return tuple(change.shown(1 if slower else -1, group) for group, change in enumerate(largest))


def _python_s(operators: Sequence[Operator]) -> float:
    """The time between the operators, less what recording costs, which the smallest gap shows."""
    overhead_s = min((operator.gap_s / operator.calls for operator in operators if operator.calls > 1), default=0)
    return sum(operator.gap_s - overhead_s * operator.calls for operator in operators)


def operator_cause(changes: Sequence[OperatorChange], size: float, edited: Collection[str]) -> Finding | None:
    """None unless the operators, and not the Python between them, account for a change of this size in logs."""
    quick, slow = [c.quick for c in changes if c.quick], [c.slow for c in changes if c.slow]
    quick_s, slow_s = (sum(change.seconds[side] for change in changes) for side in (0, 1))
    if not slow or slow_s <= quick_s * math.exp(thresholds.FAIR_PART * abs(size)):
        return None
    lost_s = slow_s - quick_s
    share = lost_s / (lost_s + max(_python_s(slow) / changes[0].rounds - _python_s(quick), 0))
    named = [
        change for change in changes[:3] if change is changes[0] or change.lost_s >= thresholds.WORTH_NAMING * lost_s
    ]
    is_unchanged = not (named[0].is_resized or named[0].is_called_differently)
    if share < thresholds.HALF or (is_unchanged and slow_s < quick_s * (1 + thresholds.MOVED[False])):
        return None
    caller = next((frame for frame in named[0].either.stack if frame[0] in edited), None)
    message = Message(
        "cause_operators",
        named=[(change.either.name, where(change.either), change.described(1 if size > 0 else -1)) for change in named],
        others=sum(
            change.lost_s > 0 and (change.is_resized or change.is_called_differently)
            for change in changes[len(named) :]
        ),
        caller=caller,
        us=(quick_s * 1e6, slow_s * 1e6)[:: 1 if size > 0 else -1],
        slower=size > 0,
    )
    return Finding(
        "workload" if named[0].is_resized and not named[0].is_called_differently else "kernels", message, share
    )
