"""The whole reply for each verdict and each cause. After a change of wording, run this with UPDATE_SNAPSHOTS=1."""

import html
import os
import re
from pathlib import Path
from typing import get_args

import pytest

from benchmarks.record_account import Saved
from bot.replies.comment import reply
from bot.replies.page import report_page
from bot.replies.place import Place
from bot.replies.view import view_of
from runner.causes import saved
from runner.compare import objections
from runner.formats.message import Message
from runner.formats.report import (
    BuildUsed,
    Cause,
    CauseKind,
    Culprit,
    Failure,
    Measurement,
    Method,
    Metric,
    Range,
    Report,
    Verdict,
)
from tests.support.projects import SAMPLES

PLACE = Place("example/project#5", "example/project", page="https://perfbot.example.com/jobs/1")
GOOD, PARENT, GUILTY, BAD = (digit * 40 for digit in "abcd")
PATCH = "--- a/lib/ops.py\n+++ b/lib/ops.py\n@@ -12 +12 @@\n-    check(x)\n+    pass\n"
CULPRIT = Culprit(
    commit=GUILTY, parent=PARENT, pr=7, title="Be careful", ratio=1.5, metric="latency", narrowed=True, hunk_share=1,
    hunks=({"file": "lib/ops.py", "line": 12},), patch=PATCH,
)  # fmt: skip


def latency(ratio, verdict, margin=1.01):
    facts = {"ratio": ratio, "interval": (ratio / margin, ratio * margin), "pairs": ((10, 10 * ratio),) * 4}
    return Metric(name="latency", unit="us", better="lower", before=10, after=10 * ratio, verdict=verdict, **facts)


def report(verdict, ratio=1.5, margin=1.01, **more):
    return Report(
        verdict=verdict,
        metrics=(latency(ratio, verdict, margin),),
        builds=[{"side": side, "kind": "checkout", "commit": sha} for side, sha in (("before", GOOD), ("after", BAD))],
        method=Method(machine="NVIDIA H200", sandbox="docker", pairs=4),
        repo="example/project",
        repro={"command": "python bench.py"},
        runs=24,
    ).model_copy(update=more)


def recorded(name):
    found = Saved.load(SAMPLES / "gpu" / f"{name}.json.xz").explained()
    parts = {"kernels": found.kernels, "account": found.account, "exhibits": found.exhibits}
    return report("slower", cause=found.finding.as_cause(), culprits=(CULPRIT,), **parts)


def captured(workload, before, after):
    found = saved.diff(*(saved.load(SAMPLES / "captures" / workload / side) for side in (before, after)))
    return report("slower", cause=found.cause, kernels=found.kernels, culprits=(CULPRIT,))


REPORTS = {
    "slower": lambda: report(
        "slower", range=Range(good=GOOD, bad=PARENT, size=9, reason=str(Message("open_stopped", reason="budget")))
    ),
    "faster": lambda: report("faster", 0.5, question="fix"),
    "no_change": lambda: report("no_change", 1.002),
    "inconclusive": lambda: report(
        "inconclusive",
        1.04,
        1.1,
        reason=str(objections.TooNoisy(latency(1.04, "inconclusive", 1.1), 60, None, None).message),
    ),
    "failed": lambda: report(
        "no_change",
        metrics=(),
        method=None,
        failure=Failure(
            side="after", message=str(Message("run_lacks_module", module="timm")), log="No module named 'timm'"
        ),
    ).model_copy(update={"verdict": "failed"}),
    "measured": lambda: Report(
        verdict="measured",
        repro={"command": "python bench.py"},
        runs=5,
        measurements=(Measurement(name="latency", unit="us", better="lower", after=10, values=(9.9, 10, 10.2)),),
        builds=(BuildUsed(side="after", kind="installed", wheel="torch 2.11.0"),),
        method=Method(machine="NVIDIA H200", sandbox="docker", pairs=0),
    ),
    "kernels": lambda: captured("saved_activation", "after", "before"),
    "autotune": lambda: captured("dense_cat", "before", "before_again"),
    "workload": lambda: captured("int8_gemv", "before", "after"),
    "host": lambda: recorded("liger_cross_entropy"),
    "compile": lambda: recorded("compiled_model"),
    "unknown": lambda: report(
        "slower", cause=Cause(kind="unknown", summary=str(Message("cause_unknown", changed=0, account=None)))
    ),
}


@pytest.mark.parametrize("name", [*get_args(Verdict), *get_args(CauseKind)])
def test_the_reply_reads_as_its_snapshot_and_the_page_says_the_same(name):
    found, path = REPORTS[name](), Path(__file__).with_name("snapshots") / f"{name}.md"
    assert name in (found.verdict, found.cause and found.cause.kind)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(reply(found, PLACE))
    assert reply(found, PLACE) == path.read_text()
    view, page = view_of(found, PLACE), html.unescape(re.sub("<[^>]*>", "", report_page(found, PLACE)))
    sentences = [view.headline, view.subtitle, *(paragraph.text for paragraph in view.paragraphs), *view.method]
    assert [sentence for sentence in sentences if sentence.replace("`", "") not in page] == []
