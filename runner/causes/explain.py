"""Find the cause of a measured change, making the profiled runs that the question needs and no others."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from runner.causes import thresholds
from runner.causes.finding import Finding
from runner.causes.host import Growth, dynamo_cause, grown_functions, grown_phase, share_of
from runner.causes.kernels import could_be_timed, held_up_side, kernel_cause, kernel_times
from runner.causes.launches import relaunched
from runner.causes.operators import listed, operator_cause, operator_changes, timed_operators
from runner.compare.comparison import Comparison
from runner.compare.measure import kernel_scope, profile_both, profile_request, with_profiles
from runner.formats.message import Message
from runner.formats.report import KernelChange
from runner.formats.units import in_us
from runner.kernels.capture import Function
from runner.kernels.changes import Change, changes_between
from runner.metrics.values import PEAK_MEMORY, PROCESS_TIME
from runner.runs.runs import RunFailed, Runs


@dataclass(frozen=True)
class Explanation:
    kernels: tuple[KernelChange, ...]
    finding: Finding | None = None
    profile: tuple[Function, ...] = ()  # of the slow side's Python, which also hints at the culprit
    grown: frozenset[tuple[str, str]] = frozenset()  # the file and the name of each function that the time was lost in


def unexplained(comparison: Comparison) -> Explanation:
    """What can be shown without any further run."""
    return Explanation(_shown(changes_between(*comparison.captures)))


def explain(runs: Runs, comparison: Comparison, edited: Collection[str]) -> Explanation:
    """`edited` are the files that differ between the sides."""
    if _is_about_compiling(comparison):
        dynamo = _dynamo_finding(comparison)
        return replace(unexplained(comparison), finding=dynamo) if dynamo else _in_python(runs, comparison, edited)
    if not (comparison.on_gpu or any(run.capture.used_torch for run in comparison.first)):
        return _in_python(runs, comparison, edited)
    is_eager = not any(
        run.capture.modules or run.capture.handwritten or run.capture.compile_s for run in comparison.first
    )
    by_operators = _in_operators(runs, comparison, edited) if is_eager else None
    if by_operators and (by_operators.finding or not comparison.on_gpu):  # on a CPU, the operators are the kernels
        return (
            by_operators
            if by_operators.finding
            else replace(_in_python(runs, comparison, edited), kernels=by_operators.kernels)
        )
    comparison = _with_steady_profiles(runs, comparison)
    return next(filter(None, _in_kernels(runs, comparison)), None) or _in_python(runs, comparison, edited)


def _in_operators(runs: Runs, comparison: Comparison, edited: Collection[str]) -> Explanation | None:
    try:
        profiles = profile_both(runs, comparison, "operators")
    except RunFailed:
        return None
    quick, slow = (timed_operators(profiles[side].capture.regions) for side in _quick_and_slow(comparison))
    if not (changes := operator_changes(quick, slow, by_line=True)):
        return None
    finding = operator_cause(changes, comparison.size, edited)
    callers = {(file, function) for file, _, function in changes[0].either.stack} if finding else set()
    return Explanation(listed(changes, slower=comparison.size > 0), finding, grown=frozenset(callers))


def _shown(changes: list[Change]) -> tuple[KernelChange, ...]:
    return tuple(change.shown for change in changes)


def _is_about_compiling(comparison: Comparison) -> bool:
    return comparison.deciding[comparison.lead].plan.mode == "cold"


def _quick_and_slow(comparison: Comparison) -> tuple[int, int]:
    return (0, 1) if comparison.size > 0 else (1, 0)


def _dynamo_finding(comparison: Comparison) -> Finding | None:
    quick, slow = (comparison.captures[side] for side in _quick_and_slow(comparison))
    return dynamo_cause(quick, slow, slower=comparison.size > 0)


def _with_steady_profiles(runs: Runs, comparison: Comparison) -> Comparison:
    """Profile a side again while it looks held up, and keep its quickest profile: load only ever adds time."""
    comparison = with_profiles(runs, comparison)
    for _ in range(thresholds.MOST_PROFILES_AGAIN):
        changes = changes_between(*comparison.captures)
        side = held_up_side(comparison.captures, changes, comparison.metrics[comparison.lead])
        if side is None or not comparison.profiled:
            break
        try:
            (again,) = runs.round([profile_request(comparison, side, "kernels", kernel_scope(comparison))])
        except RunFailed:
            break
        other = replace(
            comparison, profiled=(comparison.profiled[0], again) if side else (again, comparison.profiled[1])
        )
        if 0 < kernel_times(changes_between(*other.captures))[side] < kernel_times(changes)[side]:
            comparison = other
    return comparison


def _in_kernels(runs: Runs, comparison: Comparison) -> Iterator[Explanation | None]:
    """Each way in which the kernels or the graphs may account for the change, the cheapest first."""
    changes, dynamo = changes_between(*comparison.captures), _dynamo_finding(comparison)
    yield None if dynamo else _more_launches(comparison, _shown(changes))
    # Another graph brings kernels of its own, so beside one only those on both sides can be a cause by themselves.
    own = [change for change in changes if not dynamo or len(change.before) == len(change.after)]
    finding = kernel_cause(
        own, comparison.captures, comparison.metrics[comparison.lead], comparison.metrics.get(PEAK_MEMORY)
    )
    if dynamo and finding:
        finding = Finding(dynamo.kind, Message("sentences", parts=[dynamo.message, finding.message]))
    yield Explanation(_shown(changes), finding or dynamo) if finding or dynamo else None
    yield _outside_the_graphs(runs, comparison, changes)


def _more_launches(comparison: Comparison, kernels: tuple[KernelChange, ...]) -> Explanation | None:
    quick, slow = (comparison.captures[side].profile for side in _quick_and_slow(comparison))
    ratio, slower = comparison.metrics[comparison.lead].cost_ratio, comparison.size > 0
    if not (quick and slow and (found := relaunched(quick, slow, max(ratio, 1 / ratio)))):
        return None
    findings = {(more.name,): (str(Message("found_launches", factor=more.factor, slower=slower)),) for more in found}
    marked = [
        kernel.model_copy(update={"status": "changed", "findings": findings[kernel.after]})
        if kernel.status == "same" and kernel.after in findings
        else kernel
        for kernel in kernels
    ]
    marked.sort(key=lambda kernel: kernel.after not in findings)
    share = min(sum(more.share for more in found[:3]), 1)
    return Explanation(
        tuple(marked), Finding("kernels", Message("cause_launches", found=found[:3], slower=slower, share=share), share)
    )


def _outside_the_graphs(runs: Runs, comparison: Comparison, changes: list[Change]) -> Explanation | None:
    """A changed hand-written kernel may have a loop of its own, which the times so far leave out or drown."""
    edited = (change for change in changes if change.shown.status != "same")
    names = tuple(kernel.name for change in edited for kernel in (*change.before, *change.after) if kernel.resources)
    if not names or comparison.plan.handwritten:
        return None
    main = replace(comparison.series[0], plan=replace(comparison.plan, handwritten=names))
    captures = replace(with_profiles(runs, comparison, per_call=False), series=(main,)).captures
    changes, lead = changes_between(*captures), comparison.metrics[comparison.lead]
    finding = (
        kernel_cause(changes, captures, lead, comparison.metrics.get(PEAK_MEMORY))
        if could_be_timed(changes, lead)
        else None
    )
    return Explanation(_shown(changes), finding) if finding else None


def _python_profiles(
    runs: Runs, comparison: Comparison, edited: Collection[str]
) -> tuple[tuple[Function, ...], list[Growth]]:
    """The slow side's functions and those that grew, over the narrowest scope that holds the timed code."""
    lead, (quick, slow) = comparison.metrics[comparison.lead], _quick_and_slow(comparison)
    scopes = (
        ["process"]
        if comparison.lead == PROCESS_TIME
        else ["calls", "script"]
        if comparison.plan.per_call
        else ["script"]
    )
    if _is_about_compiling(comparison) and all(run.capture.compile_s for run in comparison.first):
        scopes = ["compile"]
    for scope in scopes:
        try:
            captures = [run.capture for run in profile_both(runs, comparison, "functions", scope)]
        except RunFailed:
            break
        if captures[slow].functions:
            lost_s = in_us(abs(lead.after - lead.before), lead.unit) / 1e6
            return captures[slow].functions, grown_functions(captures[quick], captures[slow], edited, lost_s)
    return (), []


def _in_python(runs: Runs, comparison: Comparison, edited: Collection[str]) -> Explanation:
    profile, grown = _python_profiles(runs, comparison, edited)
    changes, (quick, slow), slower = (
        changes_between(*comparison.captures),
        _quick_and_slow(comparison),
        comparison.size > 0,
    )
    times = found if all(found := kernel_times(changes)) else None
    phase = grown_phase(comparison.captures[quick], comparison.captures[slow])
    if _is_about_compiling(comparison) and (phase or grown):
        finding = Finding(
            "compile",
            Message("cause_compile", phase=phase, grown=grown, slower=slower),
            share_of(grown) if grown else None,
        )
    elif grown:
        moved = bool(times and times[slow] > (1 + thresholds.MOVED[comparison.on_gpu]) * times[quick])
        finding = Finding(
            "host", Message("cause_host", grown=grown, slower=slower, times=times, moved=moved), share_of(grown)
        )
    else:
        changed = sum(change.shown.status != "same" for change in changes)
        finding = Finding("unknown", Message("cause_unknown", changed=changed, times=times))
    return Explanation(_shown(changes), finding, profile, frozenset((g.file, g.name.rpartition(".")[2]) for g in grown))
