"""Put the largest entries of an account into words, and say what kind of cause they make."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runner.account.account import Account
from runner.account.traced import THE_GPU
from runner.causes import thresholds
from runner.causes.difference import Shift
from runner.causes.entries import BY_CHANCE, WAITS, amounts_of, calls_of
from runner.causes.finding import Finding
from runner.causes.kernels import Group
from runner.formats.accounts import Entry, Fact
from runner.formats.message import Message
from runner.formats.report import CauseKind

_MOST_NAMED, _MOST_FACTS, _A_FEW_BYTES = 2, 3, 1024
_TOLD_ALONE = ("inputs", "bytes", "failed guard", "imports", "command", "thread", "alignment", "sizes", WAITS)
_FOLLOW_FROM_THE_KERNEL = ("tile", "block", "grid", "shared memory", "instructions")


@dataclass(frozen=True)
class Item:
    shift: Shift
    entry: Entry
    is_edited: bool = False  # its line

    @property
    def amounts(self) -> tuple[float | None, float | None]:
        return amounts_of(self.shift, self.entry)

    @property
    def is_recounted(self) -> bool:
        before, after = self.entry.before_calls or 0, self.entry.after_calls or 0
        return max(before, after) > thresholds.MORE_OFTEN * min(before, after)

    @property
    def has_evidence(self) -> bool:
        """Something other than its time has changed, and the machine's noise cannot do that."""
        has_facts = any(fact.name not in BY_CHANCE for fact in self.entry.facts)
        return has_facts or self.is_recounted or self.is_edited or self.shift.group is not None

    @property
    def new_waits(self) -> float:
        fact = next((fact for fact in self.entry.facts if fact.name == WAITS), None)
        return float(fact.after or 0) - float(fact.before or 0) if fact else 0


@dataclass(frozen=True)
class Telling:
    """What the sentences need to know about the whole."""

    measured: float
    unexplained: float
    accounts: tuple[Account, Account]
    groups: Mapping[int, Group]
    labels: tuple[str, str] | None = None  # of two variants
    of_memory: bool = False

    @property
    def is_alone(self) -> bool:
        return not self.accounts[0].whole

    def share(self, item: Item) -> float:
        return item.shift.lost / self.measured


def _worth_naming(items: Sequence[Item], telling: Telling) -> list[Item]:
    """Where something has evidence and accounts for much, what only took a little longer is noise."""
    unnamed = ("other", "process") if telling.is_alone else ("other",)  # every process has to start
    large = sorted((item for item in items if item.entry.kind not in unnamed), key=lambda item: -telling.share(item))
    large = [item for item in large if telling.share(item) >= thresholds.WORTH_NAMING / (1 + 2 * item.has_evidence)]
    shown = [item for item in large if item.has_evidence or telling.is_alone]
    is_enough = sum(map(telling.share, shown)) >= thresholds.HALF
    remainder = abs(telling.unexplained / telling.measured)

    def stands_out(item: Item) -> bool:
        least = thresholds.MOVED if is_enough else thresholds.MOVED_ALONE
        moved, smaller = abs(item.shift.lost), min(amount or 0 for amount in item.amounts)
        if moved > thresholds.BEYOND_NOISE * smaller and telling.share(item) > thresholds.HALF:
            return remainder <= thresholds.SLOW_RECORDING
        return remainder <= thresholds.HALF and moved > least * smaller

    named = [item for item in large if item in shown or stands_out(item)]
    return [item for item in named if item is named[0] or telling.share(item) >= thresholds.WORTH_NAMING]


def _kind_of(item: Item, telling: Telling) -> CauseKind:
    entry = item.entry
    if item.shift.group is not None:
        return telling.groups[item.shift.group].kind
    if telling.of_memory:
        return "workload"
    if entry.kind in ("kernel", "copy", "operator") or item.entry.name == "gaps between kernels":
        names = {fact.name for fact in entry.facts}
        is_resized = all(item.shift.sides) and "inputs" in names and not names & {"kernel", "strides"}
        return "workload" if is_resized and not (item.is_recounted or telling.labels) else "kernels"
    return "compile" if entry.kind == "compile" else "host"


