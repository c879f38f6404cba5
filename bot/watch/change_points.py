"""Find where a history of costs left its level. What it finds is only a hint, since machines change too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_USUAL_NOISE, _USUAL_WEIGHT = 0.02, 10  # assumed of a short history, and worth this many points of its own
_PENALTY = 7  # in variances, for each change point. About one tick in a hundred then raises a hint by chance
_SMALLEST_CHANGE, _CLEAR_CHANGE = 0.03, 0.05  # the least worth a comparison, for a sure level and for a rough one
_LEVEL_POINTS = 10
_MEDIAN_STEP = 0.954  # between neighbours, in standard deviations of Gaussian noise


@dataclass(frozen=True)
class LevelShift:
    size: float  # in logs; positive is slower
    reference: int  # the index of a point that lies safely before it


def change_in(costs: Sequence[float], drifted: float = 0) -> LevelShift | None:
    """`costs` are in logs, oldest first. A drift shows as a row of small steps, so the first level meets the last.

    `drifted` is how much slower the first level already seemed than an earlier one, so that less is then enough.
    """
    if max(costs) - min(costs) + drifted < _SMALLEST_CHANGE:
        return None
    series = np.asarray(costs) - costs[0]
    noise = _noise(series)
    ends = _ends_of_levels(series, _PENALTY * noise**2)
    if len(ends) == 1:
        return None
    level = np.median(series[: min(max(ends[0], _LEVEL_POINTS), ends[-2])])
    offsets = [float(series[start:end].mean() - level) for start, end in pairwise([0, *ends])]
    error = noise / math.sqrt(min(ends[-2], ends[-1] - ends[-2]))  # a level that has lasted is known more exactly
    least = min(max(3 * error, _SMALLEST_CHANGE), _CLEAR_CHANGE)
    if -least < offsets[-1] < max(least - drifted, least / 2):
        return None
    at_level = max((end for end, offset in zip(ends, offsets, strict=True) if abs(offset) < least / 2), default=1)
    # The change may have begun before it showed, and the slower it is, the earlier.
    return LevelShift(offsets[-1], max(at_level - 1 - 2 * (len(costs) - at_level), 0))


def _ends_of_levels(series: np.ndarray, penalty: float) -> list[int]:
    """The split into level stretches with the least squared error, where each stretch also costs `penalty`."""
    sums, squares = (np.concatenate([[0], np.cumsum(series**power)]) for power in (1, 2))
    best, starts = np.zeros(len(series) + 1), [0]
    for end in range(1, len(series) + 1):
        errors = squares[end] - squares[:end] - (sums[end] - sums[:end]) ** 2 / np.arange(end, 0, -1)
        starts.append(int(np.argmin(best[:end] + errors)))
        best[end] = best[starts[end]] + errors[starts[end]] + penalty
    ends = [len(series)]
    while starts[ends[0]]:
        ends.insert(0, starts[ends[0]])
    return ends


def _noise(series: np.ndarray) -> float:
    """From the differences between neighbours. The largest is left out, since it may be the change itself."""
    differences = np.sort(np.abs(np.diff(series)))[:-1]
    own = float(np.median(differences)) / _MEDIAN_STEP if len(differences) else 0
    return math.sqrt((len(differences) * own**2 + _USUAL_WEIGHT * _USUAL_NOISE**2) / (len(differences) + _USUAL_WEIGHT))
