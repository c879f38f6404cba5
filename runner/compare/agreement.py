"""Whether fresh processes give what a shortcut gave: the same labels, about the same values, and the same change."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import Literal

from runner.compare import statistics, thresholds
from runner.compare.series import Series
from runner.metrics.roles import is_about_compiling
from runner.metrics.values import BUILT_IN, DEVICE_TIME

Agreement = Literal["agrees", "open", "differs"]


def agreement_of(quick: Series, fresh: Series) -> Agreement:
    """It is `open` while the fresh pairs are too few, or too noisy, to tell. A small change on the host needs two."""
    if not fresh.pairs:
        return "open"
    shown = {key for key, like in quick.plan.metrics.items() if key not in BUILT_IN and not is_about_compiling(like)}
    for side in (0, 1):
        if not shown & fresh.pairs[0][side].values.keys() <= {key for pair in quick.pairs for key in pair[side].values}:
            return "differs"
    compared = (key for key in quick.plan.deciding if key not in BUILT_IN or key == DEVICE_TIME)
    found = {one for key in compared for one in _of_a_metric(quick, fresh, key)}
    return "differs" if "differs" in found else "open" if "open" in found else "agrees"


def _of_a_metric(quick: Series, fresh: Series, key: str) -> Iterator[Agreement]:
    change, family = math.log(quick.metrics[key].cost_ratio), len(quick.plan.deciding)
    room = math.log1p(quick.plan.rule.band)
    if quick.metrics[key].verdict in ("slower", "faster") or abs(change) >= thresholds.LARGE_GAP:
        room = abs(change) * thresholds.SAME_CHANGE_SHARE
    if abs(change) < thresholds.CLEAR_CHANGE and not (fresh.pairs[1:] or quick.plan.device_bound):
        yield "open"
    yield _compared(fresh.ratios(key), quick.ratios(key), room + quick.rounding(key), family)
    for ours, theirs in zip(zip(*fresh.costs(key), strict=True), zip(*quick.costs(key), strict=True), strict=True):
        yield _compared(ours, theirs, thresholds.SAME_VALUE + quick.rounding(key), family)


def _compared(fresh: Sequence[float], quick: Sequence[float], room: float, family: int) -> Agreement:
    if abs(fmean(fresh) - median(quick)) <= room:
        return "agrees"
    return "differs" if statistics.differ(fresh, quick, thresholds.DISAGREEMENT_LEVEL / family) else "open"


def faults_more(system_s: float, *, than: float) -> bool:
    """A parent's heap can decide whether its forks give memory back to the system, and so fault its pages in anew."""
    return system_s >= thresholds.MORE_SYSTEM_TIME * than + thresholds.LEAST_SYSTEM_S
