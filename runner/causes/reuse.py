"""Decide whether the cause of one comparison is also that of another, which then needs no profiles of its own."""

from runner.causes import thresholds
from runner.causes.finding import Explanation
from runner.compare.comparison import Comparison
from runner.kernels.fingerprint import run_the_same_kernels


def also_explains(explanation: Explanation, explained: Comparison, other: Comparison) -> bool:
    """It does if it blames a change of kernels, and the other makes that very change and loses as much time by it."""
    if not explanation.finding:
        return False
    if other is explained:
        return True
    is_as_large = abs(other.size - explained.size) <= thresholds.SAME_SIZE * abs(explained.size)
    return (
        explanation.finding.kind == "kernels"
        and other.lead == explained.lead
        and is_as_large
        and not run_the_same_kernels(*explained.captures)
        and all(map(run_the_same_kernels, explained.captures, other.captures))
    )
