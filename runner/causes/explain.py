"""Find the cause of a measured change, or where one side's time goes, with the runs that this needs and no others."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from runner.account.account import Account, Records, account_of, traced_of
from runner.account.charge import Charge
from runner.causes import dynamo, record, thresholds
from runner.causes.finding import Explanation, Finding
from runner.causes.flaws import flaws_of
from runner.causes.from_accounts import NOTHING, MeasuredChange, explained, memory_explained
from runner.causes.kernels import timed_cause
from runner.compare.comparison import Comparison
from runner.compare.measure import subjects_of, with_profiles
from runner.compare.recorded import Subject
from runner.formats.message import Message
from runner.formats.report import Metric
from runner.formats.units import dimension, factor, in_us
from runner.kernels.capture import Capture
from runner.kernels.changes import changes_between
from runner.kernels.fingerprint import run_the_same_kernels
from runner.kernels.libraries import short_name
from runner.metrics.values import COMPILE_TIME, DEVICE_TIME, PEAK_MEMORY, PROCESS_TIME
from runner.runs.runs import RunFailed, Runs

Labels = tuple[str, str] | None
_ONE_PAIR = 1.1  # how far the times of two processes lie apart by chance


def _or_nothing(find: Callable[[], Explanation]) -> Explanation:
    """A fault of ours in the account must not cost the timings."""
    try:
        return find()
    except (ArithmeticError, LookupError, ValueError) as error:
        logging.getLogger(__name__).exception("no account")
        return Explanation(finding=Finding("unknown", Message("cause_fault", error=type(error).__name__)))


def explain(runs: Runs, comparison: Comparison) -> Explanation:
    return _or_nothing(lambda: _explain(runs, comparison))


def explain_alone(runs: Runs, subject: Subject, level: float) -> Explanation:
    return _or_nothing(lambda: _explain_alone(runs, subject, level))


def hints_from(runs: Runs, comparison: Comparison) -> Explanation:
    """Only the lines that lost the time, from one sampled run a side. Other generated code leads a search better."""
    lead = comparison.metrics[comparison.lead]
    if not run_the_same_kernels(*comparison.captures) or _finder(lead.unit) is not _of_time:
        return Explanation()
    subjects, levels = subjects_of(comparison, comparison.lead), (lead.before, lead.after)
    return replace(
        _or_nothing(lambda: _of_time(runs, subjects, levels, None, "samples") or Explanation()), finding=None
    )


def unexplained(comparison: Comparison) -> Explanation:
    """What can be shown without any further run."""
    return Explanation(tuple(change.shown for change in changes_between(*comparison.captures)))


def _pair(found: Sequence[Account]) -> tuple[Account, Account]:
    return found[0] if found[1:] else NOTHING, found[-1]


def from_records(
    records: Sequence[Records], captures: Sequence[Capture], levels_us: Sequence[float], labels: Labels
) -> Explanation:
    """Each sequence has one item for a single side, or else two."""
    if not all(map(traced_of, records)):  # the operators of one side alone would all look new
        records = [one.model_copy(update={"traced": None}) for one in records]
    measured = MeasuredChange(levels_us[0] if levels_us[1:] else 0, levels_us[-1], labels)
    code = captures[0] if captures[1:] else Capture(), captures[-1]
    return explained(_pair([account_of(one) for one in records]), code, measured)


def _of_time(
    runs: Runs, subjects: Sequence[Subject], levels: Sequence[float], labels: Labels, effort: record.Effort = "all"
) -> Explanation | None:
    if subjects[0].key in (PROCESS_TIME, COMPILE_TIME):
        subjects = record.of_the_process(subjects)
    with suppress(RunFailed):  # the timings stand without it
        if records := record.records_of(runs, subjects, levels, effort):
            captures = [subject.first.capture for subject in subjects]
            return from_records(records, captures, record.levels_us(records, levels), labels)
    return None


def _of_memory(runs: Runs, subjects: Sequence[Subject], levels: Sequence[float], labels: Labels) -> Explanation | None:
    if not (peaks := record.peaks_of(runs, subjects)):
        return None
    before, after = ([0, *levels][at] * factor(subjects[0].unit, "B") for at in (-2, -1))
    on_gpu = subjects[0].first.capture.peak_device_bytes is not None
    return memory_explained(_pair(peaks), MeasuredChange(before, after, labels), on_gpu=on_gpu)


def _finder(unit: str | None) -> Callable[..., Explanation | None]:
    return _of_memory if dimension(unit)[0] == "memory" else _of_time


def _with_words(found: Explanation, first: Sequence[Message], last: Sequence[Message]) -> Explanation:
    """Whatever Dynamo did anew comes first, and gives the kind."""
    own = found.finding
    if not (own or first):
        return found
    message = Message("sentences", parts=[*first, *([own.message] if own else []), *last])
    return replace(
        found, finding=Finding(own.kind if own and not first else "compile", message, own.share if own else None)
    )


def _explain_alone(runs: Runs, subject: Subject, level: float) -> Explanation:
    found, capture = _finder(subject.unit)(runs, [subject], [level], None) or Explanation(), subject.first.capture
    is_compiling = found.finding and found.finding.kind == "compile"
    phase = dynamo.grown_phase(Capture(), capture) if is_compiling else None
    return _with_words(found, [], [*filter(None, [phase]), *dynamo.graph_breaks(capture)])


def _by_kernel_times(runs: Runs, comparison: Comparison) -> Explanation | None:
    """For the metric that is their sum."""
    captures = with_profiles(runs, comparison).captures
    if not all(profiles := [capture.profile for capture in captures]):
        return None
    lanes = ([Charge("kernel", short_name(k.name), (), k.us, k.launches) for k in p.kernels] for p in profiles if p)
    before, after = (Account(1, device=lane, round="call") for lane in lanes)
    metric = comparison.metrics[DEVICE_TIME]
    return explained((before, after), captures, MeasuredChange(metric.before, metric.after))


def has_moved_by(whole: Metric, seconds: float) -> bool:
    """The process's noise may match a small change by chance, so it has to have moved beyond that."""
    low, high = whole.interval or (whole.ratio / _ONE_PAIR, whole.ratio * _ONE_PAIR)
    return not low <= 1 <= high and math.isclose(seconds, whole.after - whole.before, rel_tol=thresholds.FAIR_PART)


