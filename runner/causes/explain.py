"""Find the cause of a measured change, making the profiled runs that the question needs and no others."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from runner.causes.host import Growth, dynamo_cause, grown_functions, grown_phase
from runner.causes.kernels import MOVED, could_be_timed, held_up_side, kernel_cause, kernel_times
from runner.causes.launches import relaunched
from runner.compare.comparison import Comparison, profile_both
from runner.formats.report import Cause, Diff, KernelChange
from runner.formats.units import in_us
from runner.kernels.capture import Profile
from runner.kernels.changes import Change, changes_between
from runner.metrics.values import PEAK_MEMORY, PROCESS_TIME
from runner.runs.lab import Lab, RunFailed
from runner.runs.run import Run
from templates import say

_MOST_REPEATS = 3


@dataclass(frozen=True)
class Explanation:
    diff: Diff
    profile: Run | None = None  # of the slow side's Python functions, which also hints at the culprit
    grown: tuple[Growth, ...] = ()


def _steadied(lab: Lab, comparison: Comparison) -> tuple[Comparison, list[Change]]:
    """Profile a side again while it looks held up, and keep its quickest profile: load only ever adds time."""
    changes = changes_between(*comparison.captures)
    for _ in range(_MOST_REPEATS):
        side = held_up_side(comparison.captures, changes, comparison.metrics[comparison.lead])
        if side is None or not comparison.profiled:
            break
        try:
            again = lab.profiled(comparison.builds[side], per_call=comparison.plan.per_call)
        except RunFailed:
            break
        other = replace(
            comparison, profiled=(comparison.profiled[0], again) if side else (again, comparison.profiled[1])
        )
        others = changes_between(*other.captures)
        if 0 < kernel_times(others)[side] < kernel_times(changes)[side]:
            comparison, changes = other, others
    return comparison, changes


def _outside_the_graphs(lab: Lab, comparison: Comparison, changes: list[Change]) -> Diff | None:
    """A changed hand-written kernel may have a loop of its own, which the times so far leave out or drown."""
    names = tuple(
        kernel.name
        for change in changes
        for kernel in (*change.before, *change.after)
        if kernel.resources and change.shown.status != "same"
    )
    if not names or comparison.plan.handwritten:
        return None
    profiled = profile_both(lab, comparison.builds, per_call=False) if comparison.plan.per_call else comparison.profiled
    captures = replace(comparison, profiled=profiled, plan=replace(comparison.plan, handwritten=names)).captures
    changes, lead = changes_between(*captures), comparison.metrics[comparison.lead]
    if not could_be_timed(changes, lead):
        return None
    cause = kernel_cause(changes, captures, lead, comparison.metrics.get(PEAK_MEMORY))
    return Diff(kernels=tuple(change.shown for change in changes), cause=cause) if cause else None


def _more_launches(
    quick: Profile | None, slow: Profile | None, ratio: float, kernels: tuple[KernelChange, ...], *, slower: bool
) -> Diff | None:
    if not (quick and slow and (found := relaunched(quick, slow, max(ratio, 1 / ratio)))):
        return None
    findings = {(more.name,): (say("found_launches", factor=more.factor, slower=slower),) for more in found}
    marked = [
        kernel.model_copy(update={"status": "changed", "findings": findings[kernel.after]})
        if kernel.status == "same" and kernel.after in findings
        else kernel
        for kernel in kernels
    ]
    summary = say("cause_launches", found=found[:3], slower=slower, share=min(sum(m.share for m in found[:3]), 1))
    marked.sort(key=lambda kernel: kernel.after not in findings)
    return Diff(kernels=tuple(marked), cause=Cause(kind="kernels", summary=summary))


def explain(lab: Lab, comparison: Comparison, edited: Collection[str]) -> Explanation:
    if comparison.verdict not in ("slower", "faster"):
        return Explanation(Diff(kernels=tuple(change.shown for change in changes_between(*comparison.captures))))
    comparison, changes = _steadied(lab, comparison)
    captures, lead = comparison.captures, comparison.metrics[comparison.lead]
    kernels = tuple(change.shown for change in changes)
    slower = comparison.verdict == "slower"
    quick, slow = (0, 1) if slower else (1, 0)
    is_compile = comparison.trial.kind == "cold"
    dynamo = dynamo_cause(captures[quick], captures[slow], slower=slower)
    profiles = captures[quick].profile, captures[slow].profile
    if not (is_compile or dynamo) and (diff := _more_launches(*profiles, lead.cost_ratio, kernels, slower=slower)):
        return Explanation(diff)
    # Another graph brings kernels of its own, so beside one only those on both sides can be a cause by themselves.
    own = [change for change in changes if not dynamo or len(change.before) == len(change.after)]
    cause = None if is_compile else kernel_cause(own, captures, lead, comparison.metrics.get(PEAK_MEMORY))
    if dynamo and cause:
        cause = Cause(kind=dynamo.kind, summary=f"{dynamo.summary} {cause.summary}")
    if cause := cause or dynamo:
        return Explanation(Diff(kernels=kernels, cause=cause))
    if not is_compile and (diff := _outside_the_graphs(lab, comparison, changes)):
        return Explanation(diff)

    compiles = all(capture.compile_s for capture in captures)
    scopes = ["calls", "script"] if comparison.plan.per_call else ["script"]
    scopes = ["compile"] if is_compile and compiles else ["process"] if comparison.lead == PROCESS_TIME else scopes
    profile, grown = None, []
    for scope in scopes:
        try:
            fast, profile = (
                lab.functions(build, scope) for build in (comparison.builds[quick], comparison.builds[slow])
            )
        except RunFailed:
            break
        grown = grown_functions(
            fast.capture, profile.capture, edited, in_us(abs(lead.after - lead.before), lead.unit) / 1e6
        )
        if profile.capture.functions:
            break
    times = kernel_times(changes)
    on_gpu = bool(captures[1].profile and captures[1].profile.on_gpu)
    kernels_moved = all(times) and times[slow] > (1 + MOVED[on_gpu]) * times[quick]
    phase = grown_phase(captures[quick], captures[slow]) if is_compile else None
    if is_compile and (phase or grown):
        cause = Cause(kind="compile", summary=say("cause_compile", phase=phase, grown=grown, slower=slower))
    elif grown:
        per_call = bool(profile and profile.capture.profiled_calls)
        facts = {"times": times if all(times) else None, "moved": kernels_moved, "per_call": per_call}
        cause = Cause(kind="host", summary=say("cause_host", grown=grown, slower=slower, **facts))
    else:
        changed = sum(kernel.status != "same" for kernel in kernels)
        cause = Cause(
            kind="unknown", summary=say("cause_unknown", changed=changed, times=times if all(times) else None)
        )
    return Explanation(Diff(kernels=kernels, cause=cause), profile, tuple(grown))
