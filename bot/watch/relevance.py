"""Which watched benchmarks a pull request should run, in what order, and with how much time each."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from runner.builds.layout import is_native
from runner.builds.pins import is_metadata
from runner.runs.run import is_sought

Code = Mapping[str, Collection[str]]  # each file, and the names of some functions in it
# How surely a benchmark runs a change, by what the change edits.
_CALLED_FUNCTION, _TOP_OF_USED_FILE, _UNKNOWN, _OTHER_FUNCTION = 100, 10, 3, 1
_COMPARISON_COST, _SPARE_S = 5, 10  # a comparison takes about as long as this many measurements, and a little more
_PROSE = re.compile(r"\.(md|rst|txt|png|svg|jpe?g|gif|ipynb)$|^(docs?|\.github)/|(^|/)(LICENSE|\.gitignore)")
_UNKNOWN_COST_S = 120


@dataclass(frozen=True)
class WatchedUse:
    name: str
    executed: Code | None  # None before its first measurement
    seconds: float | None  # that a measurement takes
    is_stale: bool = False  # the files that it used have changed since, so it may now use others

    @property
    def cost_s(self) -> float:
        return _COMPARISON_COST * self.seconds + _SPARE_S if self.seconds else _UNKNOWN_COST_S


@dataclass(frozen=True)
class Selection:
    budgets_s: dict[str, float]  # of those that run, most relevant first
    over_budget: list[str]
    unrelated: list[str]


def relevance(candidate: WatchedUse, edited: Code) -> float:
    """Zero if the benchmark is known to use none of the edited files. Only what Python imports or opens is traced."""
    if (executed := candidate.executed) is None:
        return _UNKNOWN

    def score(file: str) -> int:
        if file not in executed:
            is_traced = file.endswith(".py") and not (candidate.is_stale or is_metadata(file))
            is_prose = _PROSE.search(file) and not (is_metadata(file) or is_native(file))
            return _UNKNOWN if is_sought(file, executed) or not (is_traced or is_prose) else 0
        called = len(set(edited[file]) & set(executed[file]))
        return _CALLED_FUNCTION * called or (_OTHER_FUNCTION if edited[file] else _TOP_OF_USED_FILE)

    scores = list(map(score, edited))
    return max(scores, default=0) + math.log1p(sum(scores))


def choose(candidates: Sequence[WatchedUse], edited: Code, budget_s: float) -> Selection:
    """The budget is shared out in proportion to what each is expected to need."""
    scores = {candidate.name: relevance(candidate, edited) for candidate in candidates}
    related = sorted((c for c in candidates if scores[c.name]), key=lambda c: (-scores[c.name], c.cost_s, c.name))
    costs: dict[str, float] = {}
    for candidate in related:
        if sum(costs.values()) + candidate.cost_s <= budget_s:
            costs[candidate.name] = candidate.cost_s
    return Selection(
        {name: budget_s * cost / sum(costs.values()) for name, cost in costs.items()},
        [candidate.name for candidate in related if candidate.name not in costs],
        [name for name, score in scores.items() if not score],
    )
