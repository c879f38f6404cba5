"""Following a culprit to the slow end, on a line whose times are given."""

import math

import pytest

from runner.search.bisect import Stretch
from runner.search.levels import Step
from runner.search.recovery import Recovery, recovery_of

LAST = 60


def runs_at(ms):
    return [math.log(ms) + noise for noise in (-0.01, 0.0, 0.004, 0.01)]


class GivenTimes:
    width = 1

    def __init__(self, ms_at):
        self._ms_at, self.compared = ms_at, []

    def prepare(self, next_point, later):
        """There are no caches to fill."""

    def cost(self, point):
        return math.log(self._ms_at(point))

    def compare(self, before, after, expected, *, is_hunch=False):
        self.compared.append((before, after))
        one, other = self._ms_at(before), self._ms_at(after)
        return Step("slower" if other > one else "no_change", runs_at(one), runs_at(other))


# It was confirmed in processes that ran at half of its usual speed.
CULPRIT = Stretch(0, 1, Step("slower", runs_at(7), runs_at(100)))


def test_a_culprit_that_proves_as_quick_as_a_later_commit_is_compared_with_no_more_of_that_speed():
    line = GivenTimes(lambda point: 50)
    assert recovery_of(line, CULPRIT, (), LAST) is None
    assert len(line.compared) == 1


def test_a_real_fix_is_still_found_after_that():
    found = recovery_of(GivenTimes(lambda point: 7 if point >= 45 else 50), CULPRIT, (), LAST)
    assert (found.slow, found.fast) == (44, 45)


def test_a_small_slowdowns_fix_is_found_on_a_machine_that_has_become_quicker():
    small = Stretch(0, 1, Step("slower", runs_at(100), runs_at(115)))
    found = recovery_of(GivenTimes(lambda point: 0.8 * (100 if point >= 45 else 115)), small, (), LAST)
    assert (found.slow, found.fast) == (44, 45)


def test_a_drop_is_first_sought_after_the_last_commit_that_still_looked_slow():
    """Two early commits happen to run at a second, quick speed."""
    line = GivenTimes(lambda point: 7 if point >= 45 or point in (25, 26) else 100)
    found = recovery_of(line, CULPRIT, (), LAST)
    assert (found.slow, found.fast) == (44, 45) and line.compared == [(50, 1), (45, 44)]


def test_what_is_sought_behind_a_drop_is_what_the_rest_of_the_culprit_leaves_unexplained():
    drop, ends = Recovery(44, 45, Step("slower", runs_at(25), runs_at(100))), Step("slower", runs_at(5), runs_at(40))
    assert math.exp(drop.may_hide(ends, left=math.log(5))) == pytest.approx(1.6)
    assert math.exp(drop.may_hide(ends, left=0)) == pytest.approx(4)
