"""Describe a shift as an entry of the report: what it is, where, how often, and the facts that changed."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runner.account.account import Account
from runner.account.charge import Charge, total
from runner.account.recording import Line, line_of, short_path
from runner.account.traced import THE_GPU
from runner.causes import thresholds
from runner.causes.difference import Shift, Sides, modules_of
from runner.causes.lines import Lines
from runner.formats.accounts import Entry, Kind
from runner.formats.message import Message
from runner.kernels.capture import Facts
from runner.kernels.facts import changed_facts

WAITS = "waits for the GPU"
BY_CHANCE = ("most of it in", "thread")  # facts that come from timings or from counters, and so do not repeat
_MOST_FACTS = 24
CallsByFacts = dict[tuple[object, ...], float]


def _lasting_facts(charge: Charge) -> tuple[object, ...]:
    return tuple(item for item in charge.facts.items() if item[0] not in BY_CHANCE)


def _calls_by_facts(charges: Sequence[Charge]) -> dict[Line | None, CallsByFacts]:
    found: dict[Line | None, CallsByFacts] = defaultdict(lambda: defaultdict(float))
    for charge in charges:
        found[charge.line][_lasting_facts(charge)] += charge.calls or 0
    return found


def _only_traced_for_longer(own: CallsByFacts, theirs: CallsByFacts) -> bool:
    """Shapes may vary from step to step, as in decoding, and a trace holds only the first steps.

    A longer one spreads a line's calls over more shapes. A real change leaves most shapes their part of the calls.
    """
    here, there = sum(own.values()), sum(theirs.values())
    if not (here and math.isclose(here, there, rel_tol=thresholds.WHOLE_COUNT) and theirs.keys() <= own.keys()):
        return False
    moved = sum(not math.isclose(own[facts] / here, calls / there) for facts, calls in theirs.items())
    return len(theirs) >= thresholds.VARIED_SHAPES and moved > len(theirs) / 2


def _with_new_facts(charges: Sequence[Charge], others: Sequence[Charge]) -> list[Charge]:
    known, theirs = set(map(_lasting_facts, others)), _calls_by_facts(others)
    alike = {line for line, own in _calls_by_facts(charges).items() if _only_traced_for_longer(own, theirs[line])}
    return [charge for charge in charges if _lasting_facts(charge) not in known and charge.line not in alike]


def telling_facts(sides: Sides) -> tuple[Facts, Facts]:
    """Of each side, the facts of its costliest charge among those whose facts the other side has nowhere."""
    own = [_with_new_facts(*sides), _with_new_facts(*sides[::-1])]
    if not any(own):
        same = max(sides[1], key=lambda charge: charge.cost).facts if sides[1] else {}
        return dict(same), dict(same)
    before, after = (max(own[n] or sides[n], key=lambda charge: charge.cost, default=None) for n in (0, 1))
    return dict(before.facts) if before else {}, dict(after.facts) if after else {}


def calls_of(charges: Sequence[Charge]) -> float | None:
    return tidy_count(sum(charge.calls or 0 for charge in charges))


def tidy_count(count: float | None) -> float | None:
    """A count for one round comes from a division by a printed number, which was rounded."""
    if not count:
        return None
    return round(count) if abs(round(count) - count) < thresholds.WHOLE_COUNT * count else float(f"{count:.3g}")


def _mostly(shift: Shift, part: Callable[[Charge], object]) -> object | None:
    """The part that holds most of a shift's change, if one does."""
    lost: Counter[object] = Counter()
    for sign, charges in zip((-1, 1), shift.sides, strict=True):
        for charge in charges:
            lost[part(charge)] += sign * charge.cost / (shift.lost or 1)  # type: ignore[assignment]
    return next((key for key, share in lost.most_common(1) if share >= thresholds.MOST), None)


