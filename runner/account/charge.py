"""A charge: one piece of a region's time, or of a peak of memory, and what it went to."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from runner.account.recording import CodePlace, Line, line_of
from runner.formats.accounts import Kind
from runner.kernels.capture import Facts


@dataclass(frozen=True)
class Charge:
    kind: Kind
    name: str  # empty for a line's own work
    path: tuple[CodePlace, ...]  # the repro's and the project's lines that led to it, and any imports. Outermost first
    cost: float  # microseconds in one round, or bytes
    calls: float | None = None  # in one round
    operator: str = ""  # that a kernel, a copy or a wait belongs to
    facts: Facts = field(default_factory=dict)
    inside: tuple[str, ...] = ()  # the libraries' functions below its last line

    @property
    def place(self) -> CodePlace | None:
        return next((place for place in reversed(self.path) if place.role == "own"), None)

    @property
    def line(self) -> Line | None:
        return line_of(place) if (place := self.place) else None


def path_of(stack: Sequence[CodePlace]) -> tuple[CodePlace, ...]:
    kept = (place for place in stack if place.role in ("own", "import"))
    return tuple(next(same) for _, same in itertools.groupby(kept, key=line_of))


def total(charges: Iterable[Charge]) -> float:
    return sum(charge.cost for charge in charges)


def merged(charges: Iterable[Charge]) -> list[Charge]:
    """Those that differ only in their cost and their calls become one."""
    found: dict[object, Charge] = {}
    for one in charges:
        key = one.kind, one.name, one.path, one.operator, tuple(one.facts.items()), one.inside
        if known := found.get(key):
            calls = None if known.calls is None or one.calls is None else known.calls + one.calls
            one = replace(one, cost=known.cost + one.cost, calls=calls)
        found[key] = one
    return list(found.values())
