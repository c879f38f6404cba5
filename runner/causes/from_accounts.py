"""From the accounts of two sides to an explanation. Commits, variants and a single side all take this path."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.account.account import Account
from runner.account.charge import Charge, total
from runner.account.recording import short_path
from runner.causes import exhibits, thresholds
from runner.causes.difference import Matches, Shift, Sides, shifts_between
from runner.causes.entries import Describer, calls_of, telling_facts
from runner.causes.finding import Explanation
from runner.causes.kernels import Group, groups_of
from runner.causes.lines import Lines
from runner.causes.reason import Item, Telling, reason_of
from runner.formats.accounts import MemoryAccount, MemoryEntry, TimeAccount, TimeEntry
from runner.formats.message import Message
from runner.kernels.capture import Capture, Function, KernelTime, Profile
from runner.kernels.changes import KernelEdit, changes_between
from runner.kernels.facts import changed_facts
from runner.kernels.inventory import profiled_names
from runner.kernels.modules import kernels_of
from runner.kernels.script import SlowKernel

NOTHING = Account(0)  # what a single side is compared with
_MOST_OPERATORS = 30


@dataclass(frozen=True)
class MeasuredChange:
    """The difference to explain, as the timed runs gave it."""

    before: float  # in microseconds or in bytes
    after: float
    labels: tuple[str, str] | None = None  # of two variants

    @property
    def lost(self) -> float:
        return self.after - self.before


def is_on_the_device(accounts: tuple[Account, Account], measured: MeasuredChange) -> bool:
    """Whether the GPU sets the pace. A clock that does not wait for it may see less time than it works for."""
    slow, level = (accounts[1], measured.after) if measured.lost > 0 else (accounts[0], measured.before)
    if not slow.host:
        return any(account.device for account in accounts)
    if not all(account.device or (account.traced and account.traced.is_whole) for account in accounts if account.whole):
        return False
    gained = (accounts[1].busy_us - accounts[0].busy_us) / measured.lost
    is_busy = slow.busy_us >= thresholds.BUSY * level or gained >= thresholds.HALF
    return is_busy and slow.busy_us < thresholds.OVERFULL * level


def _row_of(charge: Charge) -> str:
    return charge.name if "warps" in charge.facts else charge.operator or charge.name


def _profiles(accounts: tuple[Account, Account]) -> tuple[Profile, Profile]:
    """The times of kernels on a GPU, and of operators and generated kernels on a CPU."""
    on_gpu = any(account.device for account in accounts)
    rows: dict[str, tuple[list[Charge], list[Charge]]] = defaultdict(lambda: ([], []))
    for side, account in enumerate(accounts):
        for charge in account.device if on_gpu else account.host:
            if charge.kind in ("kernel", "copy", "operator"):
                rows[_row_of(charge)][side].append(charge)
    times: tuple[list[KernelTime], list[KernelTime]] = ([], [])
    for name, sides in rows.items():
        for own, charges, facts in zip(times, sides, telling_facts(sides), strict=True):
            if charges:
                place = max(charges, key=lambda charge: charge.cost).place
                line = place and f"{short_path(place.file)}:{place.line}"
                facts.pop("most of it in", None)
                own.append(
                    KernelTime(name=name, us=total(charges), launches=calls_of(charges) or 1, line=line, facts=facts)
                )
    return Profile(kernels=tuple(times[0])), Profile(kernels=tuple(times[1]))


def _in_the_region(capture: Capture, profile: Profile, *, is_shared: bool) -> Capture:
    """Where one process holds both variants, each has only the code that it was seen to run."""
    ran = {kernel.name for kernel in profile.kernels}
    modules = (m for m in capture.modules if any(ran.intersection(profiled_names(k)) for k in kernels_of(m)))
    own = {"modules": tuple(modules), "handwritten": {k: v for k, v in capture.handwritten.items() if k in ran}}
    return capture.model_copy(update={"profile": profile, **(own if is_shared else {})})


def _changes(
    accounts: tuple[Account, Account], captures: tuple[Capture, Capture], *, is_shared: bool
) -> list[KernelEdit]:
    if not any(account.traced or account.device for account in accounts):
        return [] if is_shared else changes_between(*captures)
    before, after = (
        _in_the_region(c, p, is_shared=is_shared) for c, p in zip(captures, _profiles(accounts), strict=True)
    )
    changes = changes_between(before, after)
    of_libraries = sorted((c for c in changes if c.is_of_libraries), key=lambda change: -abs(change.shown.lost_us))
    return [change for change in changes if not any(change is other for other in of_libraries[_MOST_OPERATORS:])]


def _matches(changes: Sequence[KernelEdit], groups: Sequence[Group]) -> Matches:
    numbers = {id(change): at for at, group in enumerate(groups) for change in group.changes}
    found: tuple[dict[str, int | str], dict[str, int | str]] = ({}, {})
    for change in changes:
        if id(change) in numbers or Group([change]).is_generated:
            for own, kernels in zip(found, (change.before, change.after), strict=True):
                match = numbers.get(id(change), (change.after or change.before)[0].name)
                own |= {name: match for kernel in kernels for name in profiled_names(kernel)}
    return found


def _items(accounts: tuple[Account, Account], sides: Sides, measured: MeasuredChange, matches: Matches) -> list[Item]:
    are_versions = not measured.labels and accounts[0] is not NOTHING
    lines = Lines(accounts, are_versions=are_versions)
    describer, found = Describer(accounts, lines), []
    imported = accounts[0].imported, accounts[1].imported
    for shift in shifts_between(sides, lines, matches, imported, measured.lost, are_versions=are_versions):
        is_edited = bool(shift.place and lines.is_edited(lines.key(int(bool(shift.sides[1])), shift.place)))
        found.append(Item(shift, describer.entry(shift), is_edited))
    return found


def _of_a_group(item: Item, group: Group) -> Item:
    """It stands at the model's line that its first kernel was made for. Facts are those of a single kernel."""
    file, _, line = (group.changes[0].shown.source_line or "").rpartition(":")
    fields: dict[str, object] = {"file": short_path(file), "line": int(line)} if line.isdecimal() else {}
    if group.kernels[2:]:
        more = max(len({charge.name for charge in charges}) for charges in item.shift.sides) - 1
        name = str(Message("entry_kernels", name=item.entry.name, more=more))
        fields |= {"name": name, "facts": tuple(changed_facts(*group.facts))}
    return replace(item, entry=item.entry.model_copy(update=fields))


