"""The check of the results and the search for a workaround, on real processes."""

import pytest

from runner.formats.job import Measure, Revision
from runner.kernels.capture import Switch
from runner.remedies.candidates import Clues, candidates_of
from runner.results.computed import result_lines
from runner.run_job import run_job
from tests.support.projects import perfbot, perfbot_json, run_until
from tests.support.traps import changed, project

BENCH = """import time, toy
start = time.perf_counter()
for _ in range(5):
    found = toy.step()
print(f"step: {(time.perf_counter() - start) * 200:.4f} ms")
"""
SWITCH = """import os
ROUNDS = 1 if os.environ.get("TOY_SKIP_CHECKS", "0") == "1" else 12
def step():
    for _ in range(ROUNDS):
        total = sum(range(50_000))
    return total @
"""
MODEL = """import time, torch
torch.set_num_threads(1)
x, w = torch.randn(256, 256), torch.randn(256, 256)
def step():
    @"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("after", "outcome"),
    [
        ("return {'y': [x[:, :128] @ w[:128] + x[:, 128:] @ w[128:]]}", "same"),
        ("y = x @ w; y[200] = 0; return {'y': [y]}", "differ"),
    ],
)
def test_a_sum_in_another_order_is_the_same_and_one_wrong_row_differs(after, outcome):
    report = changed({"bench.py": BENCH}, MODEL, "return {'y': [x @ w]}", f"time.sleep(0.02); {after}")
    assert report["results"]["outcome"] == outcome


@pytest.mark.slow
def test_the_results_are_not_taken_from_the_empty_loop_that_torchs_timer_starts_with():
    timer = "Timer('toy.step()', globals=globals()).blocked_autorange(min_run_time=0.05)"
    bench = f'import toy\nfrom torch.utils.benchmark import Timer\nprint(f"step: {{{timer}.median * 1e3:.4f}} ms")\n'
    report = changed({"bench.py": bench}, MODEL, "return x + w", "time.sleep(0.005); return x - w")
    assert report["results"]["outcome"] == "differ"


@pytest.mark.parametrize("line", [2, 3])
def test_a_loop_that_runs_for_a_time_has_the_results_of_its_first_turn(history, settings, monkeypatch, line):
    monkeypatch.setattr("runner.remedies.same_results._starts_of", lambda *_: ((("bench.py", line),),))  # both may fit
    bench = """import time, toy
start, steps = time.perf_counter(), 0
while time.perf_counter() - start < 0.1:
    toy.step()
    steps += 1
print(f"{steps / (time.perf_counter() - start):.1f} it/s")
"""
    toys = ({"toy.py": f"import time\ndef step():\n    time.sleep({s})\n    return {s}\n"} for s in (0.002, 0.06))
    before, after = (history.commit({"bench.py": bench, **toy}) for toy in toys)
    assert run_job(history.job(before, after), settings).results.outcome == "differ"


def test_a_steady_line_that_changed_leads_the_reply_and_can_fail_the_command():
    toy = "import random\nprint('checksum', {})\nprint(f'step: {{{} * random.gauss(1, 0.003):.4f}} ms')\n"
    history = project({"bench.py": "import toy\n", "toy.py": toy.format(1234, 20)})
    ends = history.first, history.commit({"toy.py": toy.format(617, 10)})
    done = perfbot("compare", *ends, "--fail-on", "differ", "--", "python bench.py", cwd=history.path)
    assert done.returncode == 3 and done.stdout.startswith("**The results differ.") and "617" in done.stdout


@pytest.mark.parametrize(("returned", "offered"), [("", ["TOY_SKIP_CHECKS=1"]), ("* ROUNDS", [])])
def test_a_switch_is_offered_only_if_it_keeps_the_results(returned, offered):
    history = project({"bench.py": BENCH, "toy.py": SWITCH.replace("@", returned)})
    report = perfbot_json("tune", "--", "python bench.py", cwd=history.path)
    assert report["verdict"] == "measured" and [found["setting"] for found in report["workarounds"]] == offered
    assert report["settings"]["refused"] == ([] if offered else ["TOY_SKIP_CHECKS=1"])


@pytest.mark.parametrize(
    ("toy", "before", "after"),
    [
        (
            "def step():\n    sum(range(@))\n    return [np.full(3, n if n < 250 else @) for n in range(300)]",
            10**3,
            10**6,
        ),
        ("x = np.ones(9)\ndef step():\n    sum(range(@))\n    x[4] *= @\n    return len(x)", 10**3, 10**6),
        ("def step():\n    return np.float32(sum(range(@)))", 10**3, 10**6),
        ("def step():\n    return f'{sum(range(@))} items'", 10**3, 10**6),
    ],
    ids=["late among many", "written in place", "a scalar", "a text"],
)
@pytest.mark.slow
def test_a_wrong_value_is_seen_wherever_it_is(toy, before, after):
    assert changed({"bench.py": BENCH}, f"import numpy as np\n{toy}", before, after)["results"]["outcome"] == "differ"


@pytest.mark.parametrize(
    "line", ["layer_norm (ms): 1.23", "fused loss: 1.23 TFLOPS", "rms_norm 4096 1.23", "loss step: 1.5"]
)
def test_a_printed_timing_is_no_result(line):
    assert list(result_lines(f"{line}\nloss 0.25\ngrad_norm 3.5", {1.5})) == ["loss #", "grad_norm #"]


def test_a_variable_that_may_act_or_cut_the_work_is_never_tried():
    names = ("PUSH_TO_HUB", "OVERWRITE_CHECKPOINTS", "TOY_ITERS", "QUICK", "TOY_FUSE")
    found = candidates_of([Switch(kind="variable", name=name, value=None) for name in names], Clues())
    assert {candidate.setting.name for candidate in found} == {"TOY_FUSE"}


def test_what_the_account_points_at_is_tried_first():
    names = ("split_reductions", "use_fp64_scalars", *(f"use_more_loads_{n}" for n in range(4)))
    switches = [Switch(kind="config", name=f"torch._inductor.config.{name}", value=True) for name in names]
    switches += [
        Switch(kind="variable", name="TOY_FUSE", value="1"),
        Switch(kind="launch", name="k.num_warps", value=1),
    ]
    clues = Clues(entries="k [('fp64 instructions', 833), ('loads', 9)]", earlier={"k.num_warps": 16}, on_gpu=True)
    assert [one.setting.line for one in candidates_of(switches, clues)][:3] == [
        "k[grid](..., num_warps=16)",
        "torch._inductor.config.use_fp64_scalars = False",
        "TOY_FUSE=0",
    ]


@pytest.mark.slow
def test_a_setting_of_the_compiler_that_the_code_changed_is_the_first_to_be_undone(history, settings):
    script = (
        "import torch._inductor.config as c\nc.cpp.simdlen = 0\nc.cpp.simdlen, c.split_reductions\nprint('t: 1 ms')\n"
    )
    head = history.commit({"bench.py": script})
    job = history.job(head, head, question=Measure(revision=Revision(commit=head)), tunes="full")

    def tried(events):
        return [text for event in events if (text := str(getattr(event, "message", ""))).startswith("Trying")]

    assert "torch._inductor.config.cpp.simdlen = None" in tried(run_until(job, settings, tried)[1])[0]
