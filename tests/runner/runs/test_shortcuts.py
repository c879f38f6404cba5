"""Forks and turns, on real processes. The scripts print scripted values unless a test is about the clocks."""

import itertools
import threading

import pytest

from runner.compare import thresholds
from runner.compare.plan import plan_for
from runner.compare.shortcuts import shortcuts_for
from runner.formats.events import Narrowed, ReportSoFar, RunStarted, Stage
from runner.formats.job import Revision, Variant
from runner.run_job import open_job, run_job
from runner.runs.budget import Budget
from runner.runs.request import RunRequest, Side
from runner.sandboxes.machine import Machine
from runner.search import timing
from tests.support.projects import BENCH, History, environment_with, is_running, lib, run_until

pytestmark = pytest.mark.slow

# Importing `slow_start` stands for importing torch, and notes each process that does.
START = "import os, time\ntime.sleep(0.6)\nPID = os.getpid()\nopen({log!r}, 'a').write('start\\n')\n"
LIBRARY = "site-packages/slow_start.py"
HEAD = "import os, random, sys, time\nsys.path.append('site-packages')\nimport slow_start\nimport lib\n"
TIMED = """cpu, began = time.process_time(), time.perf_counter()
while time.process_time() < cpu + 0.06:
    pass
took = time.perf_counter() - began
"""
PRINT = 'print(f"latency: {lib.cost() * random.gauss(1, 0.003):.4f} ms")\n'
IS_FORKED = "os.getpid() != slow_start.PID"


@pytest.fixture
def on_any_load(monkeypatch):
    """On a busy machine, a script that only computes may seem to wait, and a search makes runs to check its levels."""
    monkeypatch.setattr(timing, "speed_tolerance", lambda _: 1000)
    monkeypatch.setattr(thresholds, "LEAST_CPU_SHARE", 0)


@pytest.fixture
def make(tmp_path):
    def job(script, after=None, **more):
        files = {"bench.py": script, LIBRARY: START.format(log=str(tmp_path / "starts")), **lib(10)}
        history = History(tmp_path / "project", files)
        return history.job(history.first, history.commit(after or lib(20)), **more)

    return job


def test_a_slow_start_is_paid_for_by_the_first_runs_the_parents_and_one_fresh_pair(make, settings, tmp_path):
    scratch = "scratch = tempfile.NamedTemporaryFile(dir='.')\n"  # removed as Python exits, so it is no output
    report = run_job(make(f"import tempfile\n{HEAD}{scratch}{PRINT}"), settings)
    assert (report.verdict, report.method.way) == ("slower", "forked")
    assert report.metrics[0].ratio == pytest.approx(2, rel=0.02)
    assert len((tmp_path / "starts").read_text().split()) <= report.runs - 6  # four pairs are forks, of two parents


@pytest.mark.usefixtures("on_any_load")
def test_in_turns_the_sides_overlap_and_their_clocks_leave_out_the_wait(make, settings, tmp_path):
    note = f"print({IS_FORKED}, took, time.clock_gettime(1) - real, file=open('{tmp_path}/spans', 'a'))\n"
    report = run_job(make(HEAD + "real = time.clock_gettime(1)\n" + TIMED + note + PRINT), settings)
    assert (report.verdict, report.method.way) == ("slower", "turns")
    spans = [line.split() for line in (tmp_path / "spans").read_text().splitlines()]
    waits = [float(real) - float(seen) for is_forked, seen, real in spans if is_forked == "True"]
    assert sum(wait > 0.03 for wait in waits) >= 8  # the other side needs 0.06 s of the CPU meanwhile


TIMER = """import time

compiled = []

def do_bench(cost, quantiles=None):
    time.sleep(0 if compiled else 0.3)
    compiled.append(cost)
    cpu, _ = time.process_time(), time.perf_counter()
    while time.process_time() < cpu + 0.05:
        time.perf_counter(), sum(range(5000))
    found = cost()
    return [found * 2 * quantile for quantile in quantiles] if quantiles else found
"""


