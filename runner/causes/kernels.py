"""Whether the kernels explain a change of speed, and if so which ones."""

import math
from collections import defaultdict
from dataclasses import dataclass

from runner.causes import thresholds
from runner.causes.finding import Finding
from runner.formats.message import Message
from runner.formats.report import CauseKind, Metric
from runner.formats.units import in_us
from runner.kernels.capture import Capture, Profile
from runner.kernels.changes import Change
from runner.kernels.findings import choice_text, moved_bytes, total
from runner.kernels.modules import allocated_bytes


@dataclass(frozen=True)
class Group:
    """Kernels that changed in the same way."""

    changes: list[Change]

    @property
    def lost_us(self) -> float:
        return sum(change.shown.lost_us for change in self.changes)

    @property
    def kind(self) -> CauseKind:
        first = self.changes[0]
        return "autotune" if first.shown.status == "retuned" else "workload" if first.is_resized else "kernels"

    @property
    def adds_work(self) -> bool:
        """Whether a whole kernel, or a copy inside one, came or went."""
        first = self.changes[0]
        return not (first.before and first.after) or first.before[0].traits.copies != first.after[0].traits.copies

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


def kernel_times(changes: list[Change]) -> tuple[float, float]:
    return sum(change.shown.before_us or 0 for change in changes), sum(change.shown.after_us or 0 for change in changes)


def could_be_timed(changes: list[Change], lead: Metric) -> bool:
    """Of a loop that may be a control: whether it lost a fair part of the printed time, or as much in ratio."""
    before_us, after_us = kernel_times(changes)
    if not (before_us and after_us):
        return False
    printed_us = in_us(lead.after - lead.before, lead.unit)
    in_step = abs(math.log(after_us / before_us / lead.cost_ratio)) < thresholds.FAIR_PART * abs(
        math.log(lead.cost_ratio)
    )
    return in_step or bool(printed_us and (after_us - before_us) / printed_us >= thresholds.FAIR_PART)


def _round_lost_us(old: Profile, new: Profile, measured: float) -> float:
    """By the profiles, but no more than the timed runs bear out: the machine may have held one profile up."""
    if not (old.period_us and new.period_us):
        return 0
    return min(abs(new.period_us - old.period_us), min(old.period_us, new.period_us) * math.expm1(abs(measured)))


def held_up_side(captures: tuple[Capture, Capture], changes: list[Change], lead: Metric) -> int | None:
    """The side whose unchanged kernels took so much longer on a CPU that they could make a cause, or hide one."""
    old, new = captures[0].profile, captures[1].profile
    if not (old and new) or new.on_gpu:
        return None
    same = kernel_times([change for change in changes if change.shown.status == "same"])
    least_us = max(
        thresholds.MOVED[False] * min(same), thresholds.FAIR_PART * _round_lost_us(old, new, math.log(lead.cost_ratio))
    )
    return same.index(max(same)) if max(same) - min(same) > least_us else None


def _groups(changes: list[Change], *, on_gpu: bool) -> list[Group]:
    by_number: dict[int, list[Change]] = defaultdict(list)
    for change in changes:
        shown = change.shown
        if shown.status != "same" or (
            shown.before_us and abs(shown.lost_us) > thresholds.MOVED[on_gpu] * shown.before_us
        ):
            by_number[shown.group].append(change)
    return [Group(members) for members in by_number.values()]


def untimed_cause(changes: list[Change]) -> Finding | None:
    """What changed, where there is only code to go by."""
    groups = sorted(_groups(changes, on_gpu=True), key=lambda group: (group.kind == "autotune", -len(group.changes)))
    if not groups:
        return None
    clauses = [group.described(timed=False, per_call=True) for group in groups[:2]]
    return Finding(groups[0].kind, Message("cause_untimed", clauses=clauses))


def kernel_cause(
    changes: list[Change], captures: tuple[Capture, Capture], lead: Metric | None, memory: Metric | None
) -> Finding | None:
    """None unless the kernels' times account for the change. `lead` is the metric to explain, if one was measured."""
    old, new = captures[0].profile, captures[1].profile
    before_us, after_us = kernel_times(changes)
    if not (old and new and before_us and after_us):
        return None
    measured = math.log(lead.cost_ratio if lead else after_us / before_us)
    sign = 1 if measured > 0 else -1
    # Between two runs on a CPU an unchanged kernel can move by a third, either way. Where the edited ones account for
    # the change, that is taken for the machine's doing.
    edited = [change for change in changes if change.shown.status != "same"]
    edited_us = before_us + sum(change.shown.lost_us for change in edited)
    by_edits = (
        not new.on_gpu and edited_us > 0 and sign * math.log(edited_us / before_us) > thresholds.HALF * abs(measured)
    )
    changes, after_us = (edited, edited_us) if by_edits else (changes, after_us)
    lost_us, ratio = after_us - before_us, math.log(after_us / before_us)
    if sign * ratio < max(thresholds.DEVICE_NOISE, thresholds.FAIR_PART * abs(measured)):
        return None
    # On a CPU a tiny kernel can double by chance, so it must also be a fair part of what each round of the loop lost.
    if not new.on_gpu and sign * lost_us < thresholds.FAIR_PART * _round_lost_us(old, new, measured):
        return None
    groups = sorted(_groups(changes, on_gpu=new.on_gpu), key=lambda group: -sign * group.lost_us)
    named = [group for group in groups[:3] if group is groups[0] or group.lost_us / lost_us >= thresholds.WORTH_NAMING]
    explained_us = sum(group.lost_us for group in named)
    if explained_us / lost_us < thresholds.FAIR_PART:
        return None
    whole_us = lost_us
    if (
        lead and thresholds.ONE_CALL[0] < in_us(lead.before, lead.unit) / before_us < thresholds.ONE_CALL[1]
    ):  # it times one call, as we do
        printed_us = in_us(lead.after - lead.before, lead.unit)
        is_unchanged = named[0].changes[0].shown.status == "same"
        if is_unchanged and not new.on_gpu and abs(lost_us) > thresholds.HELD_UP * abs(printed_us):
            return None
        whole_us = (
            printed_us if (new.on_gpu or by_edits) and printed_us / lost_us > thresholds.PRINTED_LOST_MORE else lost_us
        )
    summary = Message(
        "cause_kernels",
        clauses=[group.described(timed=True, per_call=new.per_call) for group in named],
        per_call=new.per_call,
        explained_us=explained_us,
        whole_us=whole_us,
        unexplained=max(0.0, 1 - explained_us / whole_us),
        memory=memory if memory and (memory.verdict in ("slower", "faster") or named[0].adds_work) else None,
        allocated=sum(map(allocated_bytes, captures[1].modules)) - sum(map(allocated_bytes, captures[0].modules)),
    )
    return Finding(named[0].kind, summary, min(explained_us / whole_us, 1))
