"""A tiny project stands for a GPU benchmark: it prints scripted times, and hands the probe the trace of its loops."""

import pytest

from bot.replies.comment import Place, headline
from runner.run_job import run_job

BENCH = """import os, random, lib
from perfbot_probe import hooks, trace
hooks.facts |= {"peak_device_bytes": 2**20, "handwritten": lib.HANDWRITTEN}
if lib.HAS_GRAPH:
    hooks.save("module-1", {"key": "graph", "text": "buf0 = empty_strided_cuda((8,))"})
events, now = [], 0
for label, (printed_us, kernels) in lib.LOOPS.items():
    print(f"{label}: {lib.ROUNDS * printed_us * random.gauss(1, 0.002):.2f} us")
    for _ in range(20):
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
    def run(before, after):
        return run_job(history.job(history.commit({"bench.py": BENCH, **before}), history.commit(after)), settings)

    return run


def test_no_change_in_a_benchmark_that_mostly_times_the_host_says_so(compare):
    same = side({"latency": (60, {FLUSH: 35, "cast": 18, "pad": 2})})
    report = compare(same, same)
    assert (report.verdict, report.host_bound) == ("no_change", True)
    assert "no change, and this benchmark mostly times the host" in headline(report, Place())
    assert any("20 µs before and 20 µs after, longest in `cast`" in note for note in report.notes)


@pytest.mark.parametrize(
    "same", [side({"latency": (60, {"cast": 55})}), side({"total": (60, {"cast": 55})}, rounds=20)]
)
def test_a_busy_gpu_is_not_called_idle_even_when_many_rounds_are_timed_together(compare, same):
    report = compare(same, same)
    assert (report.verdict, report.host_bound) == ("no_change", False)


def test_a_slower_kernel_that_the_host_hides_is_not_no_change(compare):
    report = compare(side({"latency": (60, {"mine": 10})}, "a"), side({"latency": (60, {"mine": 13})}, "b"))
    assert (report.verdict, report.host_bound) == ("inconclusive", False)
    assert "10 µs to 13 µs" in report.reason and "do_bench_cudagraph" in report.reason


def test_a_compiled_control_has_no_part_in_the_cause_of_a_hand_written_kernel(compare):
    def loops(mine_us, control_us):
        return {"eager": (control_us, {"control": control_us}), "triton": (mine_us, {"mine": mine_us})}

    report = compare(side(loops(20, 500), "a", has_graph=True), side(loops(30, 900), "b", has_graph=True))
    assert (report.verdict, report.cause.kind) == ("slower", "kernels")
    assert [kernel.after for kernel in report.kernels] == [
        ("mine",)
    ] and "`mine` changed (20 µs → 30 µs)" in report.cause.summary
