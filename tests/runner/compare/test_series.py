import itertools
import random
from dataclasses import replace

import pytest

from benchmarks.simulation import SimulatedHistory
from runner.runs.run import Run
from runner.sandboxes.machine import Conditions, is_disturbed

CALM, DISTURBED = (Conditions(loop_us=100),), (Conditions(loop_us=100), Conditions(loop_us=900))


def series_of(conditions_at):
    """Each run is slower than the last, so that a pair's values tell its order. The noise keeps it from settling."""
    draws = ((number + number % 3 * 0.3, conditions_at(number)) for number in itertools.count())
    return SimulatedHistory([0, 0], draws, random.Random(1)).compare().series[0]


def test_each_two_pairs_hold_both_orders_and_a_disturbed_one_is_repeated():
    series = series_of(lambda number: DISTURBED if number == 4 else CALM)
    orders = [ratio > 0 for ratio in series.ratios("step 0")]
    assert (
        all(one != other for one, other in zip(orders[::2], orders[1::2], strict=True)) and len(set(orders[::2])) == 2
    )
    assert series.repeated == 1 and all(run.conditions == CALM for pair in series.pairs for run in pair)


def test_a_change_of_speed_matters_only_beside_a_small_effect():
    readings = (Conditions(loop_us=100), Conditions(loop_us=230))
    assert is_disturbed(readings) and not is_disturbed(readings, expected=3)
    assert is_disturbed((Conditions(loop_us=100), Conditions(loop_us=100, gpu_users=1)), expected=3)


def test_a_machine_that_is_never_calm_gets_no_more_repeats():
    series = series_of(lambda _: DISTURBED)
    assert (len(series.pairs), series.repeated) == (20, 1)


@pytest.mark.parametrize("steady", [0, 1])
def test_a_steady_side_is_shown_at_the_value_that_it_printed(steady):
    found = series_of(lambda _: CALM)
    like = found.plan.metrics["step 0"]
    printed = [(0.372, noisy)[:: 1 - 2 * steady] for noisy in (0.131, 0.152, 0.130, 0.226, 0.130)]
    pairs = [[Run(values={"step 0": like.model_copy(update={"value": one})}) for one in pair] for pair in printed]
    metric = replace(found, pairs=pairs).metrics["step 0"]
    assert (metric.before, metric.after)[steady] == 0.372
    assert metric.after / metric.before == pytest.approx(metric.ratio)