@pytest.mark.usefixtures("on_any_load")
def test_in_turns_each_call_of_tritons_timer_is_asked_again_and_answers_with_the_mean(tmp_path, settings):
    script = HEAD + (
        "from triton.testing import do_bench\n"
        "asks = []\n"
        "def cost():\n"
        "    asks.append(1)\n"
        "    return lib.cost() * (1.04 if len(asks) % 2 else 0.96) * random.gauss(1, 0.001)\n"
        "plain, first_asks = do_bench(cost), len(asks)\n"
        "middle, high = do_bench(cost, quantiles=[0.5, 0.8])\n"
        f"print({IS_FORKED}, first_asks, len(asks) - first_asks, high / middle, file=open('{tmp_path}/asks', 'a'))\n"
        "print(f'latency: {plain:.4f} ms')\n"
    )
    files = {"bench.py": script, LIBRARY: START.format(log="/dev/null"), "triton/testing.py": TIMER, **lib(10)}
    history = History(tmp_path / "project", files)
    report = run_job(history.job(history.first, history.commit(lib(20)), search=False), settings)
    assert (report.verdict, report.method.way) == ("slower", "turns")
    assert report.metrics[0].before < 10.3  # one answer alone is 10.4
    runs = [line.split() for line in (tmp_path / "asks").read_text().splitlines()]
    assert {(first, second) for is_forked, first, second, _ in runs if is_forked == "False"} == {("1", "1")}
    assert sum(int(first) > 1 and int(second) > 1 for _, first, second, _ in runs) >= 6
    assert [float(ratio) for *_, ratio in runs] == pytest.approx([1.6] * len(runs))


def test_the_shortened_exit_still_runs_the_scripts_handlers_and_writes_what_it_left_open(make, settings, tmp_path):
    unflushed = f"log = open('{tmp_path}/ends', 'a')\nlog.write('end\\n')\n"
    at_exit = "import atexit, numpy\natexit.register(lambda: print(f'latency: {numpy.mean(costs):.4f} ms'))\n"
    report = run_job(make(HEAD + at_exit + unflushed + "costs = [lib.cost() * random.gauss(1, 0.003)]\n"), settings)
    assert (report.verdict, report.method.way) == ("slower", "forked")
    assert len((tmp_path / "ends").read_text().split()) == report.runs


def test_what_the_script_sets_up_before_its_imports_holds_in_a_fork(make, settings):
    script = "import os, random\nos.environ['SCALE'] = '3'\nprint('set-up: 7.5 ms')\n" + HEAD + PRINT
    report = run_job(make(script, lib("10 * int(SCALE)", "import os\nSCALE = os.environ['SCALE']\n")), settings)
    assert report.method.way == "forked"
    assert {m.name: round(m.after) for m in report.metrics}.items() >= {"latency": 30, "set-up": 8}.items()


@pytest.mark.parametrize(
    "misfit",
    [f"if {IS_FORKED}: lib.cost = lambda: 99\n", f"if {IS_FORKED}: sys.exit(3)\n", f"if {IS_FORKED}: sys.exit(0)\n"],
    ids=["other values", "a crash", "no labels"],
)
def test_a_shortcut_that_does_not_fit_is_given_up_with_a_note(make, settings, misfit):
    report = run_job(make(HEAD + misfit + PRINT, search=False), settings.model_copy(update={"max_pairs": 4}))
    assert (report.verdict, report.method.way) == ("slower", "fresh")
    assert report.metrics[0].ratio == pytest.approx(2, rel=0.02)
    assert any("fresh process" in note for note in report.notes)


def test_a_fork_that_leaves_out_another_printed_time_is_given_up(make, settings):
    other = f"if not {IS_FORKED}: print(f'loading: {{random.gauss(5, 0.01):.3f}} ms')\n"
    report = run_job(make(HEAD + other + PRINT, search=False, metric="latency"), settings)
    assert (report.verdict, report.method.way) == ("slower", "fresh")


