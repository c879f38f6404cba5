"""Which runs a comparison makes once it has chosen a shortcut, on a simulated machine."""

import math
import random
from itertools import chain, repeat

from benchmarks.simulation import RecordedPairs, SimulatedHistory
from runner.sandboxes.machine import Conditions


class Logged(SimulatedHistory):
    """Its first runs have the given noise, in logs, and later ones have none."""

    def __init__(self, ratio, first_noise):
        draws = ((noise, (Conditions(loop_us=1),)) for noise in chain(first_noise, repeat(0)))
        super().__init__([0, math.log(ratio)], draws, random.Random(0), way="turns")
        self.timed = []

    def run(self, requests):
        self.timed += [(int(r.side.build.key, 16), r.parent) for r in requests if r.mode == "timed"]
        return super().run(requests)


def test_only_the_side_whose_fresh_run_disagrees_is_run_afresh_again():
    history = Logged(3, [0, math.log(2)])
    found = history.compare()
    assert (found.verdict, found.series[0].way) == ("slower", "turns")
    assert [side for side, parent in history.timed if parent is None] == [1]


def test_a_change_that_proves_too_small_for_shared_parents_keeps_one_pair_of_each():
    history = Logged(1.04, [0, math.log(1.15)])
    series = history.compare().series[0]
    parents = [parent for side, parent in history.timed if side == 0]
    assert not series.shares_parents and parents[:4] == [0, 0, 1, 1]
    assert parents == sorted(parents) and len(set(parents)) == len(series.pairs)


def test_recorded_pairs_are_replayed_on_their_own_sides():
    pairs = [(100, 110), (140, 155), (90, 98), (120, 133)]
    assert RecordedPairs(pairs, random.Random(0)).compare().verdict == "slower"
    assert RecordedPairs([pair[::-1] for pair in pairs], random.Random(0)).compare().verdict == "faster"
