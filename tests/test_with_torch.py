"""The few tests that run torch.compile for real."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from runner.run_job import run_job

pytestmark = pytest.mark.slow

# Its printed time is scripted, so the timed runs can spare themselves torch.
COMPILED = """import os, lib
if os.environ["PB_MODE"] != "timed":
    import torch
    torch.set_num_threads(1)
    step, x = torch.compile(lib.step, backend="eager"), torch.ones(8)
    for _ in range(9):
        step(x)
print("latency:", lib.COST, "ms")
"""


@pytest.mark.timeout(1000)
def test_a_signed_webhook_ends_in_a_comment_with_the_culprit_and_a_kernel_diff(service, github, history, tmp_path):
    subprocess.run([sys.executable, Path(__file__).parents[1] / "demo/make_history.py", tmp_path], check=True)
    history.path = tmp_path / "history"
    issue = github.open_issue(json.loads((tmp_path / "issue.json").read_text())["body"])
    service.start()
    github.comment(issue, "@perfbot repro")
    reply = service.answer(issue, timeout_s=900)
    assert 'Probable culprit: #102** "Narrow what may be reinplaced"' in reply, reply
    assert (
        "torch/_inductor/fx_passes/reinplace.py:" in reply and "```diff\n--- " in reply and "overlay on torch" in reply
    )
    assert "copy" in reply.partition("**Why:**")[2].partition("\n")[0] and "Missing from this report" not in reply


def test_a_new_graph_break_is_placed_and_given_dynamos_reason(history, settings):
    step = "def step(x):\n    x = x @ x\n{}    return x[None] @ x[None]\nCOST = {}\n"
    before = history.commit({"bench.py": COMPILED, "lib/__init__.py": step.format("", 10)})
    after = history.commit({"lib/__init__.py": step.format("    print('here')\n", 20)})
    cause = run_job(history.job(before, after, timeout_s=300), settings).cause
    assert (
        cause.kind == "compile"
        and "now breaks the graph at `lib/__init__.py:3`" in cause.summary
        and "builtin" in cause.summary
    )


def test_a_torch_that_the_hooks_do_not_fit_still_gives_timings(history, settings):
    fake = {"torch/__init__.py": "", "torch/_inductor/__init__.py": "", "torch/_inductor/codecache.py": ""}
    before = history.commit(
        {**fake, "bench.py": "import lib, torch._inductor.codecache\nprint('t:', lib.cost(), 'ms')\n"}
    )
    report = run_job(history.job(before, history.commit({"lib/__init__.py": "cost = lambda: 20"})), settings)
    assert report.verdict == "slower" and any(
        "Missing from this report: `generated code`" in note for note in report.notes
    )