def test_a_slower_import_is_not_hidden_by_a_fork(make, settings):
    report = run_job(make(HEAD, lib(10, "import time\ntime.sleep(1)\n"), search=False), settings)
    assert (report.verdict, report.method.way) == ("slower", "fresh")


def test_a_fork_that_hangs_gives_way_to_fresh_processes_and_none_is_left(make, settings, tmp_path):
    script = HEAD + TIMED + f"while {IS_FORKED}:\n    pass\n" + PRINT
    job = make(script, command=f"python bench.py {tmp_path}/marker", timeout_s=2)
    report = run_job(job, settings)
    assert (report.verdict, report.method.way) == ("slower", "fresh")
    assert not is_running(f"{tmp_path}/marker")


def test_a_side_that_sends_nonsense_only_loses_the_shortcut(make, settings):
    nonsense = f"if {IS_FORKED}: open(os.environ['PB_OUT'] + '/answers', 'w').write('paused x' * 5000)\n"
    report = run_job(make(HEAD + nonsense + TIMED + PRINT), settings)
    assert (report.verdict, report.method.way) == ("slower", "fresh")


def test_the_setting_turns_shortcuts_off(make, settings):
    assert run_job(make(HEAD + PRINT), settings.model_copy(update={"shortcuts": False})).method.way == "fresh"


def modes_in(events):
    return [event.message.facts["mode"] for event in events if isinstance(event, RunStarted)]


def test_a_large_slowdown_takes_one_run_a_step_and_its_findings_come_early(history, settings):
    commits = [history.commit(lib(50 if at > 20 else 10, f"STEP = {at}\n")) for at in range(32)]
    events = []
    report = run_job(history.job(history.first, commits[-1], search=True), settings, events.append)
    assert [culprit.commit for culprit in report.culprits] == [commits[21]]
    found = [(at, event) for at, event in enumerate(events) if isinstance(event, ReportSoFar)]
    named_at = next(at for at, event in found if event.report.culprits and event.report.verdict == "slower")
    assert found[0][1].left_s > 0 and len(modes_in(events[:named_at])) <= 34 and report.runs <= 60
    assert "sampled" in modes_in(events[named_at:])


def test_a_count_of_calls_leads_the_search_where_timing_is_noisy(tmp_path, settings, monkeypatch):
    monkeypatch.setattr("runner.search.thresholds.NOISY_GAP", 30)  # a few noisy runs can look quiet by chance
    script = "import random, lib\nprint(f'latency: {lib.cost() * random.lognormvariate(0, 0.09):.4f} ms')\n"
    source = "def one():\n    return 1\ndef cost():\n    STEP = {}\n    return sum(one() for _ in range({}))\n"
    history = History(tmp_path / "project", {"bench.py": script, "lib/__init__.py": source.format(-1, 1000)})
    commits = [history.commit({"lib/__init__.py": source.format(at, 1200 if at > 8 else 1000)}) for at in range(24)]
    events = []
    job = history.job(history.first, commits[-1], search=True)
    report = run_job(job, settings.model_copy(update={"max_pairs": 60}), events.append)
    assert [culprit.commit for culprit in report.culprits] == [commits[9]]
    assert report.culprits[0].metric == "latency"
    assert modes_in(events).count("counted") >= 5


