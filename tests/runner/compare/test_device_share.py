"""A tiny project stands for a GPU benchmark: it prints scripted times, and hands the probe the trace of its loops."""

import itertools

import pytest

from bot.replies.view import Place, headline_of
from runner.run_job import run_job
from runner.sandboxes.machine import Conditions, Machine

BENCH = """import os, random, lib
from perfbot_probe import hooks, trace
hooks.facts |= {"peak_device_bytes": 2**20, "handwritten": lib.HANDWRITTEN}
if lib.HAS_GRAPH:
    hooks.save("module-1", {"key": "graph", "text": "buf0 = empty_strided_cuda((8,))"})
events, now = [], 0
for label, (printed_us, kernels) in lib.LOOPS.items():
    if label != "silent":
        print(f"{label}: {lib.ROUNDS * printed_us * random.gauss(1, 0.002):.2f} us")
    for _ in range(5 if label.startswith("rare") else 20):
        for place, (name, us) in enumerate(kernels.items()):
            events.append({"ph": "X", "cat": "kernel", "name": name, "ts": now + place, "dur": us})
        now += printed_us
if os.environ.get("PB_KERNELS") == "gpu":
    hooks.facts["profile"] = trace.per_launch([events], lib.HANDWRITTEN)
"""
FLUSH = "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<int>>"


def side(loops, body=None, rounds=1, has_graph=False):
    handwritten = {"mine": {"source": f"def mine():\n    {body}"}} if body else {}
    facts = f"{loops}, {handwritten}, {rounds}, {has_graph}"
    return {"lib/__init__.py": f"LOOPS, HANDWRITTEN, ROUNDS, HAS_GRAPH = {facts}\n"}


@pytest.fixture
def compare(history, settings):
    def run(before, after, bench=BENCH):
        return run_job(history.job(history.commit({"bench.py": bench, **before}), history.commit(after)), settings)

    return run


def test_no_change_in_a_benchmark_that_mostly_times_the_host_says_so(compare):
    same = side({"latency": (60, {FLUSH: 35, "cast": 18, "pad": 2})})
    report = compare(same, same)
    assert (report.verdict, report.host_bound) == ("no_change", True)
    assert "no change, and this benchmark mostly times the host" in headline_of(report, Place())
    assert any("20 µs before and 20 µs after, longest in `cast`" in note for note in report.notes)


@pytest.mark.parametrize(
    "same",
    [
        side({"latency": (60, {"cast": 55})}),
        side({"total": (60, {"cast": 55})}, rounds=20),
        side({"silent": (900, {"Memcpy": 30}), "rare latency": (1000, {"matmul": 990})}),
    ],
)
def test_a_busy_gpu_is_not_called_idle_however_many_rounds_are_timed(compare, same):
    report = compare(same, same)
    assert (report.verdict, report.host_bound) == ("no_change", False)


@pytest.mark.parametrize(("old_us", "new_us"), [(10, 13), (10, 35), (35, 45)])
def test_a_slower_kernel_that_the_host_hides_is_not_no_change(compare, old_us, new_us):
    report = compare(side({"latency": (60, {"mine": old_us})}, "a"), side({"latency": (60, {"mine": new_us})}, "b"))
    assert (report.verdict, report.host_bound) == ("inconclusive", False)
    assert f"{old_us} µs to {new_us} µs" in report.reason and "do_bench_cudagraph" in report.reason


@pytest.mark.parametrize(("printed_us", "host_bound"), [(58, True), (72, False)])
def test_a_noisy_time_is_not_reproduced_only_if_it_does_not_lean_slower(
    compare, tmp_path, monkeypatch, printed_us, host_bound
):
    monkeypatch.setattr(Machine, "read", lambda _: Conditions(loop_us=100))  # a repeat would unbalance the noise
    counter = f"runs = open({str(tmp_path)!r} + f'/{{lib.LOOPS}}', 'a'); runs.write('x')\n"
    noise = "1.5 ** ((-1) ** runs.tell() * (printed_us != 60))"
    bench = BENCH.replace("events, now =", counter + "events, now =").replace("random.gauss(1, 0.002)", noise)
    report = compare(side({"latency": (60, {"cast": 10})}), side({"latency": (printed_us, {"cast": 10})}), bench)
    assert (report.verdict, report.host_bound) == ("inconclusive", host_bound)


@pytest.mark.parametrize(("mine_us", "kind"), [((20, 24), "unknown"), ((20, 300), "kernels")])
def test_a_kernel_in_a_loop_of_its_own_is_the_cause_only_if_it_lost_enough(compare, mine_us, kind):
    sides = (
        side(
            {"latency": (printed_us, {"matmul": 900}), "silent": (400, {"mine": us}), "eager": (9000, {"copy": 8000})},
            body,
        )
        for printed_us, us, body in zip((1000, 1500), mine_us, "ab", strict=True)
    )
    report = compare(*sides)
    assert (report.verdict, report.cause.kind) == ("slower", kind)


def test_a_control_is_not_called_removed_when_only_one_side_has_a_hand_written_kernel(compare):
    control = {"eager": (500, {"control": 500})}
    report = compare(
        side({**control, "triton": (20, {"add": 20})}), side({**control, "triton": (30, {"mine": 30})}, "a")
    )
    assert [kernel.status for kernel in report.kernels if kernel.before == ("control",)] == ["same"]


def test_a_compiled_control_has_no_part_in_the_cause_of_a_hand_written_kernel(compare):
    def loops(mine_us, control_us):
        return {"eager": (control_us, {"control": control_us}), "triton": (mine_us, {"mine": mine_us})}

    report = compare(side(loops(20, 500), "a", has_graph=True), side(loops(30, 900), "b", has_graph=True))
    assert (report.verdict, report.cause.kind) == ("slower", "kernels")
    assert [kernel.after for kernel in report.kernels] == [
        ("mine",)
    ] and "`mine` changed (20 µs → 30 µs)" in report.cause.summary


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
    same = side({"latency": (60, {FLUSH: 35, "cast": kernel_us})})
    assert bool(compare(same, same).method.repeated_pairs) == is_repeated
