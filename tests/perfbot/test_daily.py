"""A maintainer's everyday questions: the working folder, sizes, memory, the exit status and a project's own suite."""

import json
import re

import pytest

from bot.service import suites
from tests.support.projects import perfbot, perfbot_json
from tests.support.traps import BENCH, changed, compare, cost, project


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_working_folder_is_compared_with_head_and_nothing_in_it_changes():
    history = project({"bench.py": BENCH, "old.py": "", **cost(20)})
    (history.path / "toy.py").write_text("import os\nfrom quick import COST\nassert not os.path.exists('old.py')\n")
    (history.path / "quick.py").write_text("COST = 10\n")
    (history.path / "old.py").unlink()
    before = contents(history.path)
    done = perfbot("compare", "--", "python bench.py", cwd=history.path)
    assert "× faster" in done.stdout and "the working folder" in done.stdout and contents(history.path) == before
    versus = perfbot_json("versus", "python bench.py", "python -O bench.py", cwd=history.path)
    assert versus["metrics"][0]["before"] == pytest.approx(10, rel=0.05)


def test_a_folder_with_no_changes_runs_nothing_and_one_revision_twice_measures_the_noise():
    history = project({"bench.py": BENCH, **cost(20)})
    done = perfbot("compare", "--", "exit 1", cwd=history.path)
    assert done.returncode == 2 and "no changes" in done.stderr
    assert compare(history, "HEAD", "HEAD")["verdict"] == "no_change"


def test_each_size_gets_a_row_and_the_reply_says_where_the_gap_opens():
    toy = "import sys\nCOST = {} if int(sys.argv[1]) > 1000 else 10\n"
    history = project({"bench.py": BENCH, "toy.py": toy.format(10)})
    ends = history.first, history.commit({"toy.py": toy.format(30)})
    done = perfbot(
        "compare",
        *ends,
        "-L",
        "n",
        "64,512,4096",
        "--html",
        "../page.html",
        "--",
        "python",
        "bench.py",
        "{n}",
        cwd=history.path,
    )
    assert re.findall(r"\| latency, n=(\d+)", done.stdout) == ["64", "512", "4096"]
    assert "between `n=512` and `n=4096`" in done.stdout and "-L n 64,512,4096 -- 'python bench.py {n}'" in done.stdout
    assert 'class="sizes"' in (history.path.parent / "page.html").read_text()
    unused = perfbot("compare", *ends, "-L", "m", "1,2", "--", "python bench.py 1", cwd=history.path)
    assert unused.returncode == 2 and "{m}" in unused.stderr


@pytest.mark.parametrize(("after_mib", "verdict"), [(250, "slower"), (70, "no_change")])
def test_a_rise_of_memory_decides_only_if_it_is_large(after_mib, verdict):
    report = changed({"bench.py": BENCH}, "TABLE = b'x' * (@ << 20)\nCOST = 10", 50, after_mib)
    assert report["verdict"] == verdict
    assert verdict == "no_change" or (report["metrics"][0]["name"], report["memory"]["entries"][0]["line"]) == (
        "peak memory",
        1,
    )


def test_fail_on_sets_the_exit_status():
    history = project({"bench.py": BENCH, **cost(10)})
    ends = [history.first, history.commit(cost(20))]
    asked = [(ends, "Slower, differ"), (ends[::-1], "slower"), (ends, "inconclusive"), (ends, "quicker")]
    done = [
        perfbot("compare", *own, "--fail-on", words, "--", "python bench.py", cwd=history.path) for own, words in asked
    ]
    assert [one.returncode for one in done] == [3, 0, 0, 2]


SUITE = """import pytest, toy
@pytest.mark.parametrize("case", toy.CASES)
@pytest.mark.benchmark(max_time=0.01)
def test_sum(benchmark, case):
    benchmark(toy.step, case)
"""
TOY = "CASES = range{}\ndef step(case):\n    return sum(range({}.get(case, 4000)))\n"