@pytest.mark.usefixtures("on_any_load")
def test_commits_that_share_a_slow_library_import_it_once_and_each_runs_its_own_code(history, settings, tmp_path):
    """The slow end also has a package that the others lack."""
    library = f"import time\ntime.sleep(0.6)\nopen({str(tmp_path / 'imports')!r}, 'a').write('x')\n"
    python = environment_with(tmp_path / "env", {"heavy.py": library})
    start = history.commit({"bench.py": f"import heavy, time\n{BENCH}time.time(), time.sleep(0.01), time.time()\n"})
    commits = [history.commit(lib(50 if at > 10 else 10, f"STEP = {at}\n")) for at in range(40)]
    job, imports = history.job(start, history.commit({"extras/__init__.py": ""}), search=True), []

    def note(event):
        if isinstance(event, Narrowed):
            imports.append((tmp_path / "imports").read_text())

    report = run_job(job, settings.model_copy(update={"python": python}), note)
    assert [culprit.commit for culprit in report.culprits] == [commits[11]] and report.method.way == "forked"
    assert len(imports) > 5 and len(set(imports)) == 1  # from the search's start to its confirmation
    assert all((tried.ratios[0] > 2) == (tried.place > 11) for tried in report.searches[0].tried if tried.ratios)
    assert len((tmp_path / "imports").read_text()) < report.runs / 2


@pytest.mark.usefixtures("on_any_load")
def test_the_pairs_of_a_search_are_set_up_side_by_side_and_timed_one_after_the_other(history, settings, tmp_path):
    marks = f"print({IS_FORKED} and not hooks, *marks, file=open('{tmp_path}/marks', 'a'))\n"
    mark = "marks.append(time.clock_gettime(1))\n"
    # One more audit hook than a single run has would slow these runs, and the search compares the two.
    hooks = (
        "import sys\nhooks = []\nsys.addaudithook(lambda event, _: event == 'sys.addaudithook' and hooks.append(1))\n"
    )
    script = f"{hooks}{HEAD}marks = []\n{mark}time.sleep(0.1)\ntime.time()\n{mark}{TIMED}{mark}{marks}{PRINT}"
    start = history.commit({"bench.py": script, LIBRARY: START.format(log=str(tmp_path / "starts"))})
    commits = [history.commit(lib(50 if at else 10, f"STEP = {at}\n")) for at in range(2)]
    is_confirmed = threading.Event()

    def note(event):
        if isinstance(event, Narrowed) and event.message.key == "confirmed":
            is_confirmed.set()

    report = run_job(history.job(start, commits[1], search=True), settings, note, cancel=is_confirmed)
    assert [culprit.commit for culprit in report.culprits] == [commits[1]]
    rows = (line.split() for line in (tmp_path / "marks").read_text().splitlines())
    runs = [list(map(float, times)) for is_forked, *times in rows if is_forked == "True"][-8:]  # four pairs
    assert len(runs) == 8
    for (_, read, ended), (its_start, its_read, _) in zip(runs[::2], runs[1::2], strict=True):
        assert its_start < read and ended < its_read


def test_a_slowdown_that_is_all_page_faults_is_not_left_to_shared_parents(make, settings):
    faults = "from mmap import *\nfor _ in range(lib.cost() - 10):\n    mmap(-1, 2**26, MAP_PRIVATE | MAP_POPULATE)\n"

    def has_new_parents(events):
        return any(isinstance(event, Stage) and event.message.key == "unshared_parents" for event in events)

    assert has_new_parents(run_until(make(HEAD + faults + PRINT), settings, has_new_parents)[1])


COUNTS_GPUS = """import os
from types import SimpleNamespace as Space
os.register_at_fork(before=lambda: os.getpid())  # as filelock does
driver, entropy = [], open("/dev/urandom")
def count():
    driver.append(open("/dev/zero"))  # as CUDA's does, which no fork survives
    return 3
_C, cuda = Space(_cuda_getDeviceCount=count), Space(_initialized=False, _device_count_nvml=count)
"""


