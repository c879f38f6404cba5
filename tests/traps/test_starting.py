"""What runs by hand runs under perfbot."""

import pytest

from tests.support.traps import BENCH, changed, said

pytestmark = pytest.mark.slow

STEP = "import time\ndef step():\n    time.sleep(@)"
TIMED = """import time, toy
start = time.perf_counter()
toy.step()
print(f"step: {(time.perf_counter() - start) * 1e3:.3f} ms")
"""
FILES = {
    "bench.py": TIMED,
    "test_speed.py": "def test_speed():\n    import bench\n",
    "test_suite.py": "import toy\ndef test_step(benchmark):\n    benchmark(toy.step)\n",
    "suite/__init__.py": "import unittest\nclass Speed(unittest.TestCase):\n  def test(self):\n    import bench\n",
    "spawning.py": "import multiprocessing as m, runpy\nif __name__ == '__main__':\n"
    "    (p := m.get_context('spawn').Process(target=runpy.run_path, args=['bench.py'])).start(), p.join()\n",
    "Makefile": "bench:\n\t@python bench.py\n",
}


@pytest.mark.parametrize(
    "command",
    [
        "python -m bench",
        "python -m timeit -n 2 -r 2 -s 'import toy' 'toy.step()'",
        "python -c 'import bench'",
        "python - < bench.py",
        "python -W error -X dev -OO bench.py",
        "python -m cProfile -o /dev/null bench.py",
        "python -m trace --listfuncs bench.py | grep step:",
        "python -m unittest -q suite",
        "python spawning.py",
        "make bench",
        "pytest -q -s test_speed.py",
        "python -m pytest --benchmark-max-time=0.1 --benchmark-min-rounds=2 test_suite.py",
        "torchrun --standalone --nproc-per-node 1 bench.py",
    ],
)
def test_an_ordinary_command_runs_under_the_probe(command):
    report = changed(FILES, STEP, 0.01, 0.1, command)
    assert report["verdict"] == "slower" and "probe" not in said(report), said(report)


CLOCK_CHECKS = """import copy, inspect, pickle, pkgutil, time, timeit, types
for name in ("time", "time_ns", "monotonic", "perf_counter", "perf_counter_ns"):
    clock = getattr(time, name)
    assert pickle.loads(pickle.dumps(clock)) is copy.deepcopy(clock) is clock
    assert pkgutil.resolve_name(f"{clock.__module__}.{clock.__qualname__}") is clock
    assert inspect.isbuiltin(clock) and repr(clock) == f"<built-in function {name}>" and clock.__self__ is time
    assert name in clock.__doc__ and type(type("Holder", (), {"clock": clock})().clock()) is type(clock())
assert time.get_clock_info(timeit.default_timer.__name__).monotonic
"""


def test_the_replaced_clocks_pass_for_the_real_ones():
    report = changed({"bench.py": CLOCK_CHECKS + BENCH}, "COST = @", 10, 20)
    assert report["verdict"] == "slower" and "probe" not in said(report), said(report)


ALLERGIC = "import sys\nassert 'perfbot_probe' not in sys.modules\n"


@pytest.mark.parametrize(("after", "verdict"), [("20", "slower"), ("5 + 5", "no_change")])
def test_a_command_that_fails_only_under_the_probe_is_answered_without_it(after, verdict):
    report = changed({"bench.py": ALLERGIC + BENCH}, "COST = @", 10, after, breaks_the_probe=True)
    assert report["verdict"] == verdict


def test_both_sides_go_without_the_probe_if_one_has_to(tmp_path):
    notes = f"import sys\nprint('perfbot_probe' in sys.modules, file=open('{tmp_path}/seen', 'a'))\n"
    report = changed({"bench.py": BENCH + notes}, "@", "COST = 10", ALLERGIC + "COST = 20", breaks_the_probe=True)
    assert report["verdict"] == "slower" and (tmp_path / "seen").read_text().split().count("True") == 1


@pytest.mark.parametrize("flag", ["-S", "-E"])
def test_a_python_that_keeps_the_probe_out_is_still_timed(flag):
    assert changed({"bench.py": BENCH}, "COST = @", 10, 20, f"python {flag} bench.py")["verdict"] == "slower"


def test_a_crash_that_comes_and_goes_is_not_put_down_to_the_probe(tmp_path):
    flaky = f"import os\nif not os.path.exists('{tmp_path}/ran'):\n    os.mkdir('{tmp_path}/ran')\n    raise KeyError\n"
    report = changed({"bench.py": flaky + BENCH}, "COST = @", 10, 20)
    assert (report["verdict"], report["failure"]["kind"]) == ("failed", "repro")


@pytest.mark.parametrize(
    ("flags", "command", "kind"),
    [
        ((), "python -c 'raise KeyError'", "repro"),
        (("--metric", "no such thing"), "python bench.py", "request"),
        (("--python", "/no/such/python"), "python bench.py", "machine"),
    ],
)
def test_a_failure_says_whose_fault_it_is(flags, command, kind):
    assert changed({"bench.py": BENCH}, "COST = @", 10, 20, command, *flags)["failure"]["kind"] == kind
