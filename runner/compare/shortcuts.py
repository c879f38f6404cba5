"""Choose how to make a series' runs, and check each shortcut against fresh processes."""

import math
from dataclasses import replace
from statistics import fmean
from typing import Literal

from runner.compare import thresholds
from runner.compare.agreement import agreement_of, faults_more
from runner.compare.plan import Plan
from runner.compare.series import Pair, Series, settle, with_pair
from runner.formats.events import Stage
from runner.formats.message import Message
from runner.formats.units import in_us
from runner.kernels.capture import Script
from runner.metrics.values import BUILT_IN, DEVICE_TIME, PEAK_MEMORY, PROCESS_TIME
from runner.runs.request import Shortcut, Turns
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs


def _can_take_turns(script: Script) -> bool:
    is_long_enough = script.timed_s >= max(thresholds.LEAST_TIMED_S, script.clock_reads * thresholds.LEAST_READ_GAP_S)
    return is_long_enough and script.timed_cpu_s >= thresholds.LEAST_CPU_SHARE * script.timed_s


def _has_one_thread(run: Run) -> bool:
    share = thresholds.ONE_THREAD if run.capture.peak_device_bytes is None else thresholds.ONE_THREAD_ON_A_GPU
    return run.capture.script.other_threads_s < share * run.capture.script.timed_cpu_s + thresholds.CLOCKS_APART_S


def _turns_for(scripts: list[Script], *, on_one_core: bool) -> Turns:
    turn_s = min(script.timed_cpu_s for script in scripts) / thresholds.TURNS_A_RUN
    calls = [script.timer_calls for script in scripts]
    return Turns(
        turn_s=min(max(turn_s, thresholds.SHORTEST_TURN_S), thresholds.LONGEST_TURN_S),
        ask_for_s=thresholds.ASK_TIMERS_FOR_S / max(calls) if all(calls) else 0,
        on_one_core=on_one_core,
    )


def _may_time_its_compiling(run: Run, plan: Plan) -> bool:
    """Whether it compiled between two clock reads, which are its only ones or fit into a deciding time."""
    script, printed = run.capture.script, (run.values[key] for key in plan.deciding if key in run.values)
    longest_s = max((in_us(value.value, value.unit) / 1e6 for value in printed), default=0)
    return script.timed_compile_s > 0 and (script.clock_reads == 2 or longest_s >= script.timed_compile_s)


def _starts_slowly(first: Pair) -> bool:
    return all(run.capture.script.start_up_s >= thresholds.WORTH_FORKING_S for run in first)


def _shared_imports(scripts: list[Script]) -> tuple[str, ...]:
    """The libraries that both sides import, if that takes long enough to be worth a process of its own."""
    theirs = dict(scripts[0].libraries)
    both = {name: seconds for name, seconds in scripts[1].libraries if name in theirs}
    return tuple(both) if sum(both.values()) >= thresholds.WORTH_FORKING_S else ()