def test_a_package_that_counts_the_gpus_while_it_loads_is_still_imported_before_the_fork(history, settings, tmp_path):
    python = environment_with(
        tmp_path / "env", {"torch.py": COUNTS_GPUS, "later.py": START.format(log=str(tmp_path / "starts"))}
    )
    script = (
        f"import asks, later, torch\n{BENCH}assert asks.COUNT == 3 and torch._C._cuda_getDeviceCount is torch.count\n"
    )
    files = {"bench.py": script, "asks.py": "import torch\nCOUNT = torch._C._cuda_getDeviceCount()\n"}
    job = history.job(history.commit(files), history.commit(lib(20)))
    report = run_job(job, settings.model_copy(update={"python": python}))
    assert (report.verdict, report.method.way) == ("slower", "forked")
    assert len((tmp_path / "starts").read_text().split()) <= report.runs - 6


GENERATES = """import tempfile
class PyCodeCache:
    @classmethod
    def load_by_key_path(cls, key, path): pass
def compile(kernel):
    with tempfile.NamedTemporaryFile("w", buffering=1) as file:
        file.write(f"k = async_compile.triton('k', '''{kernel}''')\\ndef call(): pass\\n")
        PyCodeCache.load_by_key_path("key", file.name)
"""


def test_with_many_cores_the_code_tells_which_commit_and_hunk_to_time(history, settings, tmp_path, monkeypatch):
    def library(kernel, name, step):
        lines = [*(f"A{at} = {step}" for at in range(3)), f"{name} = 1", f"B = {name}", f"KERNEL = {kernel!r}"]
        cost = "def cost():\n    codecache.compile(KERNEL)\n    return 10 * len(KERNEL)\n"
        text = "".join(f"{line}\n# {at}\n" for at, line in enumerate(lines))
        return {"lib/__init__.py": f"from torch._inductor import codecache\n{text}{cost}"}

    monkeypatch.setattr("runner.sandboxes.machine.Machine.width", 6)
    torch = {"torch/__init__.py": START.format(log=str(tmp_path / "starts")), "torch/_inductor/codecache.py": GENERATES}
    python = environment_with(tmp_path / "env", torch)
    commits = [history.commit(library(*(("xx", "NEW") if at > 12 else ("x", "OLD")), at)) for at in range(30)]
    events, job = [], history.job(commits[0], commits[-1], search=True)
    starts_by_mode = {}

    def tell(event):
        events.append(event)
        if isinstance(event, RunStarted) and (tmp_path / "starts").exists():
            starts_by_mode.setdefault(event.message.facts["mode"], len((tmp_path / "starts").read_text().split()))

    report = run_job(job, settings.model_copy(update={"python": python}), tell)
    assert starts_by_mode["timed"] == 2 + 6  # the first runs, and all the parents before anything is timed
    (culprit,), modes = report.culprits, modes_in(events)
    assert culprit.commit == commits[13]
    assert [line for line in culprit.patch.split("\n") if line.startswith(("-K", "-A"))] == ["-KERNEL = 'xx'"]
    assert modes.count("code") > 12 and modes.count("timed") < 24
    assert len((tmp_path / "starts").read_text().split()) < modes.count("code")  # its parents go from commit to commit


