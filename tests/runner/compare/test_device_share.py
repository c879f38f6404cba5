"""A tiny project stands for a GPU benchmark: it prints scripted times, and hands the probe the trace of its loops."""

import itertools

import pytest

from bot.replies.headline import headline_of
from bot.replies.place import Place
from runner.run_job import run_job
from runner.sandboxes.machine import Conditions, Machine

BENCH = """import os, random, lib
from perfbot_probe import hooks
hooks.facts |= {"peak_device_bytes": 2**20, "handwritten": lib.HANDWRITTEN}
printed_us = lib.PRINTED_US * random.gauss(1, 0.002)
print(f"latency: {lib.ROUNDS * printed_us:.2f} us")
steps, activities = [], []
for turn in range(20):
    steps.append((turn * printed_us, 0, printed_us, True))
    for place, us in enumerate(lib.KERNELS.values()):
        link = len(activities) + 1
        start_us = turn * printed_us + sum(list(lib.KERNELS.values())[:place])
        activities += [(0, start_us + 0.1, 0.1, 1, link), (place + 1, start_us + 0.2, us, 7, link)]
trace = {
    "first_read": 0, "last_read": 1, "counts": [(0, 20)], "steps": [*steps, (20 * printed_us, -1, 0, False)],
    "details": [("call", "cudaLaunchKernel", {}), *(("kernel", name, {}) for name in lib.KERNELS)],
    "activities": activities,
}
recording = {
    "reads": {"sites": [0, 1], "times_s": [0, 20 * printed_us / 1e6], "counts": [20]},
    "places": [("own", "bench.py", 9, "<module>", "step()", 0)], "nodes": [(-1, 0)], "samples": [(1, 0, 1)],
    "trace": trace if os.environ["PB_MODE"] == "traced" else None,
}
hooks.save("process-0", {"recording": recording})
"""


def side(printed_us, kernels, body=None, rounds=1):
    handwritten = {"mine": {"source": f"def mine():\n    {body}"}} if body else {}
    facts = f"{printed_us}, {kernels}, {handwritten}, {rounds}"
    return {"lib/__init__.py": f"PRINTED_US, KERNELS, HANDWRITTEN, ROUNDS = {facts}\n"}


@pytest.fixture
def compare(history, settings):
    def run(before, after, bench=BENCH):
        return run_job(history.job(history.commit({"bench.py": bench, **before}), history.commit(after)), settings)

    return run


def test_no_change_in_a_benchmark_that_mostly_times_the_host_says_so(compare):
    same = side(60, {"cast": 18, "pad": 2})
    report = compare(same, same)
    assert (report.verdict, report.host_bound) == ("no_change", True)
    assert "no change, and this benchmark mostly times the host" in headline_of(report, Place())
    assert any("20 µs before and 20 µs after, longest in `cast`" in note for note in report.notes)


@pytest.mark.parametrize(
    "same",
    [
        side(60, {"cast": 55}),
        side(60, {"cast": 55}, rounds=20),
    ],
)
def test_a_busy_gpu_is_not_called_idle_however_many_rounds_are_timed(compare, same):
    report = compare(same, same)
    assert (report.verdict, report.host_bound) == ("no_change", False)


@pytest.mark.parametrize(("old_us", "new_us"), [(10, 13), (10, 35), (35, 45)])
def test_a_slower_kernel_that_the_host_hides_is_not_no_change(compare, old_us, new_us):
    report = compare(side(60, {"mine": old_us}, "a"), side(60, {"mine": new_us}, "b"))
    assert (report.verdict, report.host_bound) == ("inconclusive", False)
    assert f"{old_us} µs to {new_us} µs" in report.reason and "do_bench_cudagraph" in report.reason


@pytest.mark.parametrize(("printed_us", "host_bound"), [(58, True), (72, False)])
def test_a_noisy_time_is_not_reproduced_only_if_it_does_not_lean_slower(
    compare, tmp_path, monkeypatch, printed_us, host_bound
):
    monkeypatch.setattr(Machine, "read", lambda _: Conditions(loop_us=100))  # a repeat would unbalance the noise
    counter = f"runs = open({str(tmp_path)!r} + f'/{{lib.PRINTED_US}}', 'a'); runs.write('x')\n"
    noise = "1.5 ** ((-1) ** runs.tell() * (lib.PRINTED_US != 60))"
    bench = BENCH.replace("printed_us =", counter + "printed_us =").replace("random.gauss(1, 0.002)", noise)
    report = compare(side(60, {"cast": 10}), side(printed_us, {"cast": 10}), bench)
    assert (report.verdict, report.host_bound) == ("inconclusive", host_bound)


def test_an_edited_kernel_that_takes_longer_is_the_cause_and_has_its_diff(compare):
    report = compare(side(120, {"mine": 20, "other": 99}, "a"), side(400, {"mine": 300, "other": 99}, "b"))
    assert (report.verdict, report.cause.kind, report.account.lane) == ("slower", "kernels", "device")
    assert "`mine` at `bench.py:9` takes 300 µs an iteration, where it took 20" in report.cause.summary
    assert [(kernel.status, "+    b" in kernel.diff) for kernel in report.kernels] == [
        ("changed", True),
        ("same", False),
    ]


@pytest.mark.parametrize(
    ("kernel_us", "readings", "is_repeated"),
    [
        (58, [Conditions(loop_us=300), Conditions(loop_us=550)], False),
        (40, [Conditions(loop_us=300), Conditions(loop_us=550)], True),
        (58, [Conditions(loop_us=300), Conditions(loop_us=300, gpu_users=1)], True),
    ],
)
def test_the_cpus_speed_repeats_no_pair_whose_time_is_all_on_the_gpu(
    compare, monkeypatch, kernel_us, readings, is_repeated
):
    cycle = itertools.cycle(readings)
    monkeypatch.setattr(Machine, "read", lambda _: next(cycle))
    same = side(60, {"cast": kernel_us})
    assert bool(compare(same, same).method.repeated_pairs) == is_repeated


@pytest.mark.parametrize(("printed_us", "is_repeated"), [(68, False), (90, True)])
def test_the_gpu_still_sets_the_pace_if_one_side_lags_a_little_behind_it(compare, monkeypatch, printed_us, is_repeated):
    cycle = itertools.cycle([Conditions(loop_us=300), Conditions(loop_us=900)])
    monkeypatch.setattr(Machine, "read", lambda _: next(cycle))
    report = compare(side(60, {"cast": 58}), side(printed_us, {"cast": 58}))
    assert bool(report.method.repeated_pairs) == is_repeated