def shortcuts_for(first: Pair, plan: Plan, *, may_take_turns: bool = True) -> tuple[Shortcut, Shortcut] | None:
    """A fork hides the time and the memory of starting, and needs a working folder that stays as it is."""
    is_printed = not set(plan.deciding) & (set(BUILT_IN) - {DEVICE_TIME})
    if not (plan.can_fork and plan.mode != "cold" and is_printed):
        return None
    if any(run.wrote_files or _may_time_its_compiling(run, plan) for run in first):
        return None
    # Each turn ends by draining the GPU's queue. Where the GPU sets the pace, it would then wait for the host.
    can_stop = not (plan.is_one_process or plan.device_bound) and all(
        _can_take_turns(run.capture.script) for run in first
    )
    way: Literal["forked", "turns"] = "turns" if can_stop and may_take_turns else "forked"
    script = first[0].capture.script
    is_mostly_timing = plan.is_one_process and script.timed_s > thresholds.FEW_PAIRS * script.start_up_s
    if way == "forked" and (
        is_mostly_timing or not _starts_slowly(first)
    ):  # checking a fork would cost more than it saves
        return None
    scripts = [run.capture.script for run in first]
    on_one_core, on_cpu = all(map(_has_one_thread, first)), all(r.capture.peak_device_bytes is None for r in first)
    turns, shared = _turns_for(scripts, on_one_core=on_one_core), _shared_imports(scripts)
    # A stand-in for the clock cannot be put in later, so parents that serve every kind of run start with it.
    is_cheap = all(script.timed_s >= script.clock_reads * thresholds.LEAST_READ_GAP_S for script in scripts)
    overlaps = can_stop and on_cpu and on_one_core  # a tuner needs the GPU alone
    watches_clocks = way == "turns" or overlaps or (is_cheap and bool(shared or plan.device_bound))
    compiles = any(run.capture.compile_s or run.capture.handwritten for run in first)
    spins = on_cpu and not on_one_core
    before, after = (
        Shortcut(way, run.capture.script, turns, *_memory_of(run), watches_clocks, shared, compiles, overlaps, spins)
        for run in first
    )
    return before, after


def _memory_of(run: Run) -> tuple[float, float]:
    """On a GPU, the metric is the device's memory, and the host is taken to need as much."""
    peak = run.values[PEAK_MEMORY].value * 2**20 if PEAK_MEMORY in run.values else 0
    return peak, 0 if run.capture.peak_device_bytes is None else peak + thresholds.CUDA_CONTEXT_BYTES


def settle_quickly(runs: Runs, series: Series, first: Pair, most: int | None = None) -> Series:
    """Settle a new series in the quickest way that fits the repro. Shortcuts that it comes with have been checked."""
    if not (shortcuts := series.shortcuts or shortcuts_for(first, series.plan)):
        return settle(runs, series, most)
    quick, is_new = replace(series, shortcuts=shortcuts), not series.shortcuts
    if series.plan.device_bound:
        return checked(runs, quick, is_new, most, first if series.plan.mode == "timed" else None)
    sharing = [count for count, (least, _) in thresholds.SHARED_PARENTS.items() if abs(series.expected) >= least]
    if min(shortcut.script.start_up_s for shortcut in shortcuts) < thresholds.WORTH_FORKING_S and is_new:
        fresh = settle(runs, series, _few(most))  # a few fresh pairs cost little, and are often enough
        if fresh.is_settled or fresh.is_cut_short:
            return fresh
        quick = replace(quick, fresh_pairs=fresh.pairs)
    elif sharing:
        shared = checked(runs, replace(quick, pairs_per_parent=max(sharing)), is_new, most)
        if not shared.shares_parents or shared.is_cut_short or is_clear(shared) or _is_paused(shared, most):
            return shared
        quick = _unshared(runs, shared)
    return checked(runs, quick, is_new, most)


def _is_paused(series: Series, most: int | None) -> bool:
    """It claims nothing yet, so there is nothing to check."""
    return most == thresholds.FEW_PAIRS and series.verdict == "inconclusive" and not series.is_settled


def _unshared(runs: Runs, shared: Series) -> Series:
    runs.tell(Stage(Message("unshared_parents")))
    return replace(shared, pairs=shared.pairs[:: shared.pairs_per_parent], pairs_per_parent=1)


def settle_further(runs: Runs, series: Series) -> Series:
    """Go on with a series that was paused. Its claim may change, so it is checked again."""
    if series.is_cut_short or (series.shares_parents and is_clear(series)):
        return series
    series = _unshared(runs, series) if series.shares_parents else series
    return checked(runs, series, True, None) if series.shortcuts and not series.is_settled else settle(runs, series)


def _without_shortcuts(runs: Runs, series: Series, most: int | None) -> Series:
    runs.tell(Stage(Message("measuring_afresh")))
    return settle(runs, series, most)


