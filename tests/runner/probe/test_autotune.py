"""Inductor's tuner needs a GPU, so a tiny project has one of the same shape, on a clock that it moves itself."""

import itertools

import pytest

from runner.run_job import run_job
from runner.sandboxes.machine import Machine

TORCH = """from types import SimpleNamespace as Space
clock = [0]
def spend(ms):
    clock[0] += ms
class Event:
    def __init__(self, enable_timing): pass
    def synchronize(self): pass
    def record(self): self.at = clock[0]
    def elapsed_time(self, end): return end.at - self.at
cuda = Space(Event=Event, _sleep=spend, is_initialized=lambda: False)
autograd = Space(profiler=Space(_is_profiler_enabled=False))
"""
TUNER = """from torch import Space, clock, spend
class Launcher:
    def __init__(self, ms, trial_ms, copying_ms=0, n_spills=0):
        self.config = Space(kwargs={"XBLOCK": ms}, num_warps=4, num_stages=1)
        self.ms, self.trial_ms, self.copying_ms, self.n_spills = ms, trial_ms, copying_ms, n_spills
    def __call__(self, is_cached=False):
        spend(100 / self.ms ** 2 if is_cached else self.trial_ms)
class CachingAutotuner:
    size_hints, triton_meta, coordinate_descent_tuning, device_props = {}, {}, None, Space(type="cuda")
    def __init__(self, source, launchers):
        self.fn, self.launchers = Space(src=source, __name__="name"), launchers
    def bench(self, launcher):
        if launcher.n_spills:
            return float("inf")
        launcher(is_cached=True)  # a warm-up, in which the slower candidate looks the quicker
        started = clock[0]
        launcher()
        spend(launcher.copying_ms)
        return clock[0] - started
    def benchmark_all_configs(self):
        return {launcher: self.bench(launcher) for launcher in self.launchers}
"""
BENCH = """import random, lib
from torch._inductor.runtime.triton_heuristics import CachingAutotuner, Launcher
timings = CachingAutotuner(lib.SOURCE, [Launcher(10, *lib.TRIAL), Launcher(20, 20)]).benchmark_all_configs()
print(f"latency: {min(timings, key=timings.get).ms * random.gauss(1, 0.002):.3f} ms")
"""
FILES = {
    "torch/__init__.py": TORCH,
    "torch/_inductor/__init__.py": "",
    "torch/_inductor/runtime/__init__.py": "",
    "torch/_inductor/runtime/triton_heuristics.py": TUNER,
    "bench.py": BENCH,
    "lib/__init__.py": "SOURCE, TRIAL = 'old', [10]",
}


def verdict(history, settings, source, trial_ms, copying_ms=0, spills=0):
    """Of a commit after which the quicker candidate's trial goes like this."""
    change = {"lib/__init__.py": f"SOURCE, TRIAL = {source!r}, {[trial_ms, copying_ms, spills]}"}
    return run_job(history.job(history.commit(FILES), history.commit(change)), settings).verdict


def test_an_identical_kernel_gets_the_earlier_choice_whatever_its_own_trials_say(history, settings):
    assert verdict(history, settings, "old", trial_ms=30) == "no_change"
    assert verdict(history, settings, "new", trial_ms=30) == "slower"


def test_the_copying_of_arguments_in_a_trial_has_no_part_in_the_choice(history, settings):
    assert verdict(history, settings, "new", trial_ms=10, copying_ms=50) == "no_change"


def test_a_candidate_that_the_tuner_refuses_stays_refused(history, settings):
    assert verdict(history, settings, "new", trial_ms=10, spills=99) == "slower"


STARTS_CUDA = """import sys, time, torch
def note(word):
    print(word, file=open({log!r}, "a"))
note("compiles")
time.sleep(0.3)
sys.modules["torch.cuda"] = torch.Space(
    _initialized=True, synchronize=int, is_current_stream_capturing=bool, max_memory_allocated=lambda: 2**20
)
"""
TIMES = "note('times')\ntime.sleep(0.2)\nnote('ends')\n"


@pytest.mark.slow
def test_on_a_gpu_runs_compile_side_by_side_and_then_tune_one_by_one(history, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(Machine, "__init__", lambda self, _: vars(self).update(gpus=("0",), _handles=[]))
    monkeypatch.setattr(Machine, "width", 2)
    good = history.commit(FILES | {"bench.py": STARTS_CUDA.format(log=str(tmp_path / "log")) + BENCH + TIMES})
    history.commit({"notes.txt": "nothing"})
    bad = history.commit({"lib/__init__.py": "SOURCE, TRIAL = 'old', [30]"})
    launcher = """python -c 'import subprocess; subprocess.run(["python", "bench.py"])'"""
    report = run_job(history.job(good, bad, launcher, search=True), settings)
    assert report.verdict == "no_change"  # the second side got the first one's choice
    words = (tmp_path / "log").read_text().split()
    assert words[:6] == ["compiles", "compiles", "times", "ends", "times", "ends"]
    assert ("times", "times") not in itertools.pairwise(words)
