"""Compare a whole suite: screen it twice, and test on fresh pairs only the benchmarks that moved both times."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from runner.compare.comparison import Comparison
from runner.compare.objections import OnlyScreened
from runner.compare.plan import Asked, Plan, asked_for
from runner.compare.series import Pair, Series, with_pair
from runner.compare.statistics import is_settled
from runner.formats.events import Stage
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import Suite
from runner.metrics.values import BUILT_IN, PEAK_MEMORY
from runner.runs.request import Side
from runner.runs.runs import Runs

_FEW = 8  # benchmarks, which are all tested, since they are too few to show the noise
_STANDS_OUT, _RULED_OUT = 1.5, 2.6  # times the noise: to be run again, and beyond that to be sure of being so
_MOST_PAIRS = 10


def _plan(first: Pair, asked: Asked) -> Plan:
    metrics = {key: value for key, value in first[0].values.items() if key in first[1].values}
    metrics = {key: value for key, value in metrics.items() if key not in BUILT_IN or key == PEAK_MEMORY}
    if not metrics.keys() - {PEAK_MEMORY}:
        raise Problem("no_common_benchmark")
    return Plan(metrics, dict.fromkeys(metrics, "info"), "timed", asked.rule)


def _narrowed(series: Series, keys: Sequence[str]) -> Series:
    return replace(
        series, sides=(replace(series.sides[0], cases=tuple(keys)), replace(series.sides[1], cases=tuple(keys)))
    )


def _ratios(series: Series) -> dict[str, float]:
    return {key: found[-1] for key in series.plan.metrics if key != PEAK_MEMORY and (found := series.ratios(key))}


def noise_of(ratios: Mapping[str, float]) -> float:
    """Most benchmarks of a suite do not move, so their spread is that of one pair."""
    middle = statistics.median(ratios.values())
    return 1.48 * statistics.median(abs(ratio - middle) for ratio in ratios.values())


def _screened(runs: Runs, blank: Series, first: Mapping[str, float], least: float) -> list[str]:
    """The largest mover is always among them, so that the verdict rests on a test."""
    by_size = sorted(first, key=lambda key: -abs(first[key]))
    if not (moved := [key for key in by_size if abs(first[key]) > least]):
        return by_size[:1]
    runs.tell(Stage(Message("screening_again", count=len(moved), total=len(first))))
    second = _ratios(with_pair(runs, _narrowed(blank, moved)))
    return [key for key in moved if second.get(key, 0) * math.copysign(1, first[key]) > least] or by_size[:1]


def _tested(runs: Runs, series: Series, first: Mapping[str, float], keys: Sequence[str]) -> Series:
    """Each benchmark leaves the runs once it is settled, or clearly moved far less than it seemed to."""
    rules, active = {key: series.plan.rule.for_step(abs(first[key])) for key in keys}, list(keys)
    most = series.plan.rule.max_pairs if len(first) < _FEW else min(_MOST_PAIRS, series.plan.rule.max_pairs)
    while active and len(series.pairs) < most and not series.is_cut_short:
        series = with_pair(runs, _narrowed(series, active))
        ratios = {key: series.ratios(key) for key in active if len(series.ratios(key)) == len(series.pairs)}
        active = [key for key, own in ratios.items() if not is_settled([own], len(keys), rules[key], [0])]
    return series


def compare_suite(runs: Runs, sides: tuple[Side, Side], first: Pair, asked: Asked) -> Comparison:
    blank = Series(sides, plan := _plan(first, asked))
    ratios = _ratios(replace(blank, pairs=(first,)))
    noise, band = noise_of(ratios), math.log1p(plan.rule.band)
    least = max(_STANDS_OUT * noise, band - _RULED_OUT * noise)
    if asked.metric:
        ratios = {key: ratios[key] for key in asked_for(asked.metric, {key: plan.metrics[key] for key in ratios})}
    keys = list(ratios) if asked.metric or len(ratios) < _FEW else _screened(runs, blank, ratios, least)
    runs.tell(Stage(Message("testing_benchmarks", count=len(keys))))
    series = _tested(runs, blank, ratios, keys)
    series = replace(series, plan=replace(plan, roles=plan.roles | dict.fromkeys(keys, "decides"), family=len(keys)))
    moved = [key for key in keys if key in series.metrics and series.metrics[key].verdict in ("slower", "faster")]
    ends = (end for key in {*keys} - {*moved} if key in series.metrics for end in series.metrics[key].cost_interval)
    is_screened = len(keys) < len(ratios)
    bound = max([(least + _RULED_OUT * noise) * is_screened, *(abs(math.log(end)) for end in ends)])
    before, after = (run.capture.suite for run in first)
    suite = Suite(
        total=len(ratios),
        ruled_out=math.expm1(bound),
        new=tuple(key for key in after.times_s if key not in {**before.times_s, **before.broken}),
        gone=tuple(key for key in before.times_s if key not in {**after.times_s, **after.broken}),
        unjudged=tuple(after.unjudged),
        broken_before=before.broken,
        broken_after=after.broken,
    )
    objections = (OnlyScreened(suite.ruled_out),) * (is_screened and bound > band * 1.001)
    return Comparison(first, (_narrowed(series, moved or keys),), about_builds=objections, suite=suite)
