"""Scripts on which a fork or a turn could change the answer. Each gets one verdict with shortcuts and without."""

import pytest

from runner.formats.events import ReportSoFar
from runner.run_job import run_job
from tests.support.projects import count, run_until
from tests.support.traps import project

pytestmark = pytest.mark.slow

# It stands for a library that is slow to import. Each side's cost is counted and not timed, so no noise can decide.
HEAVY = "import time\ntime.sleep(0.55)\n"
BENCH = """import heavy
import random, time
import toy
start = time.perf_counter()
extra = toy.work()
while time.perf_counter() < start + 0.03:
    sum(range(2000))
print(f"latency: {(100 + 15 * extra) * random.gauss(1, 0.003):.3f} ms")
"""
# For these the clock itself is the point, so they print what it says.
TIMED = """import heavy
import time
import toy
start = time.perf_counter()
toy.work()
print(f"latency: {(time.perf_counter() - start) * 1e3:.3f} ms")
"""
SPIN = """import subprocess, threading, time
def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sum(range(2000))
"""
GARBAGE = """import gc
def work():
    seen = gc.get_stats()[0]["collections"]
    rows = [[n] for n in range(20_000)]
    return gc.get_stats()[0]["collections"] > seen
"""
STARTED = "import heavy, time, os\nfrom datetime import datetime\nstart = {0}\nimport toy\ntook = {0} - start\n"
STARTED += "print(f'import time: {{took:.4f}} s')\n"
SLEEPS = "import time\ntime.sleep(@)"

# The script, the module with @ for what changes, its two values, and the true verdict.
CASES = {
    "the collector's threshold": (BENCH, GARBAGE + "@", "gc.set_threshold(100_000)", "", "slower"),
    "a collector that is off": (BENCH, GARBAGE + "@", "gc.set_threshold(0)", "", "slower"),
    "frozen objects": (
        BENCH,
        "import gc\n@\ndef work(): return gc.get_freeze_count() == 0",
        "gc.freeze()",
        "",
        "slower",
    ),
    "a thread that waits": (
        TIMED,
        SPIN + "def work():\n    t = threading.Thread(target=time.sleep, args=[@])\n    t.start(), spin(0.2), t.join()",
        *(0.1, 0.24, "slower"),
    ),
    "a pool that waits": (
        TIMED.replace("start =", "toy.pool.submit(int).result()\nstart ="),
        SPIN + "import concurrent.futures as c\npool = c.ThreadPoolExecutor(1)\n"
        "def work():\n    job = pool.submit(time.sleep, @)\n    spin(0.2), job.result()",
        *(0.1, 0.24, "slower"),
    ),
    "a child that waits": (
        TIMED.replace("start =", "toy.begin()\nstart ="),
        SPIN + "def begin():\n    global child\n    child = subprocess.Popen(['sleep', '@'])\n"
        "def work():\n    spin(0.2), child.wait()",
        *(0.1, 0.24, "slower"),
    ),
    "datetime before the fork": (STARTED.format("datetime.now().timestamp()"), SLEEPS, 0.3, 0.36, "slower"),
    "clock_gettime before the fork": (STARTED.format("time.clock_gettime(1)"), SLEEPS, 0.3, 0.36, "slower"),
    "a clock that the package reads": (
        "import heavy, toy, datetime\nprint(f'ready: {(datetime.datetime.now() - toy.START).total_seconds():.4f} s')",
        "import datetime\nSTART = datetime.datetime.now()\n" + SLEEPS,
        *(0.3, 0.36, "slower"),
    ),
    "an open file": (BENCH, "source = open('bench.py')\ndef work(): return @ * bool(source.read())", 0, 1, "slower"),
    "a temporary folder": (
        BENCH,
        "import os, tempfile\ncache = tempfile.mkdtemp(dir=os.environ['SCRATCH'])\ndef work():\n"
        "    is_cold = not os.listdir(cache)\n    open(cache + '/entry', 'w').close()\n    return @ * is_cold",
        *(0, 1, "slower"),
    ),
    "shared memory": (
        BENCH,
        "import mmap\nseen = mmap.mmap(-1, 1)\ndef work():\n    was, seen[0] = seen[0], 1\n    return @ * (not was)",
        *(0, 1, "slower"),
    ),
    "a process's number": (
        BENCH,
        "import os\nPID = os.getpid()\ndef work(): return @",
        *("False", "os.getpid() != PID", "no_change"),
    ),
    "a fork hook": (
        BENCH,
        "import os\ncache = [1]\n@\ndef work(): return not cache",
        *("", "os.register_at_fork(after_in_child=cache.clear)", "no_change"),
    ),
    "a timer": (
        BENCH,
        "import signal\nsignal.alarm(100)\ndef work(): return @ * bool(signal.alarm(0))",
        *(0, 1, "slower"),
    ),
    # The probe cannot see this one, so it is left to the fresh runs.
    "a fork that is noticed unseen": (
        BENCH,
        "import os\nOWN = os.readlink('/proc/self')\ndef work(): return @ * (os.readlink('/proc/self') == OWN)",
        *(0, 1, "slower"),
    ),
}


def job_for(tmp_path, monkeypatch, script, toy, before, after):
    (library := tmp_path / "site-packages").mkdir()
    (library / "heavy.py").write_text(HEAVY)
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    first, second = ({"toy.py": toy.replace("@", str(side)) + "\n"} for side in (before, after))
    history = project({"bench.py": f"import sys\nsys.path.append('{library}')\n{script}", **first})
    return history.job(history.first, history.commit(second), search=False)


def verdict_of(job, settings):
    """The job is ended before it looks for the cause."""
    return run_until(job, settings, lambda events: count(events, ReportSoFar))[0].verdict


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_shortcuts_give_the_verdict_of_fresh_processes(tmp_path, monkeypatch, settings, case):
    job = job_for(tmp_path, monkeypatch, *case[:4])
    assert verdict_of(job, settings) == case[4]
    (tmp_path / "site-packages/heavy.py").write_text("")  # it only served to make a fork worth its while
    assert verdict_of(job, settings.model_copy(update={"shortcuts": False})) == case[4]


def test_an_idle_pool_leaves_the_sides_their_turns(tmp_path, monkeypatch, settings):
    script = BENCH.replace("start =", "toy.pool.submit(int).result()\ntime.sleep(0.05)\nstart =")
    toy = "import concurrent.futures as c\npool = c.ThreadPoolExecutor(1)\ndef work(): return @"
    report = run_job(job_for(tmp_path, monkeypatch, script, toy, 0, 1), settings)
    assert (report.verdict, report.method.way) == ("slower", "turns")
