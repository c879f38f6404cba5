import math
import random
from dataclasses import replace

from benchmarks.simulation import SimulatedSuite, gaussian
from runner.compare import measure
from runner.compare.plan import Asked
from runner.compare.statistics import Rule


def slower(found):
    return sum(metric.verdict == "slower" for metric in found.metrics.values() if metric.role == "decides")


def test_slowdowns_are_not_crowded_out_by_hundreds_of_gains():
    found = SimulatedSuite(
        [math.log(0.5)] * 210 + [math.log(1.5)] * 50 + [0] * 300, gaussian(0.01), random.Random(0)
    ).compare()
    assert (found.verdict, slower(found)) == ("slower", 50)


def test_a_named_benchmark_says_nothing_of_the_others():
    suite = SimulatedSuite([0] + [math.log(3)] * 19, gaussian(0.01), random.Random(0))
    sides = suite.compare().sides
    found = measure.compare(suite.runs, tuple(replace(side, cases=()) for side in sides), Asked(Rule(), "test_0"))
    assert (found.verdict, found.suite.total) == ("no_change", 1)


def test_benchmarks_that_settle_at_different_times_all_get_their_verdict():
    for seed in range(10):
        found = SimulatedSuite([math.log(9), math.log(1.4), *[0] * 30], gaussian(0.05), random.Random(seed)).compare()
        assert found.verdict == "slower" and found.lead == "test_0"
