"""Groups of kernels that changed alike, and the cause that they make where there is no account of the time."""

from collections import defaultdict
from dataclasses import dataclass

from runner.causes import thresholds
from runner.causes.finding import Finding
from runner.formats.message import Message
from runner.formats.report import CauseKind
from runner.kernels.capture import Facts
from runner.kernels.changes import KernelEdit
from runner.kernels.findings import choice_text, moved_bytes, total
from runner.kernels.kernel import Kernel


@dataclass(frozen=True)
class Group:
    """Kernels that changed in the same way."""

    changes: list[KernelEdit]

    @property
    def lost_us(self) -> float:
        return sum(change.shown.lost_us for change in self.changes)

    @property
    def kind(self) -> CauseKind:
        first = self.changes[0]
        return "autotune" if first.shown.status == "retuned" else "workload" if first.is_resized else "kernels"

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel for change in self.changes for kernel in (*change.before, *change.after)]

    @property
    def facts(self) -> tuple[Facts, Facts]:
        sides = [k for c in self.changes for k in c.before], [k for c in self.changes for k in c.after]
        before, after = (Facts({"kernels": len(own), "bytes moved": moved_bytes(own) or 0}) for own in sides)
        return before, after

    @property
    def is_generated(self) -> bool:
        return any(kernel.graph and kernel.language != "library" for kernel in self.kernels)

    @property
    def is_one_changed_kernel(self) -> bool:
        return len(self.kernels) == 2 and self.changes[0].shown.status == "changed" and self.kind == "kernels"

    def described(self, *, timed: bool, per_call: bool) -> Message:
        first = self.changes[0]
        before = [kernel for change in self.changes for kernel in change.before]
        after = [kernel for change in self.changes for kernel in change.after]
        written = [total(side, lambda traits: traits.written_bytes) for side in (before, after)]
        tunings = [kernel.tuning for kernel in (*first.before, *first.after) if kernel.tuning]
        lists = [tuning.candidates for tuning in tunings]
        return Message(
            "cause_resized" if first.is_resized else f"cause_{first.shown.status}",
            first=first.shown,
            count=len(self.changes),
            is_fused=any(len(kernel.nodes) > 1 for kernel in first.after),
            timed=timed and any(kernel.us is not None for kernel in (*before, *after)),
            per="call" if per_call else "launch",
            before_us=sum(kernel.us or 0 for kernel in before),
            after_us=sum(kernel.us or 0 for kernel in after),
            before_bytes=moved_bytes(before),
            after_bytes=moved_bytes(after),
            extra_written=written[1] - written[0] if written[0] is not None and written[1] is not None else 0,
            launches=(first.after or first.before)[0].launches,
            choices=[choice_text(tuning.choice) for tuning in tunings],
            candidates=None if not all(lists) else "same" if len(set(lists)) == 1 else "changed",
        )


def groups_of(changes: list[KernelEdit]) -> list[Group]:
    """An unchanged kernel is one only if its time moved."""
    by_number: dict[int, list[KernelEdit]] = defaultdict(list)
    for change in changes:
        shown = change.shown
        if shown.status != "same" or (
            shown.before_us and abs(shown.lost_us) > thresholds.MOVED_ALONE * shown.before_us
        ):
            by_number[shown.group].append(change)
    return [Group(members) for members in by_number.values()]


def untimed_cause(changes: list[KernelEdit]) -> Finding | None:
    """What changed, where there is only code to go by."""
    groups = sorted(groups_of(changes), key=lambda group: (group.kind == "autotune", -len(group.changes)))
    if not groups:
        return None
    clauses = [group.described(timed=False, per_call=True) for group in groups[:2]]
    return Finding(groups[0].kind, Message("cause_untimed", clauses=clauses))


def timed_cause(changes: list[KernelEdit], *, per_call: bool) -> Finding | None:
    """The kernels that account for the change in the sum of all kernels' times, if that is more than noise."""
    lost_us = sum(change.shown.lost_us for change in changes)
    if abs(lost_us) <= thresholds.DEVICE_NOISE * sum(change.shown.before_us or 0 for change in changes):
        return None
    groups = sorted(groups_of(changes), key=lambda group: -group.lost_us / lost_us)
    named = [group for group in groups[:3] if group is groups[0] or group.lost_us / lost_us >= thresholds.WORTH_NAMING]
    if (share := min(sum(group.lost_us for group in named) / lost_us, 1)) < thresholds.FAIR_PART:
        return None
    clauses = [group.described(timed=True, per_call=per_call) for group in named]
    summary = Message("cause_kernels", clauses=clauses, per_call=per_call, share=share, whole_us=lost_us)
    return Finding(named[0].kind, summary, share)
