"""The search on a line of made-up levels, where a commit in the middle is like neither end."""

import random

import pytest

from runner.search.bisect import Bisection, Broken
from runner.search.levels import Step


class MadeUpLine:
    """Its first `disturbed` single runs are too slow, and its `flaky` points fail only when they are compared."""

    width = 1

    def __init__(self, steps, flaky=(), disturbed=0):
        self.steps, self.flaky, self.disturbed, self.compared = steps, flaky, disturbed, []
        self.rng = random.Random(1)

    def prepare(self, *_):
        pass

    def run(self, point):
        return sum(size for at, size in self.steps.items() if point >= at) + self.rng.gauss(0, 0.004)

    def cost(self, point):
        self.disturbed -= 1
        return self.run(point) + 0.2 * (self.disturbed >= 0)

    def compare(self, before, after, expected, is_hunch=False):
        for point in {before, after} & {*self.flaky}:
            raise Broken(point)
        self.compared.append((before, after))
        verdict = "slower" if any(before < at <= after for at in self.steps) else "no_change"
        return Step(verdict, *([self.run(point) for _ in range(4)] for point in (before, after)))

    def search(self):
        search = Bisection(self, [1.0] * 32)
        search.by_timing(self.compare(0, 32, 1))
        return [stretch.bad for stretch in search.confirmed], search.left_open


def test_the_larger_of_two_steps_is_confirmed_before_anything_else_is_compared():
    line = MadeUpLine({5: 0.15, 25: 0.25})
    assert line.search() == ([25, 5], []) and line.compared[1] == (24, 25)


@pytest.mark.parametrize("flaky", [(), (16,)])
def test_a_middle_that_misleads_loses_no_culprit(flaky):
    assert sorted(MadeUpLine({5: 0.2, 25: 0.2}, flaky).search()[0]) == [5, 25]
    assert MadeUpLine({25: 0.4}, flaky, disturbed=3).search() == ([25], [])


def test_a_culprit_beside_a_middle_that_fails_leaves_its_range_open():
    assert MadeUpLine({17: 0.4}, [16], disturbed=3).search() == ([], [(15, 17, "broken")])


@pytest.mark.parametrize(("size", "is_told"), [(0.45, True), (0.05, False)])
def test_a_large_lead_that_the_noise_leaves_unsettled_is_kept_for_the_reply(size, is_told):
    line = MadeUpLine({})
    line.compare = lambda *_, **__: Step("inconclusive", [0, 0, 0, 0], [size - 0.5, size, size, size + 0.5])
    search = Bisection(line, [1.0] * 32)
    search.look_within([(20, 32)], 0.3)
    assert [(lead.good, lead.bad) for lead in search.unsettled] == [(20, 32)] * is_told and not search.confirmed