def _is_a_few_bytes(fact: Fact) -> bool:
    return fact.name == "bytes copied" and max(float(fact.before or 0), float(fact.after or 0)) < _A_FEW_BYTES


def _facts_to_tell(item: Item) -> list[Fact]:
    facts = [fact for fact in item.entry.facts if not fact.name.startswith((*_FOLLOW_FROM_THE_KERNEL, "most of it"))]
    facts = [f for f in facts if f.name != "copy" and not _is_a_few_bytes(f)]  # the sentence on the bytes tells its way
    is_paired = None not in item.amounts
    lost_an_argument = any(fact.name.startswith("argument") and fact.after is None for fact in facts)
    told = (*_TOLD_ALONE, *["argument"] * (is_paired and not lost_an_argument))
    facts = [f for f in facts if f.name.startswith(told) or (is_paired and None not in (f.before, f.after))]
    launch = [fact for fact in item.entry.facts if is_paired and fact.name in ("grid", "block")]
    return (facts or launch)[:_MOST_FACTS]


def _about(item: Item, telling: Telling, *, is_first: bool) -> Message:
    shift, entry = item.shift, item.entry
    group = telling.groups[shift.group] if shift.group is not None else None
    if group and not (group.is_one_changed_kernel and entry.facts):
        return Message("reason_generated", clause=group.described(timed=True, per_call=True))
    return Message(
        "reason_entry",
        entry=entry,
        amounts=item.amounts,
        function=shift.place.function.rpartition("<locals>.")[2] if shift.place else "",
        is_a_loop=bool(shift.place and shift.place.loop == shift.place.line),
        is_a_line=bool(shift.place and entry.name == shift.place.text),
        operator=max(shift.larger, key=lambda charge: charge.cost).operator,
        mostly=next((fact.after or fact.before for fact in entry.facts if fact.name == "most of it in"), None),
        copy=next((str(fact.after or fact.before) for fact in entry.facts if fact.name == "copy"), ""),
        is_recounted=item.is_recounted,
        facts=_facts_to_tell(item),
        is_first=is_first,
        labels=telling.labels,
        is_alone=telling.is_alone,
        of_memory=telling.of_memory,
        per=telling.accounts[1].round,
    )


def _about_waits(items: Sequence[Item], telling: Telling) -> tuple[list[Item], Message] | None:
    """Several lines that each wait for the GPU are one cause."""
    own = [i for i in items if i.entry.kind in ("wait", "idle") and i.new_waits * telling.measured > 0 and i.entry.file]
    if telling.is_alone or sum(map(telling.share, own)) < thresholds.HALF:
        return None
    waits = [calls_of([c for c in account.host if c.name == THE_GPU]) or 0 for account in telling.accounts]
    places = {item.entry.where: item.shift.place for item in sorted(own, key=lambda item: item.entry.line or 0)}
    lines = [(where, place.text) for where, place in places.items() if place][:_MOST_FACTS]
    waits = [round(count) if abs(count - round(count)) < thresholds.WORTH_NAMING else count for count in waits]
    return own, Message("reason_waits", waits=waits, lines=lines, labels=telling.labels, per=telling.accounts[1].round)


def reason_of(items: Sequence[Item], telling: Telling) -> tuple[Finding | None, list[Item]]:
    """The finding, and the items that it names. There is none if no entry stands out."""
    if waits := _about_waits(items, telling):
        named, parts, kind = waits[0], [waits[1]], _kind_of(waits[0][0], telling)
    elif named := _worth_naming(items, telling)[:_MOST_NAMED]:
        parts, kind = [_about(item, telling, is_first=item is named[0]) for item in named], _kind_of(named[0], telling)
    else:
        return None, []
    if (share := sum(map(telling.share, named))) < thresholds.WORTH_NAMING and not telling.is_alone:
        return None, []
    whole = Message("reason_share", share=share, telling=telling, count=len(named))
    parts += [] if math.isclose(share, 1, abs_tol=thresholds.WORTH_NAMING) else [whole]  # the table shows it too
    return Finding(kind, Message("sentences", parts=parts), min(share, 1)), named