@dataclass(frozen=True)
class Describer:
    accounts: tuple[Account, Account]
    lines: Lines

    def entry(self, shift: Shift) -> Entry:
        place, first = shift.place, max(shift.larger, key=lambda charge: abs(charge.cost))
        if not (place or shift.is_one_thing):
            return Entry(kind="other", name=str(Message("entry_other")))
        before, after = ([one for one in charges if one.kind == first.kind] for charges in shift.sides)
        facts = telling_facts((before, after)) if shift.is_one_thing else (Facts(), Facts())
        kind, name = first.kind if shift.is_one_thing else self._kind_of_a_line(shift), first.name
        calls = (calls_of(before), calls_of(after)) if kind != "idle" else (None, None)
        if shift.module:
            name = shift.module
        elif not (shift.is_one_thing and name):
            name = (place and (place.text or place.function)) or next(iter(first.inside), str(Message(f"entry_{kind}")))
            counts = self.lines.counts(self._key(shift)) if place and kind != "overlap" else (None, None)
            calls = tidy_count(counts[0]), tidy_count(counts[1])
        for side in (0, 1):
            facts[side].update(
                self._more_facts(shift, side, kind) if shift.sides[side] or side or kind == "compile" else {}
            )
        is_unpaired = not all(shift.sides)
        return Entry(
            kind=kind,
            name=name,
            file=short_path(place.file) if place else None,
            line=place.line if place else None,
            before_calls=calls[0],
            after_calls=calls[1],
            facts=tuple(f for f in changed_facts(*facts) if is_unpaired or f.name != "thread")[:_MOST_FACTS],
        )

    def _key(self, shift: Shift) -> tuple[str, str, str]:
        assert shift.place
        return self.lines.key(int(bool(shift.sides[1])), shift.place)

    def _kind_of_a_line(self, shift: Shift) -> Kind:
        """A wait's own span is short. Its cost is that all the rest of its line no longer overlaps with the GPU."""
        if len({calls_of([c for c in charges if c.name == THE_GPU]) for charges in shift.sides}) > 1:
            return "wait"
        kind = _mostly(shift, lambda charge: charge.kind)
        return kind if kind in ("compile", "thread", "child", "wait", "memory", "kernel", "operator") else "python"

    def _more_facts(self, shift: Shift, side: int, kind: Kind) -> Facts:
        account, charges, facts = self.accounts[side], shift.sides[side], Facts()
        if kind == "compile":
            guards = [event.reason for event in account.compiles if event.reason]
            facts |= {"compiles": len(account.compiles)} | ({"failed guard": guards[0]} if guards else {})
        elif shift.module and charges:
            chain = modules_of(max(charges, key=lambda charge: charge.cost))
            facts["imports"] = " → ".join(chain[: chain.index(shift.module) + thresholds.CALLS_SHOWN])
        elif kind == "idle" and not shift.place:
            facts["kernel launches"] = calls_of([one for one in account.device if one.kind == "kernel"]) or 0
        elif not (shift.is_one_thing and kind == "kernel"):
            asked = self._of_its_lines(account, charges)
            facts |= {name: value for name, value in asked.items() if name == WAITS or kind != "copy"}
        if charges is shift.larger and not shift.module and (part := _main_part(shift)):
            facts["most of it in"] = part
        return facts

    def _of_its_lines(self, account: Account, charges: Sequence[Charge]) -> Facts:
        """What these charges asked of the GPU. An idle GPU answers for all of its line."""
        own = {(charge.line, charge.operator or charge.name) for charge in charges if charge.kind != "idle"}
        lines = {charge.line for charge in charges if charge.kind == "idle"}
        every = (*account.host, *account.device)
        there = [one for one in every if one.calls and ((one.line, one.operator) in own or one.line in lines)]
        copies = [one for one in there if one.kind == "copy"]
        counts = {
            WAITS: calls_of([one for one in there if one.name == THE_GPU]),
            "kernel launches": calls_of([one for one in there if one.kind == "kernel"]),
            "bytes copied": round(sum(float(c.facts.get("bytes", 0)) * (tidy_count(c.calls) or 0) for c in copies)),
        }
        facts: Facts = {name: count or 0 for name, count in counts.items()}
        longest: Facts = {"copy": max(copies, key=lambda one: one.cost).name} if copies else {}
        return facts | longest if account.device else {}


def _below(shift: Shift, charge: Charge) -> tuple[str, ...]:
    """The functions, and then the operator, that a charge lies in below the shift's line."""
    own = [line_of(place)[1] for place in charge.path if place.role == "own"]
    function = line_of(shift.place)[1] if shift.place else None
    deeper = own[own.index(function) + 1 :] if function in own and not shift.is_one_thing else []
    last = charge.inside[:1] if not charge.name else () if shift.is_one_thing else (charge.name,)
    return tuple(dict.fromkeys(name.rpartition("<locals>.")[2] for name in (*deeper, *last) if name != function))


def _main_part(shift: Shift) -> str:
    """The longest short chain of calls that holds most of a shift's change."""
    for depth in range(thresholds.CALLS_SHOWN, 0, -1):
        if chain := _mostly(shift, lambda charge, depth=depth: " → ".join(_below(shift, charge)[:depth])):  # type: ignore[misc]
            return str(chain)
    return ""


def amounts_of(shift: Shift, entry: Entry) -> tuple[float | None, float | None]:
    """A line that ran too briefly for any sample is still there."""
    sides = zip(shift.sides, (entry.before_calls, entry.after_calls), strict=True)
    before, after = (total(charges) if charges or calls else None for charges, calls in sides)
    return before, after
