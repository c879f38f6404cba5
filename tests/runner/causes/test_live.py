"""Real jobs on code that does far more work in one known place. Each checks what is named, and none a speed."""

import pytest

from tests.support.projects import perfbot_json
from tests.support.traps import changed

pytestmark = pytest.mark.slow

LOOP = """import time, toy
toy.step()
start = time.perf_counter()
for _ in range(10):
    toy.step()
print(f"step: {(time.perf_counter() - start) / 10 * 1e3:.3f} ms")
"""
# The set-up slows far more than the step, on line 2. The step's work is on line 5.
WORK = """def prepare():
    sum(range(@ * 40))
def step():
    table = sorted(range(2000))
    return sum(n for n in range(@))"""
PREPARED = "import toy\ntoy.prepare()\n"
CLOCKS = {
    "a loop": LOOP,
    "a clock for each call": "import statistics, time\ntimes = []\nfor _ in range(15):\n    t = time.time_ns()\n"
    "    toy.step()\n    times.append(time.time_ns() - t)\n    toy.prepare() if _ == 3 else None\n"
    "print(f'step: {statistics.median(times) / 1e3:.1f} us')",
    "a context manager": "import time\nclass Clock:\n    def __enter__(self): self.t = time.monotonic()\n"
    "    def __exit__(self, *_): print(f'took: {time.monotonic() - self.t:.5f} s')\n"
    "with Clock():\n    for _ in range(8): toy.step()",
    "datetime": "from datetime import datetime\nt = datetime.now()\nfor _ in range(10): toy.step()\n"
    "print(f'step: {(datetime.now() - t).total_seconds() * 100:.3f} ms')",
    "timeit": "import timeit\nprint(f'step: {min(timeit.repeat(toy.step, number=4, repeat=3)) / 4 * 1e3:.3f} ms')",
    "a rate whose first step is slow": "import time\nt, n = time.perf_counter(), 0\n"
    "while time.perf_counter() - t < 0.2:\n    toy.step() if n else time.sleep(0.015)\n    n += 1\n"
    "print(f'speed: {n / (time.perf_counter() - t):.1f} it/s')",
    "a rate for a fixed time": "import time\nt, n = time.perf_counter(), 0\nwhile time.perf_counter() - t < 0.1:\n"
    "    toy.step()\n    n += 64\nprint(f'speed: {n / (time.perf_counter() - t):.1f} samples/s')",
}


def where(entry):
    return f"{entry['file']}:{entry['line']}"


def explained(report, key="account", unit="us"):
    """The largest entry, of an account that adds up."""
    account = report[key]
    assert account, (report["verdict"], report["reason"], report["cause"])
    lost = sum((e[f"after_{unit}"] or 0) - (e[f"before_{unit}"] or 0) for e in account["entries"])
    assert lost + account[f"unexplained_{unit}"] == pytest.approx(account[f"measured_{unit}"], rel=1e-3)
    assert report["verdict"] == "slower"
    return account["entries"][0]


def slowed(toy, before, after, bench=LOOP, command="python bench.py", *flags, **files):
    named = {f"{name}.py": text for name, text in files.items()}
    return changed({"bench.py": bench, **named}, toy, before, after, command, *flags)


@pytest.mark.parametrize("bench", CLOCKS.values(), ids=CLOCKS)
def test_each_way_to_read_a_clock_is_tied_to_what_it_timed(bench):
    report = slowed(WORK, 5_000, 100_000, PREPARED + bench)
    assert where(explained(report)) == "toy.py:5" and "toy.py:5" in report["cause"]["summary"]
    assert not any(entry["line"] == 2 and entry["file"] == "toy.py" for entry in report["account"]["entries"])


@pytest.mark.parametrize(
    "command",
    [
        "python -m timeit -n 5 -r 3 -s 'import toy; toy.prepare()' 'toy.step()'",
        "pytest -q -p no:cacheprovider --benchmark-max-time=0.05 test_speed.py",
    ],
)
def test_a_tools_own_clock_is_tied_too(command):
    suite = "import toy\ndef test_step(benchmark):\n    toy.prepare()\n    benchmark(toy.step)\n"
    entry = explained(slowed(WORK, 5_000, 100_000, "", command, test_speed=suite))
    assert (where(entry), entry["after_calls"]) == ("toy.py:5", pytest.approx(100_000, rel=0.05))


def test_a_process_that_prints_no_time_is_accounted_for_as_a_whole():
    assert where(explained(slowed(WORK, 5_000, 500_000, PREPARED))) == "toy.py:2"


