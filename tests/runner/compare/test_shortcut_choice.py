"""Which runs a comparison makes once it has chosen a shortcut, on a simulated machine."""

import math
import random
from dataclasses import replace
from itertools import chain, repeat

import pytest

from benchmarks.simulation import RecordedPairs, SimulatedHistory
from runner.compare.measure import subjects_of
from runner.compare.shortcuts import is_clear, shortcuts_for
from runner.kernels.capture import Capture, KernelTime, Module, Profile, Script
from runner.metrics.values import DEVICE_TIME, Value
from runner.runs.request import Turns
from runner.runs.run import Run
from runner.sandboxes.machine import Conditions


class Logged(SimulatedHistory):
    """Its first runs have the given noise, in logs, and later ones have none."""

    def __init__(self, ratio, first_noise):
        draws = ((noise, (Conditions(loop_us=1),)) for noise in chain(first_noise, repeat(0)))
        super().__init__([0, math.log(ratio)], draws, random.Random(0), way="turns")
        self.timed, self.told = [], []
        self.runs.tell = lambda event: self.told.append(str(event.message))

    def run(self, requests):
        self.timed += [(int(r.side.build.key, 16), r.parent) for r in requests if r.mode == "timed"]
        return super().run(requests)


def test_one_fresh_pair_bears_out_a_clear_change_and_two_a_small_one():
    for ratio, fresh_runs in ((3, 2), (1.1, 4), (1, 4)):
        history = Logged(ratio, [0, 0])
        series = history.compare().series[0]
        assert (series.way, series.is_borne_out) == ("turns", True)
        assert sum(parent is None for _, parent in history.timed) == fresh_runs


class Hiding(Logged):
    """Its shortcut runs the fast side's code on both sides."""

    def _run(self, request, noise, conditions):
        hidden = self._levels[int(request.side.build.key, 16)] if request.shortcut else 0
        return super()._run(request, noise - hidden + self._rng.gauss(0, 0.01), conditions)


@pytest.mark.parametrize("ratio", [1.08, 1.15, 3])
def test_a_slowdown_that_a_shortcut_hides_is_found_by_the_fresh_runs(ratio):
    found = Hiding(ratio, [0, 0]).compare()
    assert (found.verdict, found.series[0].way, found.series[0].gave_up) == ("slower", "fresh", "turns")


def test_a_change_that_proves_too_small_for_shared_parents_keeps_one_pair_of_each():
    history = Logged(1.04, [0, math.log(1.15)])
    series = history.compare().series[0]
    parents = [parent for side, parent in history.timed if side == 0 and parent is not None]
    assert not series.shares_parents and parents[:4] == [0, 0, 1, 1]
    assert parents == sorted(parents) and len(set(parents)) == len(series.pairs)


class LuckyParents(Logged):
    """The second side's first parent has forks that fault in their pages, and so have its first two fresh runs."""

    def _run(self, request, noise, conditions):
        is_after = int(request.side.build.key, 16)
        fresh_runs = self.timed.count((1, None))
        faults = bool(is_after) and (request.parent == 0 if request.shortcut else fresh_runs < 2)
        run = super()._run(request, noise + math.log(2) * faults + self._rng.gauss(0, 0.005), conditions)
        user_s = 0.6 * math.exp(self._levels[is_after])
        return run.model_copy(update={"user_s": user_s, "system_s": 0.55 if faults else 0.15})


def test_a_change_that_lies_in_the_systems_time_is_not_left_to_shared_parents():
    assert LuckyParents(1, [0, 0]).compare().verdict != "slower"


def test_shared_parents_still_serve_a_change_that_is_clear_without_the_systems_time():
    found = LuckyParents(4, [0, 0]).compare()
    assert found.verdict == "slower" and found.series[0].shares_parents


def test_a_step_that_the_page_faults_of_a_shared_parent_may_hide_is_not_ruled_out():
    series = Logged(1, [0, 0]).compare().series[0]
    series = replace(series, pairs_per_parent=4, plan=replace(series.plan, rule=series.plan.rule.for_step(math.log(2))))
    faulting = tuple((before.model_copy(update={"system_s": 0.5}), after) for before, after in series.pairs)
    assert is_clear(series) and not is_clear(replace(series, pairs=faulting))


def test_a_hunch_ends_once_both_sides_have_run_at_the_same_two_speeds():
    """The times are of two commits of Kornia that do not differ."""
    series = Logged(1, [0, 0]).compare().series[0]
    [(key, value)] = series.plan.metrics.items()

    def hunch(times, step=1.77):
        pairs = tuple(tuple(Run(values={key: value.model_copy(update={"value": t})}) for t in pair) for pair in times)
        plan = replace(series.plan, rule=series.plan.rule.for_step(math.log(step), is_hunch=True))
        return replace(series, pairs=pairs, pairs_per_parent=4, plan=plan)

    times = [(45.5, 87.8), (92.6, 92.5), (48.7, 90.3), (48.1, 88.9), (47.1, 87.6)]
    assert hunch([*times, (48.2, 43.7)]).is_settled and is_clear(hunch([*times, (48.2, 43.7)]))
    assert not hunch([*times, (48.2, 90)]).is_settled
    assert not hunch([*((46, after) for _, after in times), (48.2, 43.7)]).is_settled  # the commit brings the second
    assert not hunch([*((before, 3 * after) for before, after in times), (48.2, 43.7)]).is_settled
    assert not hunch([*times, (48.2, 43.7)], step=1.2).is_settled


