"""Start a search on two pairs of runs, where they agree on a large slowdown. The ends are settled afterwards."""

import math
from dataclasses import replace

from runner.compare import thresholds
from runner.compare.agreement import agreement_of
from runner.compare.comparison import Comparison
from runner.compare.series import Series, with_pair
from runner.compare.shortcuts import checked, is_clear, shortcuts_for
from runner.kernels.fingerprint import code_differs
from runner.metrics.values import PROCESS_TIME
from runner.runs.runs import RunFailed, Runs

_PAIRS_PER_PARENT = max(thresholds.SHARED_PARENTS)


def _gap(series: Series) -> float:
    """The largest slowdown, in logs, that every pair shows in one metric."""
    return max(min(series.ratios(key), default=0) for key in series.plan.deciding)


def _has_time_for_a_search(runs: Runs, found: Comparison) -> bool:
    """A job that runs out of time should at least have its verdict."""
    run_s = max(run.values[PROCESS_TIME].value if PROCESS_TIME in run.values else 0 for run in found.first)
    are_quick_to_build = all(side.build.kind in ("checkout", "overlay") for side in found.sides)
    has_time = runs.budget.remaining_s() > thresholds.RUNS_FOR_A_SEARCH * run_s / 2
    return are_quick_to_build and runs.as_first_chosen(has_time)


def at_a_glance(runs: Runs, found: Comparison) -> Comparison | None:
    """`found` has its first runs. Those are fresh processes, so they can also bear out a forked pair."""
    fresh = Series(found.sides, found.plan, pairs=(found.first,))
    if found.plan.mode != "timed" or _gap(fresh) < thresholds.LARGE_GAP or not _has_time_for_a_search(runs, found):
        return None
    shortcuts = shortcuts_for(found.first, found.plan, may_take_turns=False)
    if shortcuts and shortcuts[0].shared and code_differs(*found.captures):  # which will lead the search
        shortcuts = replace(shortcuts[0], expects_wide_rounds=True), replace(shortcuts[1], expects_wide_rounds=True)
    quick = Series(found.sides, found.plan, 0, _gap(fresh), shortcuts, _PAIRS_PER_PARENT if shortcuts else 1)
    try:
        if _gap(quick := with_pair(runs, quick)) < thresholds.LARGE_GAP:
            return None
        if agreement_of(quick, fresh) == "agrees":
            both = replace(quick, pairs=(*fresh.pairs, *quick.pairs), fresh_pairs=fresh.pairs, is_borne_out=True)
        else:  # the first runs shared the machine, were watched, and had empty caches
            both = with_pair(runs, quick)
    except RunFailed:
        return None
    if both.is_cut_short or _gap(both) < thresholds.LARGE_GAP:
        return None
    glance = replace(found, series=(replace(both, is_cut_short=True),), is_a_glance=True)
    return None if any("slower" in objection.refutes for objection in glance.objections) else glance


def settled(runs: Runs, glance: Comparison) -> Comparison | None:
    """On new pairs, since the first ones were chosen for their gap. None unless those are clearly slower too."""
    series = replace(glance.series[0], pairs=(), is_cut_short=False)
    series = replace(series, expected=math.log(glance.metrics[glance.lead].cost_ratio))
    series = checked(runs, series, is_new=not series.is_borne_out, most=thresholds.FEW_PAIRS)
    is_slower = series.verdict == "slower" and (not series.shares_parents or is_clear(series)) and not series.gave_up
    return replace(glance, series=(series,), is_a_glance=False) if is_slower else None