def test_an_idle_parent_is_moved_where_one_is_needed_but_a_series_never_gets_the_same_one_again(
    history, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr("runner.sandboxes.machine.Machine.width", 4)
    python = environment_with(tmp_path / "env", {"heavy.py": START.format(log=str(tmp_path / "starts"))})
    commits = [history.commit({"bench.py": f"import heavy\n{BENCH}", **lib(cost)}) for cost in (10, 20, 30, 40)]
    job, settings = history.job(commits[0], commits[1]), settings.model_copy(update={"python": python})
    with open_job(job, settings, Machine(()), Budget(300, threading.Event()), lambda _: None) as bench:
        recipe = next(bench.recipes.for_commits(job.ends, bench.nearest_wheel(None), by_wheels_first=False))
        sides, runs = [Side(recipe.make(Revision(commit=one)), Variant()) for one in commits], bench.runs
        first = runs.screen([RunRequest(side, "first") for side in sides[:2]])
        shortcut = shortcuts_for(first, plan_for(first, bench.asked))[0]

        def started_for(*places, shortcut=shortcut, parent=None):
            before = len((tmp_path / "starts").read_text().split())
            made = runs.round([RunRequest(sides[at], "timed", shortcut=shortcut, parent=parent) for at in places])
            assert [round(run.values["latency"].value, -1) for run in made] == [10 + 10 * at for at in places]
            return len((tmp_path / "starts").read_text().split()) - before

        assert (started_for(0, 1), started_for(0, 1, 2, 3)) == (2, 2)
        assert [started_for(0, 1, parent=number) for number in (0, 1, 1, 2)] == [0, 0, 0, 2]
        assert (started_for(0, 1, shortcut=None), started_for(1, 0), started_for(0, 1, parent=3)) == (2, 0, 2)


@pytest.mark.parametrize(
    ("base", "added", "outcome", "runs"),
    [("1.0", 0, "same", 2), ("random.random()", 0, "same", 4), ("random.random()", 1, "differ", 6)],
    ids=["alike", "drawn before the fork", "changed"],
)
def test_forks_can_show_the_same_results_and_fresh_processes_decide_the_rest(
    history, settings, tmp_path, base, added, outcome, runs
):
    bench = (
        "import time, toy\nstart = time.perf_counter()\ntoy.step()\nprint('step:', time.perf_counter() - start, 's')\n"
    )
    toy = "import heavy, random, time\nBASE = {}\ndef step():\n    time.sleep({})\n    return BASE + {}\n"
    python = environment_with(tmp_path / "env", {"heavy.py": START.format(log=str(tmp_path / "starts"))})
    before = history.commit({"bench.py": bench, "toy.py": toy.format(base, 0.02, 0)})
    events, job = [], history.job(before, history.commit({"toy.py": toy.format(base, 0.08, added)}))
    report = run_job(job, settings.model_copy(update={"python": python}), events.append)
    assert (report.results.outcome, modes_in(events).count("results")) == (outcome, runs)


@pytest.mark.usefixtures("on_any_load")
def test_a_script_with_several_threads_runs_beside_another_only_if_it_was_told_not_to_spin(make, settings, tmp_path):
    work = "hashlib.pbkdf2_hmac('sha256', b'a', b'b', 50_000)"
    timed = f"time.perf_counter()\n(one := threading.Thread(target=lambda: {work})).start(), {work}, one.join()\n"
    policy = "os.environ.get('OMP_WAIT_POLICY')"
    note = f"time.perf_counter()\nprint(began, ready, {policy}, file=open('{tmp_path}/set-ups', 'a'))\n"
    set_up = "began = os.times().elapsed\ntime.sleep(0.1)\nready = os.times().elapsed\n"
    job = make(f"import hashlib, threading\n{HEAD}{set_up}{timed}{note}{PRINT}")
    history = History.of(tmp_path / "project")
    report = run_job(history.job(job.ends.before.commit, history.fill(3)[-1], search=True), settings)
    spans = sorted(line.split() for line in (tmp_path / "set-ups").read_text().splitlines())
    beside = {one[2] for one, later in itertools.pairwise(spans) if float(later[0]) < float(one[1]) - 0.02}
    assert report.culprits and report.method.way != "fresh" and beside <= {"PASSIVE"}
    assert [span[2] for span in spans[:2]] == ["PASSIVE"] * 2 or Machine([]).width == 1


def test_a_search_that_is_given_more_time_goes_on_from_all_its_runs(make, settings, tmp_path):
    """With little time, it settles the ends first. With more, it would have started its search at a glance."""
    start, history = make(HEAD + PRINT).ends.before.commit, History.of(tmp_path / "project")
    job, events = history.job(start, history.fill(8)[-1], search=True), []
    stopped, _ = run_until(job, settings, lambda told: len(modes_in(told)) >= 16)
    report = run_job(job, settings, events.append)
    assert report.culprits and stopped.runs >= 14 and report.runs - len(modes_in(events)) >= stopped.runs
