"""A trial: pairs of one kind of run on two builds, and the metrics that they give."""

import math
from collections.abc import Callable, Sequence

from runner.builds.build import Build
from runner.compare import statistics
from runner.compare.plan import Plan, RunKind
from runner.compare.series import Series
from runner.compare.statistics import Rule
from runner.formats.report import Metric, Role
from runner.metrics.values import Value
from runner.runs.lab import Lab, RunFailed
from runner.runs.run import Run
from runner.sandboxes.machine import is_disturbed
from templates import say

_WIDEST = 50  # in logs; keeps an interval from overflowing


def runner_of(lab: Lab, kind: RunKind) -> Callable[[Build], Run]:
    if kind == "profiled":
        return lambda build: lab.profiled(build, per_call=True)
    return lab.cold_again if kind == "cold" else lab.timed


def cost(run: Run, key: str, like: Value) -> float | None:
    """In logs, and higher is worse whichever direction is better."""
    if key not in run.values or run.values[key].value <= 0:
        return None
    return math.log(run.values[key].to(like.unit)) * (1 if like.better == "lower" else -1)


def metric_of(
    key: str, like: Value, pairs: Sequence[tuple[Run, Run]], role: Role, family: int, rule: Rule
) -> Metric | None:
    sign = 1 if like.better == "lower" else -1
    costs = [(cost(before, key, like), cost(after, key, like)) for before, after in pairs]
    whole = [(before, after) for before, after in costs if before is not None and after is not None]
    if not whole:
        return None
    ratios = [after - before for before, after in whole]
    found = statistics.estimate(ratios) if len(ratios) > 1 else None
    change = found.mean if found else ratios[0]
    level = math.exp(sign * sorted(before for before, _ in whole)[(len(whole) - 1) // 2])
    low, high = sorted(
        math.exp(sign * max(-_WIDEST, min(end, _WIDEST))) for end in (found.interval if found else (0, 0))
    )
    return Metric(
        name=like.name,
        unit=like.unit,
        better=like.better,
        before=float(f"{level:.12g}"),
        after=float(f"{level * math.exp(sign * change):.12g}"),
        ratio=math.exp(sign * change),
        interval=(low, high) if found else None,
        verdict=statistics.judge(ratios, family, rule, final=True),
        role=role,
        pairs=tuple((float(f"{math.exp(sign * b):.9g}"), float(f"{math.exp(sign * a):.9g}")) for b, a in whole),
    )


class Trial:
    def __init__(
        self, lab: Lab, builds: tuple[Build, Build], kind: RunKind, plan: Plan, keys: list[str], expected: float
    ) -> None:
        """`keys` are the metrics that it goes on until it can judge. A run that lacks one has failed.

        `expected` is the change, in logs, that earlier runs suggest. It only sets how much disturbance matters.
        """
        self.kind, self._plan, self._keys = kind, plan, keys
        self._tell, self._labels = lab.tell, [build.revision.label for build in builds]
        make = runner_of(lab, kind)
        expected = math.inf if kind == "warm" and plan.device_bound else expected  # so that any CPU speed will do

        def run(build: Build) -> Run:
            made = make(build)
            if lacking := [key for key in keys if cost(made, key, plan.metrics[key]) is None]:
                raise RunFailed(build, say("metric_missing", name=plan.metrics[lacking[0]].name), made.log)
            return made

        self.series = Series(
            lambda: run(builds[0]),
            lambda: run(builds[1]),
            lambda first, second: kind != "profiled" and is_disturbed(first.conditions + second.conditions, expected),
            lab.rng,
        )

    def costs(self, key: str) -> tuple[list[float], list[float]]:
        before, after = (
            [cost(pair[side], key, self._plan.metrics[key]) or 0.0 for pair in self.series.pairs] for side in (0, 1)
        )
        return before, after

    def ratios(self, key: str) -> list[float]:
        return [after - before for before, after in zip(*self.costs(key), strict=True)]

    def settle(self, family: int, rule: Rule, out_of_time: Callable[[], bool], most: int | None = None) -> None:
        def is_done() -> bool:
            if len(self.series.pairs) >= statistics.least_pairs(family) and out_of_time():
                return True
            return statistics.is_settled([self.ratios(key) for key in self._keys], family, rule)

        had = len(self.series.pairs)
        self.series.extend(is_done, min(most or rule.max_pairs, rule.max_pairs))
        if len(self.series.pairs) > had and (found := self.metric(self._keys[0], "decides", family, rule)):
            self._tell(say("measured", metric=found, before=self._labels[0], after=self._labels[1]))

    def metric(self, key: str, role: Role, family: int, rule: Rule) -> Metric | None:
        return metric_of(key, self._plan.metrics[key], self.series.pairs, role, family, rule)