def _slow_kernel(shift: Shift, lost_us: float) -> SlowKernel | None:
    """Only a Triton kernel has its warps among its facts."""
    if not (all(shift.sides) and shift.lost > thresholds.HALF * lost_us > 0):
        return None
    before, after = kernels = [max(charges, key=lambda charge: charge.cost) for charges in shift.sides]
    if not all("warps" in one.facts and one.cost > 0 and one.calls for one in kernels):
        return None
    grids = tuple(tuple(map(int, re.findall(r"\d+", str(one.facts.get("grid"))))) for one in kernels)
    ratio = (after.cost / (after.calls or 1)) / (before.cost / (before.calls or 1))
    is_its_own = after.cost - before.cost > thresholds.HALF * lost_us and ratio > 1
    warps = tuple(int(one.facts["warps"]) for one in kernels)
    return SlowKernel((before.name, after.name), grids, warps, ratio) if is_its_own else None


def explained(
    accounts: tuple[Account, Account], captures: tuple[Capture, Capture], measured: MeasuredChange
) -> Explanation:
    """`captures` has each side's generated code."""
    on_device, is_alone = is_on_the_device(accounts, measured), accounts[0] is NOTHING
    changes = _changes(accounts, captures, is_shared=bool(measured.labels) or is_alone)
    groups = (
        [] if is_alone else [g for g in groups_of(changes) if g.is_generated and g.changes[0].shown.status != "same"]
    )
    before, after = (account.device if on_device else account.host for account in accounts)
    items = _items(accounts, (before, after), measured, _matches(changes, groups))
    items = [item if item.shift.group is None else _of_a_group(item, groups[item.shift.group]) for item in items]
    unexplained = measured.lost - (total(after) - total(before))
    finding, named = reason_of(
        items, Telling(measured.lost, unexplained, accounts, dict(enumerate(groups)), measured.labels)
    )
    entries = (TimeEntry.of(item.entry, *item.amounts) for item in items)
    slow = accounts[measured.lost > 0]
    paths = [charge.path for item in named if item.shift.group is None for charge in item.shift.larger if charge.cost]
    costliest = [max(item.shift.larger, key=lambda charge: charge.cost) for item in named if item.shift.group is None]
    return Explanation(
        kernels=tuple(change.shown for change in changes),
        finding=finding,
        account=TimeAccount(
            measured_us=measured.lost,
            unexplained_us=unexplained,
            entries=tuple(entries),
            lane="device" if on_device else "host",
            round=slow.round,
        ),
        exhibits=exhibits.of(accounts, (before, after), [item.shift for item in named]),
        slow_kernel=next(filter(None, (_slow_kernel(item.shift, measured.lost) for item in named)), None),
        executed=tuple({Function(file=place.file, name=place.function) for place in slow.counts or ()}),
        grown=frozenset((place.file, place.function.rpartition(".")[2]) for path in paths for place in path[-2:]),
        lines=frozenset((place.file, place.line) for one in costliest for place in one.path if place.role == "own"),
    )


def memory_explained(accounts: tuple[Account, Account], measured: MeasuredChange, *, on_gpu: bool) -> Explanation:
    before, after = (account.host for account in accounts)
    items = _items(accounts, (before, after), measured, ({}, {}))
    entries = [MemoryEntry.of(item.entry, *item.amounts) for item in items]
    unexplained = round(measured.lost) - round(total(after) - total(before))
    finding, _ = reason_of(items, Telling(measured.lost, unexplained, accounts, {}, measured.labels, of_memory=True))
    memory = MemoryAccount(
        measured_bytes=round(measured.lost),
        unexplained_bytes=unexplained,
        entries=tuple(entries),
        lane="device" if on_gpu else "host",
    )
    return Explanation(finding=finding, memory=memory)