KINDS = {
    "a sleep": ("import time\ndef step():\n    sum(range(9000))\n    time.sleep(@)", 0.001, 0.01, "wait", 4),
    "a lock": (
        "import threading\nlock = threading.Lock()\nlock.acquire()\ndef step():\n    lock.acquire(timeout=@)",
        *(0.001, 0.01, "wait", 5),
    ),
    "a thread": (
        "import threading\ndef crunch():\n    for n in range(@):\n        n * n\ndef step():\n"
        "    (worker := threading.Thread(target=crunch)).start()\n    worker.join()",
        *(20_000, 1_000_000, "thread", 4),
    ),
    "a shell's child": ("import os\ndef step():\n    os.system('sleep @')", 0.001, 0.03, "child", 3),
    "a slow operator with no call after it": (
        "big = 7 ** @\ndef step():\n    square = big * big\n    small = 1\n    return len([small])",
        *(5_000, 60_000, "python", 3),
    ),
    "a slow operator that is returned into another call": (
        "seen = list(range(@))\ndef find():\n    return -1 in seen\ndef keep(x):\n    return [x]\n"
        "def step():\n    return keep(find())",
        *(10_000, 300_000, "python", 3),
    ),
    "a slow test at the end of a loop": (
        "seen = list(range(@))\ndef step():\n    for x in (-1, -2, -3):\n        if x in seen:\n            print(x)",
        *(2_000, 100_000, "python", 4),
    ),
    "a quick test with no call, in a long loop": (
        "seen = tuple(range(-@, 0))\ndef step():\n    for x in range(3000):\n        if x in seen:\n"
        "            continue\n        abs(x)",
        *(1, 500, "python", 4),
    ),
    "a library's function": (
        "import copy\nrows = [[0]] * 9 + [[n] for n in range(@)]\ndef step():\n    return copy.deepcopy(rows)",
        *(100, 3000, "python", 4),
    ),
}


@pytest.mark.parametrize(("toy", "before", "after", "kind", "line"), KINDS.values(), ids=KINDS)
def test_each_kind_of_time_is_named_with_its_line(toy, before, after, kind, line):
    report = slowed(toy, before, after)
    entry = explained(report)
    assert (entry["kind"], where(entry), report["cause"]["kind"]) == (kind, f"toy.py:{line}", "host")


def test_a_new_inner_loop_is_named_by_its_header_and_its_count():
    toy = "names = [str(n) for n in range(300)]\ndef step():\n    for name in names:\n        name.upper()\n@"
    inner = "        for other in names:\n            if name.startswith(other + '.'):\n                break"
    entry = explained(report := slowed(toy, "", inner))
    assert (where(entry), entry["before_us"], entry["after_calls"]) == ("toy.py:5", None, 90_000)
    assert (
        "The loop `for other in names:`" in report["cause"]["summary"] and "90,000 times" in report["cause"]["summary"]
    )


def test_of_two_ways_that_loop_alike_the_slow_statement_is_named_and_not_its_loop(tmp_path):
    way = "def {0}(queue):\n    while queue:\n        queue.{0}({1})\n"
    timed = "start = time.perf_counter()\n{0}({1}(range(40_000)))\nprint('{1}:', time.perf_counter() - start, 's')\n"
    script = "import time\nfrom collections import deque\n" + way.format("pop", 0) + way.format("popleft", "")
    script += timed.format("pop", "list") + timed.format("popleft", "deque")
    (thread := tmp_path / "thread.md").write_text(f"# Slow\n\n```python\n{script}```\n")
    assert where(perfbot_json("repro", thread, "--sandbox", "local")["account"]["entries"][0]) == "repro.py:5"


def test_the_garbage_collector_is_not_blamed_on_the_line_that_it_strikes():
    entry = explained(slowed("import gc\nkept = [[n] for n in range(@)]\ndef step():\n    gc.collect()", 1000, 400_000))
    assert (entry["kind"], entry["file"]) == ("collector", None)


IMPORTING = "import time\nt = time.time()\nimport toy\nprint(f'import: {(time.time() - t) * 1e3:.2f} ms')\n"
NEW_IMPORTS = {
    "an import that takes a while": ("import time; time.sleep(0.01)\n@", IMPORTING),
    "an import too quick to be sampled": ("pass\n@", IMPORTING),
    "a call that imported nothing": ("def step():\n    sum(range(999)); @", LOOP.replace("toy.step()\nstart", "start")),
}


