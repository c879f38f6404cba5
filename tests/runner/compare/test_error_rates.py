"""A quick, seeded version of the table in docs/accuracy.md."""

import math
import random

import pytest

from benchmarks.error_rates import HARD_NOISE, TEN_PERCENT, our_searches, our_suites, ours
from benchmarks.simulation import SimulatedHistory, gaussian
from runner.compare.statistics import Rule

pytestmark = pytest.mark.slow


def test_identical_sides_are_seldom_slower_and_mostly_no_change():
    shares, _ = ours(gaussian(0.03), 0, 1000)
    assert shares["slower"] <= 0.01 and shares["no_change"] >= 0.9
    assert ours(gaussian(0.03), 0, 150, metrics=50)[0]["slower"] <= 0.01


@pytest.mark.parametrize("noise", HARD_NOISE)
def test_hard_noise_raises_few_alarms_and_hides_few_slowdowns(noise):
    assert ours(HARD_NOISE[noise], 0, 300)[0]["slower"] <= 0.02
    assert ours(HARD_NOISE[noise], TEN_PERCENT, 300)[0]["no_change"] <= 0.01


def test_ten_percent_is_found_in_few_pairs():
    shares, pairs = ours(gaussian(0.03), TEN_PERCENT, 400)
    assert shares["slower"] >= 0.95 and pairs <= 8


def test_a_second_slowdown_that_is_not_there_is_given_up_sooner_and_one_that_is_there_is_found():
    def outcome(change, is_hunch):
        rng, rule = random.Random(0), Rule().for_step(0.2, is_hunch=is_hunch)
        results = [SimulatedHistory([0, change], gaussian(0.1)(rng), rng).compare(rule) for _ in range(600)]
        return sum(found.verdict == "slower" for found in results), sum(len(found.series[0].pairs) for found in results)

    assert outcome(0, is_hunch=True)[1] < 0.7 * outcome(0, is_hunch=False)[1]
    assert outcome(0.2, is_hunch=True)[0] >= 0.95 * outcome(0.2, is_hunch=False)[0]


@pytest.mark.parametrize(("way", "most_runs"), [("fresh", 14), ("forked", 25)])
def test_a_large_hunch_is_decided_soon_on_a_script_with_two_speeds(way, most_runs):
    def outcome(change):
        rng, rule = random.Random(0), Rule().for_step(math.log(1.8), is_hunch=True)
        histories = [SimulatedHistory([0, change], HARD_NOISE["two modes"](rng), rng, way=way) for _ in range(300)]
        found = sum(history.compare(rule).verdict == "slower" for history in histories)
        return found / 300, sum(history.runs.count for history in histories) / 300

    alarms, runs = outcome(0)
    assert alarms <= 0.01 and runs <= most_runs
    assert outcome(math.log(2.3))[0] >= 0.95


def test_the_search_names_the_right_commit_of_256():
    right, wrong, _ = our_searches(100)
    assert right >= 0.95 and wrong <= 0.01


@pytest.mark.parametrize("way", ["forked", "turns"])
def test_the_error_rates_hold_where_runs_share_the_bias_of_their_parents(way):
    for noise in (gaussian(0.005), gaussian(0.1), HARD_NOISE["two modes"]):
        assert ours(noise, 0, 150, way=way)[0]["slower"] <= 0.02
        assert ours(noise, TEN_PERCENT, 150, way=way)[0]["no_change"] <= 0.01
    right, wrong, _ = our_searches(20, way=way)
    assert right >= 0.9 and wrong == 0


def test_a_clear_slowdown_takes_few_runs_and_noise_that_looks_like_one_names_no_commit():
    right, wrong, runs = our_searches(40, 100, "forked", math.log(3))
    assert (right, wrong) == (1, 0) and runs <= 40
    assert our_searches(150, 100, "forked", 0, HARD_NOISE["two modes"])[1] <= 0.02


def test_a_suite_of_unchanged_benchmarks_seldom_raises_an_alarm_and_its_one_slowdown_is_found():
    assert our_suites(gaussian(0.03), 100, size=200)[0] <= 0.01
    _, found, whole_runs = our_suites(gaussian(0.03), 10, math.log(1.5))
    assert found == 1 and whole_runs <= 4
