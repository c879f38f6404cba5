"""Short ways to set a trap for perfbot: an ordinary situation in which a wrong answer would be easy to give."""

import json
import tempfile
from pathlib import Path

from tests.support.projects import History, perfbot_json

JITTER = "import random\ndef j(x): return x * random.lognormvariate(0, 0.005)\n"
BENCH = JITTER + "import toy\nprint(f'latency: {j(toy.COST):.4f} ms')\n"


def cost(ms):
    return {"toy.py": f"COST = {ms}\n"}


def project(files):
    """In a new folder below the test's own."""
    return History(Path(tempfile.mkdtemp(dir=".")).resolve() / "project", files)


def compare(history, before, after, command="python bench.py", *flags, breaks_the_probe=False, **options):
    """A fault of the probe's would otherwise hide behind the runs that are then made without it."""
    report = perfbot_json("compare", "--repo", history.path, *flags, before, after, "--", command, **options)
    assert ("perfbot's fault" in said(report) or "Missing from" in said(report)) == breaks_the_probe, said(report)
    return report


def changed(files, template, before, after, command="python bench.py", *flags, name="toy.py", **options):
    """Compare two commits in which the file `name` is `template`, with @ replaced by each side's text."""
    first, second = ({name: template.replace("@", str(side)) + "\n"} for side in (before, after))
    history = project({**files, **first})
    return compare(history, history.first, history.commit(second), command, *flags, **options)


def printing(template, before, after):
    return changed({"bench.py": "import toy\n"}, JITTER + template, before, after)


def said(report):
    """All that the report says in words."""
    return json.dumps([report["notes"], report["reason"], report["range"], report["failure"]], ensure_ascii=False)
