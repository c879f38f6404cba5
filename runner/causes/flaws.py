"""Flaws of a benchmark that make its printed time something other than the time of its code."""

from collections.abc import Iterator
from typing import NamedTuple

from runner.causes import thresholds
from runner.causes.finding import Finding
from runner.compare.comparison import Comparison
from runner.compare.first_use import first_uses
from runner.compare.series import cost
from runner.formats.accounts import TimeAccount
from runner.formats.message import Message
from runner.kernels.capture import Script
from runner.metrics.values import BUILT_IN


class Flaw(NamedTuple):
    finding: Finding
    is_the_reason: bool  # for the difference between two variants


def _times_the_compiler(comparison: Comparison, side: int) -> bool:
    """The compiler ran between two clock reads, and the printed time fell once its caches were warm."""
    first, series, lead = comparison.first[side], comparison.deciding[comparison.lead], comparison.lead
    cold, warm = cost(first, lead, series.plan.metrics[lead]), max(pair[side] for pair in series.costs(lead))
    is_inside = first.capture.script.timed_compile_s > thresholds.FAIR_PART * first.capture.script.timed_s
    if any(event.read % 2 for event in first.capture.recompiles):  # one more call to warm up would not help
        return False
    return series.plan.mode == "timed" and is_inside and cold is not None and cold > warm + thresholds.COLD_RUN_SLOWER


def _lacks_a_wait(script: Script) -> bool:
    reads = min(script.clock_reads, thresholds.READS_CHECKED)
    return bool(script.unsynchronized_reads) and 2 * script.unsynchronized_reads >= reads // 2


def flaws_of(comparison: Comparison, account: TimeAccount | None = None) -> Iterator[Flaw]:
    """Compiling adds time to the slow side, and a missing wait hides some of the quick side's.

    It hides little where the `account` is the GPU's, since the GPU's work then fills the printed time.
    """
    if not comparison.deciding or comparison.lead in BUILT_IN:
        return
    for use in first_uses(comparison):
        message = Message(
            "flaw_first_use",
            use=use,
            sides=[side.label for side in comparison.sides],
            has_cases=bool(comparison.plan.deciding[1:]),
        )
        yield Flaw(Finding("host", message), use.metric == comparison.metrics[comparison.lead].name)
    for side, run in enumerate(comparison.first):
        label, script, is_slow = comparison.sides[side].label, run.capture.script, side == (comparison.size > 0)
        if _times_the_compiler(comparison, side):
            message = Message("flaw_times_the_compiler", side=label, seconds=script.timed_compile_s)
            yield Flaw(Finding("compile", message), is_slow)
        if _lacks_a_wait(script):
            hides_the_gap = not (is_slow or (account and account.lane == "device"))
            yield Flaw(Finding("host", Message("flaw_no_synchronize", side=label)), hides_the_gap)
