import itertools
import random

from runner.compare.series import Series
from runner.sandboxes.machine import Conditions, is_disturbed


def test_each_two_pairs_hold_both_orders_and_a_disturbed_one_is_repeated():
    clock = itertools.count()
    series = Series(lambda: next(clock), lambda: next(clock), lambda first, _: first == 2, random.Random(1))
    series.extend(lambda: False, 20)
    orders = [before < after for before, after in series.pairs]
    assert (
        all(one != other for one, other in zip(orders[::2], orders[1::2], strict=True)) and len(set(orders[::2])) == 2
    )
    assert series.repeated == 1 and not any(2 in pair for pair in series.pairs)


def test_a_change_of_speed_matters_only_beside_a_small_effect():
    readings = (Conditions(loop_us=100), Conditions(loop_us=230))
    assert is_disturbed(readings) and not is_disturbed(readings, expected=3)
    assert is_disturbed((Conditions(loop_us=100), Conditions(loop_us=100, gpu_users=1)), expected=3)


def test_a_machine_that_is_never_calm_gets_no_more_repeats():
    series = Series(lambda: 0, lambda: 0, lambda *_: True, random.Random(1))
    series.extend(lambda: False, 20)
    assert (len(series.pairs), series.repeated) == (20, 1)
