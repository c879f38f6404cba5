"""An account as a table that adds up, and as the page's bars, flame graph and traces."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import templates
from runner.formats.accounts import Flame, MemoryAccount, MemoryEntry, Slice, TimeAccount, TimeEntry
from templates import say

_NARROWEST = 0.4  # percent of a flame graph's width
_COLOURS = 8


@dataclass(frozen=True)
class AccountRow:
    what: str  # a sentence's text, with code spans
    before: float | None
    after: float | None
    difference: float
    calls: str = ""
    facts: tuple[str, ...] = ()


@dataclass(frozen=True)
class AccountTable:
    title: str
    entries: tuple[AccountRow, ...]
    sums: tuple[AccountRow, ...]  # the remainders, and then what was measured
    shown: Callable[[float], str]
    has_sides: bool

    @property
    def rows(self) -> tuple[AccountRow, ...]:
        return *self.entries, *self.sums

    def cells(self, row: AccountRow) -> list[str]:
        sides = ["" if amount is None else self.shown(amount) for amount in (row.before, row.after)]
        signed = f"{'+' if row.difference >= 0 else '−'}{self.shown(abs(row.difference))}"
        return [*sides, signed] if self.has_sides else [signed.removeprefix("+")]

    def bars(self) -> Iterator[list[tuple[float, float, int, AccountRow]]]:
        """For each side, where each entry starts, its width in percent, and its colour."""
        sides = [[max(row.before or 0, 0) for row in self.entries], [max(row.after or 0, 0) for row in self.entries]]
        longest = max(map(sum, sides)) or 1
        for amounts in sides[not self.has_sides :]:
            yield [
                (100 * sum(amounts[:at]) / longest, 100 * amount / longest, at % _COLOURS, row)
                for at, (amount, row) in enumerate(zip(amounts, self.entries, strict=True))
                if amount
            ]


def _row(entry: TimeEntry | MemoryEntry, *, has_sides: bool) -> AccountRow:
    before, after = entry.amounts
    facts = (say("found_fact" if has_sides else "fact_alone", fact=fact) for fact in entry.facts)
    calls = say("entry_calls", calls=(entry.before_calls, entry.after_calls)[not has_sides :])
    return AccountRow(say("entry_row", entry=entry), before, after, (after or 0) - (before or 0), calls, tuple(facts))


def table_of(account: TimeAccount | MemoryAccount, most: int, *, has_sides: bool) -> AccountTable:
    """The largest changes get a row each, and all the others share one."""
    entries: Sequence[TimeEntry | MemoryEntry] = account.entries
    rows = [_row(entry, has_sides=has_sides) for entry in entries]
    named = (at for at, entry in enumerate(entries) if entry.kind != "other")
    kept = sorted(sorted(named, key=lambda at: -abs(rows[at].difference))[:most])
    rest = [row for at, row in enumerate(rows) if at not in kept]
    before, after = sum(row.before or 0 for row in rest), sum(row.after or 0 for row in rest)
    others = [AccountRow(say("entry_other"), before, after, after - before)] if rest else []
    shown: Callable[[float], str]
    if isinstance(account, TimeAccount):
        measured, unexplained, shown = account.measured_us, account.unexplained_us, templates.duration
        per, commit, elsewhere = account.round, account.commit, account.elsewhere_us
    else:
        measured, unexplained, shown = account.measured_bytes, account.unexplained_bytes, templates.size
        per, commit, elsewhere = None, None, 0
    sums = {
        say("entry_unexplained"): unexplained - elsewhere,
        **({say("entry_elsewhere"): elsewhere} if elsewhere else {}),
        say("entry_measured", commit=commit): measured,
    }
    return AccountTable(
        title=say("account_title", lane=account.lane, per=per, commit=commit),
        entries=(*(rows[at] for at in kept), *others),
        sums=tuple(AccountRow(what, None, None, amount) for what, amount in sums.items()),
        shown=shown,
        has_sides=has_sides,
    )


@dataclass(frozen=True)
class Box:
    name: str
    depth: int
    x: float  # in percent
    width: float
    before_us: float
    after_us: float

    @property
    def change(self) -> float:
        """From -1, where all of it is gone, to 1, where all of it is new."""
        return (self.after_us - self.before_us) / max(self.before_us, self.after_us)


def boxes_of(flames: Sequence[Flame]) -> list[Box]:
    """A stack is as wide as its larger side, so that what is gone shows as well as what is new."""
    whole, at = sum(max(flame.before_us, flame.after_us, 0) for flame in flames) or 1, 0.0
    found: dict[tuple[str, ...], list[float]] = {}
    for flame in sorted(flames, key=lambda flame: flame.stack):
        width = 100 * max(flame.before_us, flame.after_us, 0) / whole
        for depth in range(len(flame.stack)):
            x, wide, before, after = found.get(flame.stack[: depth + 1], [at, 0, 0, 0])
            found[flame.stack[: depth + 1]] = [x, wide + width, before + flame.before_us, after + flame.after_us]
        at += width
    boxes = (Box(stack[-1], len(stack) - 1, *numbers) for stack, numbers in found.items())
    return [box for box in boxes if box.width >= _NARROWEST and max(box.before_us, box.after_us) > 0]


def trace_address(slices: Sequence[Slice]) -> str:
    """A `data:` address of the trace in Chrome's format, which Perfetto opens."""
    tracks = {track: number for number, track in enumerate(dict.fromkeys(piece.track for piece in slices), 1)}
    names = [{"ph": "M", "name": "thread_name", "pid": 1, "tid": n, "args": {"name": t}} for t, n in tracks.items()]
    spans = [
        {"ph": "X", "name": s.name, "pid": 1, "tid": tracks[s.track], "ts": s.start_us, "dur": s.us} for s in slices
    ]
    return (
        "data:application/json;base64," + base64.b64encode(json.dumps({"traceEvents": names + spans}).encode()).decode()
    )
