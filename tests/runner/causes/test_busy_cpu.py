"""A CPU can be held up during one side's profile. A tiny project prints scripted times and hands over its profiles."""

import pytest

from runner.run_job import run_job

BENCH = """import os, pathlib, random, lib
from perfbot_probe import hooks
hooks.facts["used_torch"] = True
hooks.save("module-1", {"key": "graph", "text": "buf0 = empty_strided_cpu((8,))"})
print(f"latency: {lib.PRINTED_US * random.gauss(1, 0.002):.2f} us")
if os.environ.get("PB_KERNELS"):
    with open(lib.COUNT, "a") as count:
        count.write("x")
    pace = lib.PACES[min(os.path.getsize(lib.COUNT), len(lib.PACES)) - 1]
    kernels = [{"name": name, "us": us * pace, "launches": 1} for name, us in lib.KERNELS.items()]
    hooks.facts["profile"] = {"per_call": True, "on_gpu": False, "period_us": lib.PRINTED_US * pace, "kernels": kernels}
"""
PRODUCT, WITH_COPY = {"aten::addmm": 520}, {"aten::addmm": 520, "aten::copy_": 150}


@pytest.fixture
def compare(history, settings, tmp_path):
    def side(name, printed_us, kernels, paces):
        facts = f"{str(tmp_path / name)!r}, {printed_us}, {kernels}, {paces}"
        return {"bench.py": BENCH, "lib/__init__.py": f"COUNT, PRINTED_US, KERNELS, PACES = {facts}\n"}

    def run(kernels, paces):
        before = history.commit(side("before", 570, PRODUCT, paces[0]))
        report = run_job(history.job(before, history.commit(side("after", 720, kernels, paces[1]))), settings)
        return report.cause, [len((tmp_path / name).read_text()) for name in ("before", "after")]

    return run


@pytest.mark.parametrize(
    ("paces", "profiles"),
    [(([1], [1]), [1, 1]), (([1], [2.2, 1]), [1, 2]), (([2.2, 2.4, 1], [1]), [3, 1])],
    ids=["neither", "after", "before"],
)
def test_a_profile_that_was_held_up_is_made_again(compare, paces, profiles):
    cause, made = compare(WITH_COPY, paces)
    assert (cause.kind, made) == ("kernels", profiles)
    assert "aten::copy_" in cause.summary and "150 µs" in cause.summary and "addmm" not in cause.summary


def test_an_added_kernel_is_named_though_its_side_is_held_up_every_time(compare):
    cause, _ = compare({**PRODUCT, "aten::copy_": 100}, ([1], [2.2]))
    assert cause.kind == "kernels" and "aten::copy_" in cause.summary and "addmm" not in cause.summary


@pytest.mark.parametrize("paces", [[1.3, 1], [2.2]], ids=["once", "beyond what the timed runs lost"])
def test_an_unchanged_kernel_is_not_blamed_for_a_slow_profile(compare, paces):
    assert compare(PRODUCT, ([1], paces))[0].kind == "unknown"


def test_an_unchanged_kernel_that_is_slower_in_every_profile_is_the_cause(compare):
    cause, _ = compare({"aten::addmm": 670}, ([1], [1]))
    assert cause.kind == "kernels" and "`aten::addmm` went from 520 µs to 670 µs" in cause.summary
