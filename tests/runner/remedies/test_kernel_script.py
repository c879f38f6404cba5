"""The script for a kernel's author. Without a GPU, Triton's interpreter runs the kernels."""

import sys
import threading
from pathlib import Path

import pytest

from benchmarks.record_account import Saved
from runner.compare.recorded import Subject
from runner.formats.job import Terminal, Variant
from runner.kernels.capture import KernelLaunch
from runner.kernels.script import SlowKernel, script_of
from runner.remedies.kernel_script import script_for
from runner.run_job import open_job
from runner.runs.budget import Budget
from runner.runs.request import Side
from runner.sandboxes.machine import Machine
from tests.support.projects import SAMPLES
from tests.support.traps import project

KERNELS = """import torch, triton, triton.language as tl
from triton.language import sigmoid
STEPS = tl.constexpr(@)

@triton.jit
def _rounds(x):
    for _ in range(STEPS):
        x = x * sigmoid(x)
    return x

_gate = _rounds

@triton.jit
def _gather(table, places, out, limit, KIND: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(table + tl.load(places + at)).to(KIND)
    tl.store(out + at, tl.minimum(_gate(x), limit))

def step(size):
    both, places = torch.randn(2, size), torch.randint(3, 40, (size,))
    _gather[lambda meta: (size // meta["BLOCK"],)](both[0], places, both[1], float("inf"), tl.float32, BLOCK=64)
"""
BENCH = "import toy\ntoy.step(512)\ntoy.step(64)\n"


@pytest.mark.slow
def test_the_script_stands_alone_and_is_offered_only_if_it_shows_the_slowdown(settings, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setenv("HOME", str(home := Path("home").resolve()))
    home.mkdir()
    history = project({"bench.py": BENCH, "toy.py": KERNELS.replace("@)", "1)")})
    slow = history.commit({"toy.py": KERNELS.replace("@)", "60)")})
    job = history.job(history.first, slow, terminal=Terminal(python_path=(f"{sys.prefix}/triton",)))
    with open_job(job, settings, Machine(None), Budget(300, threading.Event()), lambda _: None) as bench:
        recipe = bench.nearest_wheel().for_both(job.ends.before, job.ends.after)
        sides = [Side(recipe.make(end), Variant()) for end in (job.ends.before, job.ends.after)]
        subjects = [Subject(side, None, "", None) for side in sides]
        kernel = SlowKernel(("_gather", "_gather"), ((8, 1, 1), (8, 1, 1)), (4, 4), ratio=20)
        found = script_for(bench.runs, subjects, kernel)
        assert found.after_us > 4 * found.before_us and "toy" not in found.text
        assert "_gather_before[(8,)]" in found.text and "STEPS_after = triton.language.constexpr(60)" in found.text
        assert "out=table.as_strided((512,), (1,), 512)" in found.text and "torch.randint(3, 40," in found.text
        assert script_for(bench.runs, subjects[::-1], kernel) is None
    assert not (home / "kernel.py").exists()


def test_a_kernel_whose_source_is_the_same_stands_once():
    def launch(warps):
        definitions = {"tl": "import triton.language as tl", "k": "@triton.jit\ndef k(x):\n    tl.store(x, 0)"}
        pieces = {"inputs": {"x": "torch.randn(1)"}, "arguments": {"x": "x", "num_warps": warps}}
        return KernelLaunch(kernel="k", definitions=definitions, grid=(1,), is_on_a_gpu=True, **pieces)

    text = script_of([launch("16"), launch("1")])
    compile(text, "kernel.py", "exec")
    assert text.count("def k(") == 1 and text.index("num_warps=16,") < text.index("def after") < text.index("warps=1,")


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("register_spills", "_rms_norm"), ("no_tf32", None), ("liger_cross_entropy", None), ("sdpa_mask", None)],
)
def test_only_a_triton_kernel_that_holds_most_of_the_loss_gets_a_script(name, kernel):
    found = Saved.load(SAMPLES / "gpu" / f"{name}.json.xz").explained().slow_kernel
    assert (found and (found.names, found.grids)) == (kernel and ((kernel,) * 2, ((8192, 1, 1),) * 2))
