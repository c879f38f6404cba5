"""Flaws of a benchmark that make its printed time something other than the time of its code."""

from collections.abc import Iterator

from runner.causes import thresholds
from runner.causes.finding import Finding
from runner.compare.comparison import Comparison
from runner.compare.series import cost
from runner.formats.message import Message
from runner.metrics.values import BUILT_IN


def _times_the_compiler(comparison: Comparison, side: int) -> bool:
    """The compiler ran between two clock reads, and the printed time fell once its caches were warm."""
    first, series, lead = comparison.first[side], comparison.deciding[comparison.lead], comparison.lead
    cold, warm = cost(first, lead, series.plan.metrics[lead]), max(pair[side] for pair in series.costs(lead))
    is_inside = first.capture.script.timed_compile_s > thresholds.FAIR_PART * first.capture.script.timed_s
    if any(event.read % 2 for event in first.capture.recompiles):  # one more call to warm up would not help
        return False
    return series.plan.mode == "timed" and is_inside and cold is not None and cold > warm + thresholds.COLD_RUN_SLOWER


def flaws_of(comparison: Comparison) -> Iterator[tuple[int, Finding]]:
    """Each with the side that has it."""
    if not comparison.deciding or comparison.lead in BUILT_IN:
        return
    for side, run in enumerate(comparison.first):
        label, script = comparison.sides[side].label, run.capture.script
        if _times_the_compiler(comparison, side):
            yield (
                side,
                Finding("compile", Message("flaw_times_the_compiler", side=label, seconds=script.timed_compile_s)),
            )
        if (
            script.unsynchronized_reads
            and 2 * script.unsynchronized_reads >= min(script.clock_reads, thresholds.READS_CHECKED) // 2
        ):
            yield side, Finding("host", Message("flaw_no_synchronize", side=label))