def _few(most: int | None) -> int:
    return min(most or thresholds.FEW_PAIRS, thresholds.FEW_PAIRS)


def _second_faults_more(shared: Series) -> bool:
    one, other = ([pair[side].system_s for pair in shared.pairs] for side in (0, 1))
    return not shared.plan.device_bound and faults_more(min(other, default=0), than=max(one, default=0))


def _without_the_systems_part(shared: Series, size: float) -> float:
    if not _second_faults_more(rising := shared if size > 0 else shared.swapped):
        return abs(size)
    fast, slow = zip(*rising.pairs, strict=True)
    system_s = fmean(run.system_s for run in slow) - fmean(run.system_s for run in fast)
    user_s = max(fmean(run.user_s for run in slow) - fmean(run.user_s for run in fast), 0)
    return math.log1p(math.expm1(abs(size)) * user_s / (user_s + system_s))


def is_clear(shared: Series) -> bool:
    """Whether what a series shows is too large to come from the parents that its pairs share."""
    least = thresholds.SHARED_PARENTS[shared.pairs_per_parent][1]
    rule = shared.plan.rule
    if rule.step and shared.verdict != "slower":  # in a search, which only has to tell it from the step that it seeks
        metric = shared.metrics[shared.plan.deciding[0]]
        most = metric.cost_ratio if rule.is_hunch and shared.is_settled else metric.cost_interval[1]
        is_refuted = shared.has_the_same_two_speeds or math.log(most) + least < rule.step
        return is_refuted and not _second_faults_more(shared.swapped)
    if rule.is_hunch or shared.verdict == "no_change":  # a lucky parent may be what suggested a hunch
        return False
    decided = (m for key, m in shared.metrics.items() if key in shared.plan.deciding and m.verdict == shared.verdict)
    sizes = (_without_the_systems_part(shared, math.log(metric.cost_ratio)) for metric in decided)
    return shared.verdict != "inconclusive" and any(size >= least for size in sizes)


def _bears_out(first: Series, quick: Series) -> bool:
    """One side's first run may have paid for bytecode, and the whole process would then seem to have changed."""
    whole = first.ratios(PROCESS_TIME) if PROCESS_TIME in first.plan.metrics else ()
    return agreement_of(quick, first) == "agrees" and all(abs(ratio) < thresholds.PROCESS_ALARM for ratio in whole)


def checked(runs: Runs, quick: Series, is_new: bool, most: int | None, first: Pair | None = None) -> Series:
    """The series that counts: this one, or else one of fresh processes, if those give something else.

    The `first` runs can bear it out where the GPU sets the pace, since the probe that watched them slows only the host.
    """
    fresh = replace(quick, shortcuts=None, pairs_per_parent=1, pairs=quick.fresh_pairs, fresh_pairs=())
    given_up = replace(fresh, gave_up=quick.shortcuts[0].way if quick.shortcuts else None)
    try:
        quick = settle(runs, quick, _few(most) if quick.shares_parents else most)
    except RunFailed as failed:
        if failed.message.key == "run_timeout":
            raise
        return _without_shortcuts(runs, given_up, most)
    if not is_new or quick.way == "fresh" or _is_paused(quick, most):
        return quick
    if first and quick.pairs and _bears_out(replace(fresh, pairs=(first,)), quick):
        return replace(quick, fresh_pairs=(first,), is_borne_out=True)
    runs.tell(Stage(Message("checking_afresh")))
    while (agreement := agreement_of(quick, fresh)) == "open" and len(fresh.pairs) < thresholds.MOST_CHECKS:
        if (fresh := with_pair(runs, fresh)).is_cut_short:
            return replace(quick, pairs=(), is_cut_short=True)
    if agreement == "differs":
        return _without_shortcuts(runs, replace(given_up, pairs=fresh.pairs), most)
    return replace(quick, fresh_pairs=fresh.pairs, is_borne_out=agreement == "agrees")
