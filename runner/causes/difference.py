"""Group the charges of two accounts into shifts. Each charge goes into one, so the shifts add up as the accounts do.

A charge goes into the narrowest group whose change is large: its own operator or kernel, then its line, then the line
that called it anew. What is left over is grouped again with a lower bar.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from runner.account.charge import Charge, total
from runner.account.device import AFTER_A_WAIT
from runner.account.recording import CodePlace
from runner.causes import thresholds
from runner.causes.lines import Lines

Sides = tuple[Sequence[Charge], Sequence[Charge]]
# For each side, what a generated kernel is known by: the number of its group, or its name on the after side.
Matches = tuple[Mapping[str, int | str], Mapping[str, int | str]]
Imported = tuple[frozenset[str] | None, frozenset[str] | None]  # the modules of each side, where they are known
Grouping = Callable[[int, Charge], tuple[Hashable, CodePlace | None] | None]


@dataclass(frozen=True)
class Shift:
    sides: Sides
    place: CodePlace | None = None
    is_one_thing: bool = True  # as against all that a line does
    module: str = ""  # that is imported
    group: int | None = None  # of generated kernels that changed alike

    @property
    def lost(self) -> float:
        return total(self.sides[1]) - total(self.sides[0])

    @property
    def larger(self) -> Sequence[Charge]:
        """The side that spends more."""
        return self.sides[self.lost > 0] or self.sides[self.lost <= 0]


def modules_of(charge: Charge) -> list[str]:
    return [place.function for place in charge.path if place.role == "import"]


def _replaced_kernels(sides: Sides, matches: Matches) -> dict[tuple[str, str], str]:
    """Within one operator, the costliest kernel that is gone is taken to have become the costliest new one."""
    costs: list[dict[tuple[str, str], float]] = [defaultdict(float), defaultdict(float)]
    for side, charges in enumerate(sides):
        for one in charges:
            costs[side][one.operator, one.name] += (
                one.cost if one.kind == "kernel" and one.name not in matches[side] else 0
            )
    gone, new = (
        {key[0]: key[1] for key in sorted(own, key=own.__getitem__) if own[key] and key not in other}
        for own, other in (costs, costs[::-1])
    )
    return {(operator, name): new[operator] for operator, name in gone.items() if operator in new}


class _Groupings:
    def __init__(self, sides: Sides, lines: Lines, matches: Matches, imported: Imported, *, are_versions: bool) -> None:
        self._lines, self._matches, self._imported, self._are_versions = lines, matches, imported, are_versions
        self._replaced = _replaced_kernels(sides, matches)

    def _key(self, side: int, place: CodePlace | None) -> Hashable:
        return self._lines.key(side, place) if place else None

    def _import(self, side: int, charge: Charge) -> tuple[Hashable, CodePlace | None]:
        """The first module of the chain that only this side imports, or else the last that own code asked for."""
        marks = [at for at, place in enumerate(charge.path) if place.role == "import"]
        asked = [at for at in marks if at and charge.path[at - 1].role == "own"] or marks
        others = self._imported[1 - side]
        at = next((at for at in marks if others is not None and charge.path[at].function not in others), asked[-1])
        place = next((place for place in reversed(charge.path[:at]) if place.role == "own"), None)
        return ("import", charge.path[at].function), place

    def _match(self, side: int, charge: Charge) -> int | str | None:
        return self._matches[side].get(charge.name, self._matches[side].get(charge.operator))

    def _stands_alone(self, side: int, charge: Charge) -> bool:
        """Generated kernels all come from the line that calls their graph, and gaps lie between all the kernels."""
        is_a_gap = charge.kind == "idle" and charge.name != AFTER_A_WAIT
        return is_a_gap or charge.kind == "import" or self._match(side, charge) is not None

    def thing(self, side: int, charge: Charge) -> tuple[Hashable, CodePlace | None]:
        if charge.kind == "import" and modules_of(charge):
            return self._import(side, charge)
        if (match := self._match(side, charge)) is not None:
            return ("group" if isinstance(match, int) else "kernel", match), charge.place
        if charge.kind == "idle" and charge.name != AFTER_A_WAIT:
            return (charge.kind, charge.name), None
        if charge.kind in ("kernel", "copy"):
            name = charge.name if side else self._replaced.get((charge.operator, charge.name), charge.name)
            return (charge.kind, name, charge.operator), charge.place
        place = charge.place if charge.name else self._lines.spot(side, charge)
        if charge.kind == "python" and place:
            return ("line", self._key(side, place)), place
        is_anywhere = charge.name and not self._are_versions
        kind, name = ("operator", charge.operator) if charge.operator else (charge.kind, charge.name)  # with its waits
        return (kind, name, None if is_anywhere else self._key(side, place)), place

    def line(self, side: int, charge: Charge) -> tuple[Hashable, CodePlace | None] | None:
        place = None if self._stands_alone(side, charge) else self._lines.spot(side, charge)
        return (("line", self._key(side, place)), place) if place else None

    def operator(self, side: int, charge: Charge) -> tuple[Hashable, CodePlace | None] | None:
        return (
            (("any", charge.operator or charge.name), charge.place)
            if charge.name and not self._stands_alone(side, charge)
            else None
        )

    def origin(self, side: int, charge: Charge) -> tuple[Hashable, CodePlace | None] | None:
        place = self._lines.origin(side, charge) if self.line(side, charge) else None
        return (("line", self._key(side, place)), place) if place else None


def _grouped(sides: Sides, grouping: Grouping) -> tuple[dict[Hashable, Shift], tuple[list[Charge], list[Charge]]]:
    """The groups, and the charges that belong in none. A group stands where its costliest charge does."""
    members: dict[Hashable, tuple[list[Charge], list[Charge]]] = defaultdict(lambda: ([], []))
    places: dict[Hashable, tuple[float, CodePlace | None]] = {}
    left: tuple[list[Charge], list[Charge]] = ([], [])
    for side, charges in enumerate(sides):
        for charge in charges:
            key, place = grouping(side, charge) or (None, None)
            (left if key is None else members[key])[side].append(charge)
            places[key] = max(
                places.get(key, (-1e99, None)), (charge.cost + side * 1e30, place), key=lambda pair: pair[0]
            )
    return {key: _shift(key, own, places[key][1]) for key, own in members.items()}, left


def _joined(one: Sides, other: Sides) -> Sides:
    return [*one[0], *other[0]], [*one[1], *other[1]]


def _shift(key: Hashable, sides: Sides, place: CodePlace | None) -> Shift:
    assert isinstance(key, tuple)
    kind, name = key[:2]
    return Shift(sides, place, kind != "line", name if kind == "import" else "", name if kind == "group" else None)


def shifts_between(
    sides: Sides, lines: Lines, matches: Matches, imported: Imported, whole: float, *, are_versions: bool
) -> list[Shift]:
    """The largest loss comes first. `whole` is the measured difference."""
    by = _Groupings(sides, lines, matches, imported, are_versions=are_versions)
    large, small = thresholds.LARGE, thresholds.SMALL
    rounds: list[tuple[Grouping, float]] = [
        (by.thing, large), (by.line, large), (by.operator, large), (by.origin, thresholds.WORTH_NAMING),
        (by.thing, small), (by.line, small), (by.operator, small),
    ]  # fmt: skip
    found: dict[Hashable, Shift] = {}
    for grouping, least in rounds:
        shifts, left = _grouped(sides, grouping)
        for key, shift in sorted(shifts.items(), key=lambda item: -abs(item[1].lost)):
            if key in found:
                found[key] = replace(found[key], sides=_joined(found[key].sides, shift.sides))
            elif abs(shift.lost) >= least * abs(whole) and len(found) < thresholds.MOST_SHIFTS:
                found[key] = shift
            else:
                left[0].extend(shift.sides[0])
                left[1].extend(shift.sides[1])
        sides = left
    rest = [Shift(sides, is_one_thing=False)] if any(map(total, sides)) else []
    return sorted([*found.values(), *rest], key=lambda shift: -shift.lost)