@pytest.mark.parametrize(
    ("slower", "system_s", "parents"), [(2, 0.6, [-1, -2]), (2, 0.16, [None, None]), (1.1, 0.6, [None, None])]
)
def test_a_recording_leaves_its_parent_only_if_page_faults_put_it_off_the_timed_runs(slower, system_s, parents):
    found = LuckyParents(4, [0, 0]).compare()
    subject, level = subjects_of(found, found.lead)[0], found.metrics[found.lead].before
    values = {found.lead: found.plan.metrics[found.lead].model_copy(update={"value": level * slower})}
    run = Run(values=values, system_s=system_s, way="turns")
    assert [subject.after(run, level).parent, subject.after(run, level).after(run, level).parent] == parents


def test_the_progress_says_why_a_result_is_measured_again():
    small, unlike_fresh = Logged(1.04, [0, math.log(1.15)]), Hiding(2, [0, 0])
    assert (small.compare().series[0].way, unlike_fresh.compare().series[0].way) == ("turns", "fresh")
    assert any("a new parent process for each pair" in line for line in small.told)
    assert any("again in fresh processes" in line for line in unlike_fresh.told)


def test_recorded_pairs_are_replayed_on_their_own_sides():
    pairs = [(100, 110), (140, 155), (90, 98), (120, 133)]
    assert RecordedPairs(pairs, random.Random(0)).compare().verdict == "slower"
    assert RecordedPairs([pair[::-1] for pair in pairs], random.Random(0)).compare().verdict == "faster"


def shortcuts_with(*scripts, seconds=0.001):
    plan = Logged(2, []).compare().plan
    values = {key: value.model_copy(update={"value": seconds, "unit": "s"}) for key, value in plan.metrics.items()}
    usual = {"start_up_s": 5, "clock_reads": 4, "timed_s": 1, "timed_cpu_s": 1}
    return shortcuts_for([Run(values=values, capture=Capture(script=Script(**usual | own))) for own in scripts], plan)


def test_both_sides_take_their_turns_in_the_same_way_whatever_their_first_runs_showed():
    before, after = shortcuts_with(
        {"timed_cpu_s": 0.5, "timer_calls": 2}, {"timed_cpu_s": 1.25, "other_threads_s": 0.25}
    )
    assert before.turns == after.turns == Turns(turn_s=0.01, ask_for_s=0, on_one_core=False)
    assert shortcuts_with({"timer_calls": 2}, {"timer_calls": 2})[0].turns == Turns(0.02, 0.25, True)


def test_a_time_that_may_hold_the_compilers_is_not_taken_from_a_fork():
    compiles = {"timed_compile_s": 3}
    assert shortcuts_with(compiles, compiles)
    assert not shortcuts_with(compiles, compiles, seconds=20)
    assert not shortcuts_with({}, {**compiles, "clock_reads": 2})


class OnAGpu(Logged):
    """It prints about a millisecond, of which its compiled kernels take `kernels_us` on each side."""

    def __init__(self, ratio, kernels_us, noise):
        super().__init__(ratio, [0, 0])
        self._kernels_us, self._printed_noise, self.fresh = kernels_us, noise, []

    def _run(self, request, noise, conditions):
        self.fresh += [request.mode] * (not request.shortcut)
        run = super()._run(request, self._rng.gauss(0, self._printed_noise) * (request.mode != "first"), conditions)
        us = self._kernels_us[int(request.side.build.key, 16)] * self._rng.gauss(1, 0.001)
        profile = Profile(kernels=[KernelTime(name="k", us=us, launches=1)]) if request.mode == "kernels" else None
        facts = {"peak_device_bytes": 1, "modules": (Module(key="graph", text=""),), "profile": profile}
        values = {DEVICE_TIME: Value(name=DEVICE_TIME, value=us, unit="us", better="lower")} if profile else {}
        return run.model_copy(update={"capture": run.capture.model_copy(update=facts), "values": run.values | values})


def test_where_the_gpu_sets_the_pace_one_parent_serves_all_pairs_and_the_first_runs_bear_them_out():
    history = OnAGpu(1.12, (1000, 1120), noise=0.003)
    found = history.compare()
    assert (found.verdict, found.series[0].way, found.series[0].is_borne_out) == ("slower", "forked", True)
    assert {parent for _, parent in history.timed} == {0} and history.fresh == ["first", "first"]


def test_where_the_host_hides_slower_kernels_no_fresh_runs_are_spent_on_the_printed_time():
    history = OnAGpu(1, (500, 650), noise=0.15)
    found = history.compare()
    assert (found.verdict, found.lead) == ("slower", DEVICE_TIME)
    assert history.fresh == ["first", "first", "kernels", "kernels"]
