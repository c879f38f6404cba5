"""Inductor's tuner needs a GPU, so a tiny project has one of the same shape, whose trials take scripted times."""

from runner.run_job import run_job

TUNER = """from types import SimpleNamespace
class Launcher:
    def __init__(self, block, ms, trials):
        self.config = SimpleNamespace(kwargs={"XBLOCK": block}, num_warps=4, num_stages=1)
        self.ms, self.trials = ms, iter(trials)
class CachingAutotuner:
    size_hints, triton_meta, coordinate_descent_tuning = {}, {}, None
    def __init__(self, source, launchers):
        self.fn, self.launchers = SimpleNamespace(src=source, __name__="name"), launchers
    def bench(self, launcher):
        return next(launcher.trials)
    def benchmark_all_configs(self):
        timings = {launcher: self.bench(launcher) for launcher in self.launchers}
        for launcher in sorted(timings, key=timings.get)[1:]:
            launcher.ms = None  # unloaded
        return timings
"""
BENCH = """import random, lib
from torch._inductor.runtime.triton_heuristics import CachingAutotuner, Launcher
tuner = CachingAutotuner(lib.SOURCE, [Launcher(1024, 10, lib.TRIALS), Launcher(512, 20, [20] * 3)])
timings = tuner.benchmark_all_configs()
print(f"latency: {min(timings, key=timings.get).ms * random.gauss(1, 0.002):.3f} ms")
"""


def compare(history, settings, source, trials):
    """After the change, the quicker candidate's trials take these times."""
    packages = {f"torch/{folder}__init__.py": "" for folder in ("", "_inductor/", "_inductor/runtime/")}
    files = {**packages, "torch/_inductor/runtime/triton_heuristics.py": TUNER, "bench.py": BENCH}
    before = history.commit({**files, "lib/__init__.py": "SOURCE, TRIALS = 'a', [10] * 3"})
    after = history.commit({"lib/__init__.py": f"SOURCE, TRIALS = {source!r}, {trials}  # changed"})
    return run_job(history.job(before, after), settings)


def test_an_identical_kernel_gets_the_earlier_choice_whatever_its_own_trials_say(history, settings):
    assert compare(history, settings, "a", [30, 30, 30]).verdict == "no_change"
    assert compare(history, settings, "b", [30, 30, 30]).verdict == "slower"


def test_one_good_trial_of_three_keeps_a_changed_kernel_from_the_slow_choice(history, settings):
    for trials in ([10, 30, 30], [30, 10, 30], [30, 30, 10]):
        assert compare(history, settings, "b", trials).verdict == "no_change"
