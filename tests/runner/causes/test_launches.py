import pytest

from runner.causes.launches import relaunched
from runner.kernels.capture import KernelTime, Profile
from runner.run_job import run_job

US = {"matmul": 400, "relu": 10, "control": 100}


def profile(*loops):
    """Each loop is its rounds, the host's time in a round, and each kernel's launches in a round."""
    kernels, now_us = [], 0
    for rounds, host_us, launches in loops:
        during_us = now_us, now_us + rounds * (host_us + sum(US[name] * n for name, n in launches.items()))
        now_us = during_us[1]
        kernels += [KernelTime(name=k, us=US[k], launches=rounds * n, during_us=during_us) for k, n in launches.items()]
    return Profile(per_call=False, on_gpu=False, kernels=tuple(kernels))


@pytest.mark.parametrize("rounds", [300, 102], ids=["fixed rounds", "fixed time"])
def test_more_launches_of_a_kernel_account_for_the_slowdown(rounds):
    quick, slow = profile((300, 0, {"matmul": 1, "relu": 1})), profile((rounds, 0, {"matmul": 3, "relu": 1}))
    (found,) = relaunched(quick, slow, 1210 / 410)
    assert (found.name, found.factor, found.share) == ("matmul", pytest.approx(3), pytest.approx(1))


def test_cheap_extra_launches_do_not_account_for_time_lost_on_the_host():
    quick, slow = profile((300, 0, {"matmul": 1, "relu": 1})), profile((300, 400, {"matmul": 1, "relu": 2}))
    assert relaunched(quick, slow, 2) == []


def test_a_control_is_not_launched_more_often_because_another_loop_made_fewer_rounds():
    control = (1000, 0, {"control": 1})
    quick, slow = profile((300, 0, {"matmul": 1}), control), profile((100, 800, {"matmul": 1}), control)
    assert relaunched(quick, slow, 3) == []


def test_an_eager_operator_that_is_called_more_often_is_not_taken_for_host_overhead(history, settings):
    bench = """import os, lib
if os.environ["PB_MODE"] != "timed":  # the printed time is scripted
    import torch
    torch.set_num_threads(1)
    x = torch.eye(400)
    for _ in range(20 * lib.PRODUCTS):
        x @ x
print(f"latency: {lib.PRODUCTS * 1.25} ms")
"""
    before = history.commit({"bench.py": bench, "lib/__init__.py": "PRODUCTS = 1"})
    report = run_job(history.job(before, history.commit({"lib/__init__.py": "PRODUCTS = 3"})), settings)
    assert (
        report.cause.kind == "kernels"
        and "`aten::mm` at `bench.py:7` (20 → 60 calls on `float32[400, 400]" in report.cause.summary
    )
    assert (report.kernels[0].after, report.kernels[0].status) == (("aten::mm",), "changed")
