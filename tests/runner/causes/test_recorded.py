"""Accounts of what the probe recorded on a GPU. Each case's true reason was found with torch's profiler alone."""

import pytest

from benchmarks.record_account import Saved
from runner.causes.explain import from_records, has_moved_by
from runner.formats.report import Metric
from tests.support.projects import SAMPLES

# The lane, the kind of cause, and what the reason has to say.
CASES = {
    "sdpa_mask": ("device", "kernels", ["cudnn", "1,022 µs", "bool[4096, 4096]"]),
    "odd_vocabulary": ("device", "kernels", ["align1", "in place of `nvjet_sm90", "`50257` is no multiple of 8"]),
    "strided_loads": ("device", "kernels", ["loads went from `1 × 128 bits` to `16 × 8 bits`"]),
    "cpu_constant": ("host", "kernels", ["copies 16 MiB from pageable host memory", "waits for the GPU"]),
    "compiled_model": ("host", "compile", ["guard fails", "expected 16, actual 24"]),
    "liger_cross_entropy": ("host", "host", ["three times an iteration, not once", "entropy.py:288", "entropy.py:291"]),
    "register_spills": ("device", "kernels", ["warps went from 16 to 1", "spills went from 0 to 762"]),
    "split_cat": ("device", "kernels", ["Six kernels", "were each split in two parts, with 416 MiB more written"]),
    "no_tf32": ("device", "kernels", ["tensor cores went from `used, with TF32` to `unused`"]),
    "contended_atomics": ("device", "kernels", ["atomics went from 0 to 1"]),
    "many_launches": ("host", "kernels", ["`optimizer.step()`", "launches went from 4 to 700"]),
    "layout_conversions": ("device", "kernels", ["nhwcToNchwKernel", "nchwToNhwcKernel"]),
    "backward_of_indexing": ("device", "kernels", ["`indexing_backward_kernel` of `IndexBackward0`"]),
}


def saved(name):
    return Saved.load(SAMPLES / "gpu" / f"{name}.json.xz")


@pytest.mark.parametrize("name", CASES)
def test_the_reason_is_the_true_one_and_the_account_adds_up(name):
    found, (lane, kind, words) = saved(name).explained(), CASES[name]
    account, summary = found.account, str(found.finding.message)
    assert (account.lane, found.finding.kind) == (lane, kind)
    assert [part for part in words if part not in summary] == [], summary
    lost = [(entry.after_us or 0) - (entry.before_us or 0) for entry in account.entries]
    assert sum(lost) + account.unexplained_us == pytest.approx(account.measured_us)
    assert abs(account.unexplained_us) <= account.measured_us / 4 and lost == sorted(lost, reverse=True)
    assert not any("FillFunctor<int>" in entry.name or "zero_" in entry.name for entry in account.entries)
    assert all(kernel.diff.count("\n") > 1 for kernel in found.kernels if kernel.diff)


def test_a_difference_that_the_recording_does_not_show_stays_unexplained():
    case = saved("register_spills")
    truthful = case.explained().account
    account = from_records(case.records, case.captures, [case.levels_us[0], case.levels_us[1] + 1000], None).account
    assert account.unexplained_us == pytest.approx(truthful.unexplained_us + 1000, abs=20)


def test_a_gain_is_told_as_a_loss_is():
    case = saved("register_spills")
    found = from_records(case.records[::-1], case.captures[::-1], case.levels_us[::-1], None)
    assert found.account.measured_us < 0 and "warps went from 1 to 16" in str(found.finding.message)


def test_one_side_alone_is_accounted_for_as_a_whole():
    case = saved("layout_conversions")
    account = from_records(case.records[1:], case.captures[1:], case.levels_us[1:], None).account
    assert account.measured_us == case.levels_us[1] and abs(account.unexplained_us) < account.measured_us / 10
    assert "fprop" in account.entries[0].name and all(entry.before_us is None for entry in account.entries)


def test_a_hand_written_kernels_diff_has_its_launch_and_its_instruction_counts():
    (kernel,) = saved("register_spills").explained().kernels
    assert {"-# warps: 16", "+# warps: 1", "+# loads: 128 × 128 bits"} <= set(kernel.diff.split("\n"))


@pytest.mark.parametrize(
    ("after_s", "interval", "is_the_process"),
    [(1.001, (0.97, 1.03), False), (1.001, None, False), (1.05, (1.03, 1.07), True), (2, None, True)],
)
def test_a_number_is_the_time_of_its_process_only_if_that_moved_beyond_its_noise(after_s, interval, is_the_process):
    names = {"name": "process time", "unit": "s", "better": "lower", "verdict": "inconclusive"}
    whole = Metric(before=1, after=after_s, ratio=after_s, interval=interval, **names)
    assert has_moved_by(whole, after_s - 1) == is_the_process
