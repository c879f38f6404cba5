"""Tying a printed number to the clock reads that gave it, on seeded runs of scripts of several shapes."""

import random
import statistics

import pytest

from runner.account.regions import Reads, tie, window_of
from runner.metrics.values import Value


def run(rng, cases, repeats, counts):
    """Each case has two sites, and its spans lie within 5% of its cost."""
    sites, times_s, spans_s = [], [0.0], []
    for number, cost_s in enumerate(cases):
        spans_s.append([cost_s * rng.uniform(0.95, 1.05) for _ in range(repeats)])
        for span_s in spans_s[-1]:
            sites += [2 * number, 2 * number + 1]
            times_s += [times_s[-1] + span_s, times_s[-1] + span_s + rng.uniform(1e-5, 1e-3)]
    return Reads(sites=sites, times_s=times_s[:-1], counts=counts), spans_s


def printed(seconds):
    return Value(name="step", value=round(seconds * 1e3, 3), unit="ms", better="lower", step=0.001)


@pytest.mark.parametrize(
    "summary", [statistics.fmean, statistics.median, min, lambda spans: statistics.fmean(spans[2:])]
)
@pytest.mark.parametrize("seed", range(10))
def test_each_number_finds_its_own_case_even_where_another_is_a_count_times_as_long(seed, summary):
    rng = random.Random(seed)
    runs = [run(rng, (0.002, 0.02, 0.0021), 12, (2, 10, 12)) for _ in range(2)]
    for case in range(3):
        found = tie([(reads, printed(summary(spans_s[case]))) for reads, spans_s in runs], printed=3)
        assert (found.region.start, found.region.end) == (2 * case, 2 * case + 1)


def test_a_number_that_is_longer_than_all_that_was_timed_is_tied_to_nothing():
    runs = [run(random.Random(seed), (0.002,), 5, (5,)) for seed in (1, 2)]
    assert tie([(reads, printed(3 + seed)) for seed, (reads, _) in enumerate(runs)]) is None


def test_a_loop_over_cases_at_the_same_sites_is_traced_only_in_the_case_that_is_meant():
    reads = Reads(sites=(0, 1) * 3, times_s=(0, 0.011, 0.023, 0.053, 0.067, 0.139), counts=(10,))
    window = window_of(tie([(reads, printed(0.003))], printed=3), reads)
    assert (window.row, window.skip, window.take) == (0, 1, 1)


def test_no_part_of_the_spans_is_a_case_where_their_number_varies():
    """A timer that runs for a fixed time has other spans in the run that is traced."""
    spans_s = [[0.002] * 3 + [0.004] * 3, [0.002] * 4 + [0.004] * 4]
    times = [[t for at, span in enumerate(own) for t in (at, at + span)] for own in spans_s]
    runs = [(Reads(sites=(0, 1) * (len(own) // 2), times_s=own), printed(0.00201)) for own in times]
    assert tie(runs).region.parts == 1


def test_a_tight_loop_is_tied_to_its_timing_and_not_to_a_whole_lap():
    for seed in range(30):
        rng, times_s = random.Random(seed), [0.0]
        for span_s in (spans_s := [1.13e-3 * rng.uniform(0.98, 1.03) for _ in range(30)]):
            times_s += [times_s[-1] + span_s, times_s[-1] + span_s + 3e-6]
        reads = Reads(sites=(0, 1) * 30, times_s=times_s[:-1], counts=(30,))
        assert tie([(reads, printed(statistics.median(spans_s)))]).region.start == 0