def _without_a_region(runs: Runs, comparison: Comparison, labels: Labels) -> Explanation | None:
    """A number from a clock that the probe cannot see may still be the whole process's time, or that of its graphs."""
    lead, whole = comparison.metrics[comparison.lead], comparison.metrics.get(PROCESS_TIME)
    levels = [in_us(level, lead.unit) / 1e6 for level in (lead.before, lead.after)]
    if comparison.plan.is_one_process:
        return None
    if whole and has_moved_by(whole, levels[1] - levels[0]):
        return _of_time(runs, record.of_the_process(subjects_of(comparison, comparison.lead)), levels, labels)
    changes = changes_between(*with_profiles(runs, comparison).captures) if comparison.plan.per_call else []
    before_us, after_us = (sum(getattr(c.shown, side) or 0 for c in changes) for side in ("before_us", "after_us"))
    if not (before_us and after_us) or math.log(after_us / before_us) / comparison.size < thresholds.HALF:
        return None
    return Explanation(tuple(change.shown for change in changes), timed_cause(changes, per_call=True))


def _with_memory(runs: Runs, comparison: Comparison, found: Explanation, labels: Labels) -> Explanation:
    peak = comparison.metrics.get(PEAK_MEMORY)
    if found.memory or not peak or abs(peak.after - peak.before) < thresholds.LEAST_MEMORY_MIB:
        return found
    if abs(math.log(peak.ratio)) < thresholds.MEMORY_MOVED or not comparison.has_its_own_peak:
        return found
    own = _of_memory(runs, subjects_of(comparison, PEAK_MEMORY), (peak.before, peak.after), labels)
    memory = own.memory if own else None
    is_telling = memory and abs(memory.unexplained_bytes) < thresholds.HALF * abs(memory.measured_bytes)
    words = [own.finding.message] if own and own.finding and peak.is_much_more_memory else []
    return _with_words(replace(found, memory=memory), [], words) if is_telling else found


def _cannot_see_kernels(found: Explanation, comparison: Comparison) -> bool:
    """Without a trace, the time of generated kernels looks like that of the line which calls their graph."""
    return comparison.plan.per_call and not found.executed and bool(found.finding and found.finding.kind == "host")


def _explain(runs: Runs, comparison: Comparison) -> Explanation:
    lead, slow = comparison.metrics[comparison.lead], int(comparison.size > 0)
    labels = (comparison.sides[0].label, comparison.sides[1].label) if comparison.compares_variants else None
    if comparison.lead == DEVICE_TIME:
        found = _by_kernel_times(runs, comparison)
    elif (finder := _finder(lead.unit)) is _of_memory:
        found = finder(runs, subjects_of(comparison, comparison.lead), (lead.before, lead.after), labels)
    else:
        subjects, levels = subjects_of(comparison, comparison.lead), (lead.before, lead.after)
        found = _of_time(runs, subjects, levels, labels, "once" if comparison.plan.device_bound else "all")
        if not found or _cannot_see_kernels(found, comparison):
            found = _without_a_region(runs, comparison, labels) or found
    return _with_memory(runs, comparison, _with_remarks(comparison, found or unexplained(comparison), slow), labels)


def _with_remarks(comparison: Comparison, found: Explanation, slow: int) -> Explanation:
    quick_run, slow_run = comparison.first[1 - slow].capture, comparison.first[slow].capture
    for flaw in flaws_of(comparison, found.account) if comparison.compares_variants else ():
        if flaw.is_the_reason:
            return replace(found, finding=flaw.finding)
    kind = found.finding.kind if found.finding else None
    new = None if comparison.plan.is_one_process else dynamo.new_graphs(quick_run, slow_run, slower=bool(slow))
    phase = dynamo.grown_phase(quick_run, slow_run) if kind == "compile" and not new else None
    is_compiled = comparison.plan.is_one_process and "compil" in comparison.sides[slow].label
    last = [*filter(None, [phase]), *(dynamo.graph_breaks(slow_run) if is_compiled else ())]
    if new and not new.facts["breaks"] and kind not in (None, "compile"):  # it recompiled outside the region
        new, last = None, [new, *last]
    found = _with_words(found, [new] if new else [], last)
    changed = sum(kernel.status != "same" for kernel in found.kernels)
    unknown = Finding("unknown", Message("cause_unknown", changed=changed, account=found.account))
    return found if found.finding else replace(found, finding=unknown)