@pytest.mark.slow
def test_a_pytest_suite_starts_with_what_moved_and_lists_what_is_new_gone_or_broken():
    history = project({"test_suite.py": SUITE, "toy.py": TOY.format((0, 14), {})})
    after = history.commit({"toy.py": TOY.format((1, 15), {7: 40_000, 3: 400, 9: None})})
    report = compare(history, history.first, after, "pytest test_suite.py")
    moved = [(re.search(r"\d+", m["name"])[0], m["verdict"]) for m in report["metrics"][:2]]
    suite = report["suite"]
    assert (
        moved == [("7", "slower"), ("3", "faster")]
        and suite["total"] == 12
        and "toy.py" in json.dumps(suite["reasons"])
    )
    assert [name[-3:] for key in ("new", "gone", "broken_after") for name in suite[key]] == ["14]", "[0]", "[9]"]


@pytest.mark.slow
def test_a_suite_fails_its_gate_on_a_wrong_result_in_any_benchmark_that_moved_or_on_one_that_broke():
    toy = "CASES = range(3)\ndef step(case):\n    sum(range({}.get(case, 40_000)))\n    return {}\n"
    history = project({"test_suite.py": SUITE, "toy.py": toy.format({}, 1)})
    after = history.commit({"toy.py": toy.format({0: 400, 1: 4000, 2: None}, "1 + case")})
    done = perfbot("compare", "HEAD~", after, "--fail-on", "broken", "--", "pytest test_suite.py", cwd=history.path)
    assert done.returncode == 3 and done.stdout.startswith("**The results differ. 0 slower, 2 faster")
    assert "1 newly broken" in done.stdout and "same in `test_suite.py::test_sum[0]`" in done.stdout


@pytest.mark.slow
def test_an_asv_suite_runs_on_each_side_with_no_flags():
    settings = {"version": 1, "project": "toy", "repo": ".", "branches": ["main"], "environment_type": "virtualenv"}
    benchmarks = "import toy\ndef time_step():\n    toy.step(1)\n"
    benchmarks += "time_step.repeat, time_step.rounds, time_step.warmup_time = 3, 1, 0.01\n"
    files = {"asv.conf.json": json.dumps(settings), "benchmarks/__init__.py": "", "benchmarks/steps.py": benchmarks}
    report = changed(files, TOY.format((0, 1), "{1: @}"), 4000, 60_000, "asv run")
    assert (report["verdict"], report["metrics"][0]["name"]) == ("slower", "steps.time_step")


def test_a_repository_with_no_suites_file_is_told_the_lines_to_paste():
    history = project({"benchmarks/test_suite.py": SUITE, **cost(1)})
    done = perfbot("compare", history.first, history.commit(cost(2)), cwd=history.path)
    assert suites.parse(re.search(r"`(suites = .*)`", done.stdout)[1].encode())[0].command.startswith(
        "pytest benchmarks"
    )


def test_a_repository_inside_the_folder_is_left_out_and_an_edited_submodule_is_named():
    history, inner = project({"bench.py": BENCH, **cost(20)}), project({"inner.py": ""})
    history.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(inner.path), "vendored")
    history.commit({})
    history.git("init", "-q", "scratch")
    assert "no changes" in perfbot("compare", "--", "python bench.py", cwd=history.path).stderr
    (history.path / "vendored/inner.py").write_text("EDITED = 1\n")
    assert "submodule `vendored`" in perfbot("compare", "--", "python bench.py", cwd=history.path).stderr


@pytest.mark.slow
def test_a_suite_whose_peak_of_memory_rose_is_slower():
    toy = "TABLE = b'x' * (@ << 20)\n" + TOY.format((0, 1), {})
    report = changed({"test_suite.py": SUITE}, toy, 1, 200, "pytest test_suite.py")
    assert (report["verdict"], report["metrics"][0]["name"]) == ("slower", "peak memory")