@pytest.mark.parametrize(("toy", "bench"), NEW_IMPORTS.values(), ids=NEW_IMPORTS)
def test_a_new_import_is_given_its_chain(toy, bench):
    files = {"plots": "import fonts\n", "fonts": "TABLE = [n * n for n in range(2_000_000)]\n"}
    entry = explained(slowed(toy, "", "import plots", bench, **files))
    assert (entry["kind"], entry["name"], where(entry)) == ("import", "plots", "toy.py:2")
    chain = "toy → plots → fonts" if bench == IMPORTING else "plots → fonts"
    assert {"name": "imports", "before": None, "after": chain} in entry["facts"]


@pytest.mark.parametrize(
    ("toy", "line"),
    [
        ("kept = []\ndef step():\n    scratch = b'x' * 2**24\n    kept.append(b'y' * @)", 4),
        ("def step():\n    kept = b'x' * 2**24\n    size = len(b'y' * (10 * @))\n    return size", 3),
    ],
    ids=["kept", "gone within its line"],
)
def test_the_line_that_holds_the_peak_of_memory_is_named(toy, line):
    report = slowed(toy, 1000, 12_000_000, LOOP, "python bench.py", "--metric", "peak memory")
    assert where(explained(report, "memory", "bytes")) == f"toy.py:{line}"
    assert f"toy.py:{line}" in report["cause"]["summary"] and "MiB" in report["cause"]["summary"]


def test_a_line_that_two_scripts_share_is_no_difference_between_them(tmp_path):
    script = "import time\nshared = b'x' * 2**26\nt = time.time()\nown = b'y' * @\nprint(time.time() - t, 's')\n"
    for name, size in (("small.py", 2**21), ("large.py", 2**27)):
        (tmp_path / name).write_text(script.replace("@", str(size)))
    report = perfbot_json("versus", "python small.py", "python large.py", cwd=tmp_path)
    assert where(explained(report, "memory", "bytes")) == "large.py:4"
    assert not any(entry["line"] == 2 for entry in report["memory"]["entries"])


def test_a_number_that_no_clock_gave_gets_no_account_and_no_guess():
    bench = LOOP.rpartition("print")[0] + "time.time()\nimport random\n"
    bench += "print(f'cost: {toy.COST + random.random():.3f} ms')"
    report = slowed("COST = @\ndef step():\n    sum(range(9000))", 777, 1777, bench)
    assert (report["verdict"], report["account"], report["cause"]["kind"]) == ("slower", None, "unknown")


def test_operators_get_their_shapes_and_a_scripts_own_profiler_goes_on_working():
    toy = "import torch\ntorch.set_num_threads(1)\nx = torch.ones(@, 200)\ndef step():\n    return x.matmul(x.T)"
    own = "import torch\nwith torch.profiler.profile():\n    toy.step()\n"
    report = slowed(toy, 100, 900, LOOP + own)
    entry = explained(report)
    assert (entry["name"], where(entry), report["cause"]["kind"]) == ("aten::matmul", "toy.py:5", "workload")
    assert any(fact["after"] == "float32[900, 200], float32[200, 900]" for fact in entry["facts"])
    assert all(kernel["diff"].count("\n") > 1 for kernel in report["kernels"] if kernel["diff"])


def test_a_number_from_beyond_the_log_of_reads_is_not_blamed_on_the_code_before_it():
    bench = (
        "import time, toy\nfor _ in range(11_000):\n    t = time.time()\n    toy.prepare()\n    time.time()\n" + LOOP
    )
    report = slowed("def prepare():\n    sum(range(200))\ndef step():\n    sum(range(@))", 2000, 40_000, bench)
    assert report["verdict"] == "slower" and "toy.py:2" not in report["cause"]["summary"]


def test_the_child_that_is_waited_for_is_named_and_not_the_last_one_started():
    toy = "from subprocess import *\ndef step():\n    slow = Popen(['sleep', '@'])\n    run(['true'])\n    slow.wait()"
    entry = explained(slowed(toy, 0.003, 0.04))
    assert {"name": "command", "before": "sleep 0.003", "after": "sleep 0.04"} in entry["facts"]


DECODING = """import torch
torch.set_num_threads(1)
def step():
    cache = torch.ones(1, 8)
    for _ in range(300):
        cache = torch.cat([cache, cache[:1]])
        sum(range(@))"""


def test_shapes_that_grow_alike_on_both_sides_are_no_change_though_one_side_is_traced_for_fewer_steps():
    report = slowed(DECODING, 10, 100_000, LOOP.replace("(10)", "(1)").replace(" / 10", ""))
    assert where(explained(report)) == "toy.py:7"
    assert [kernel["after"] for kernel in report["kernels"] if kernel["status"] != "same"] == []
