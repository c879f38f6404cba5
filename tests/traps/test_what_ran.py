"""Changes that could be left out of the runs, so that `no_change` would be about other code."""

import json
import signal

import pytest

from tests.support.processes import Perfbot
from tests.support.projects import perfbot, perfbot_json
from tests.support.traps import BENCH, JITTER, changed, compare, cost, project, said
from tests.support.waiting import until

pytestmark = pytest.mark.slow

FALLS_BACK = "try:\n    from {}.fast import COST\nexcept ImportError:\n    COST = 100\n"


def with_a_bumped_submodule(path, toy):
    inner = project({"fast.py": "COST = 10\n"})
    history = project({"bench.py": BENCH, "toy.py": toy})
    history.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", inner.path, path)
    before = history.commit({})
    inner.commit({"fast.py": "COST = 20\n"})
    history.git("-C", path, "pull", "-q")
    return history, before, history.commit({})


@pytest.mark.parametrize(
    ("path", "toy"),
    [
        ("lib", FALLS_BACK.format("lib")),
        ("third_party/quick", FALLS_BACK.format("third_party.quick")),
        ("data", "import os\nCOST = int(open('data/fast.py').read()[7:]) if os.path.exists('data/fast.py') else 1\n"),
    ],
)
def test_a_submodule_runs_at_each_sides_commit(path, toy):
    report = compare(*with_a_bumped_submodule(path, toy))
    assert report["verdict"] == "slower" and report["metrics"][0]["before"] == pytest.approx(10, rel=0.05)
    assert report["culprits"][0]["hunks"] == [{"file": f"{path}/fast.py", "line": 1}]


def test_the_submodules_of_a_remote_repository_are_fetched():
    history, before, after = with_a_bumped_submodule("lib", FALLS_BACK.format("lib"))
    report = perfbot_json("compare", "--repo", history.path.as_uri(), before, after, "--", "python bench.py")
    assert report["verdict"] == "slower"


def test_a_changed_submodule_that_the_clone_lacks_is_an_objection(tmp_path):
    history, before, after = with_a_bumped_submodule("lib", FALLS_BACK.format("lib"))
    history.git("clone", "-q", ".", tmp_path / "clone")
    report = perfbot_json("compare", "--repo", tmp_path / "clone", before, after, "--", "python bench.py")
    assert report["verdict"] == "inconclusive" and "submodule" in report["reason"]


@pytest.mark.parametrize("name", ["preprocess.py", "attest.py", "workbench.py", "perf_counters.py"])
def test_a_change_to_the_started_program_is_never_no_change(name):
    report = changed({}, JITTER + "print(f'latency: {j(@):.4f} ms')", 10, 20, f"python {name}", name=name)
    assert report["verdict"] == "inconclusive" and name in report["reason"]


def test_a_module_is_not_held_still_for_having_bench_in_its_name():
    bench = BENCH.replace("import toy", "import workbench as toy")
    assert changed({"bench.py": bench}, "COST = @", 10, 20, name="workbench.py")["verdict"] == "slower"


@pytest.mark.parametrize("name", ["MAX_TOKEN_COUNT", "SORT_KEY", "PGO", "HF_TOKEN"])
def test_the_command_sees_the_users_variables(name):
    toy = f"import os\nCOST = @ if os.environ.get({name!r}) else 1"
    assert changed({"bench.py": BENCH}, toy, 10, 20, env={name: "4096"})["verdict"] == "slower"


def test_the_users_python_path_counts_and_leads_into_each_sides_tree(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/scale.py").write_text("BY = 3\n")
    history = project({"bench.py": BENCH, "toy.py": "import part, scale\nCOST = part.COST * scale.BY\n"})
    before, after = (history.commit({"deep/down/part.py": f"COST = {ms}\n"}) for ms in (10, 20))
    report = compare(history, before, after, env={"PYTHONPATH": f"{tmp_path}/mine:{history.path}/deep/down"})
    assert report["verdict"] == "slower" and report["metrics"][0]["before"] == pytest.approx(30, rel=0.05)


def test_a_variable_that_is_withheld_and_looked_up_is_an_objection():
    toy = "import os\nCOST = @ if os.environ.get('GITHUB_TOKEN') else 1"
    report = changed({"bench.py": BENCH}, toy, 10, 20, env={"GITHUB_TOKEN": "not-for-the-repro"})
    assert report["verdict"] == "inconclusive" and "GITHUB_TOKEN" in report["reason"]


OTHER = JITTER + "import toy\nprint(f'latency: {j(5):.4f} ms')\n"
READS = JITTER + 'import toy\nprint(f\'latency: {j(toy.COST if "big" in open("size.cfg").read() else 1):.4f} ms\')\n'


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"bench.py": OTHER, "kernels/bench.py": BENCH}, "python bench.py"),
        ({"bench.py": OTHER, "kernels/bench.py": BENCH}, "python -m bench"),
        ({"tools/run.py": READS, "size.cfg": "small", "kernels/size.cfg": "big"}, "python ../tools/run.py"),
        ({"tools/run.py": BENCH, "kernels/notes.md": ""}, "python tools/run.py"),
    ],
    ids=["a script", "a module", "a file that is read", "a path that only the root has"],
)
def test_a_command_typed_in_a_subfolder_means_its_files(files, command):
    history = project({**files, **cost(10)})
    ends = history.first, history.commit(cost(20))
    assert perfbot_json("compare", *ends, "--", command, cwd=history.path / "kernels")["verdict"] == "slower"


def test_versus_and_a_watched_benchmark_mean_the_subfolder_too():
    own = JITTER + "import sys\nprint(f'latency: {j(10 * len(sys.argv)):.4f} ms')\n"
    history = project({"bench.py": OTHER, "kernels/bench.py": own, **cost(10)})
    folder = history.path / "kernels"
    assert perfbot_json("versus", "python bench.py", "python bench.py --new", cwd=folder)["verdict"] == "slower"
    for words in (["add", "mine", "--", "python bench.py"], ["run"]):
        perfbot("watch", *words, cwd=folder)
    (listed,) = json.loads(perfbot("watch", "list", "--json", cwd=folder).stdout)["benchmarks"]
    assert listed["points"][0]["value"] == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize(
    ("edit", "staged"),
    [(cost(20), False), (cost(20), True), ({"size.cfg": "big, very"}, False), ({"toy.py": None}, False)],
)
def test_an_uncommitted_edit_to_a_file_in_use_is_an_objection(edit, staged):
    history = project({"bench.py": READS, "size.cfg": "big", **cost(10)})
    history.git("checkout", "-qb", "feature")
    history.commit({"notes.md": "x"})
    ((name, text),) = edit.items()
    (history.path / name).write_text(text) if text else (history.path / name).unlink()
    history.git("add", "-u" if staged else "-n", ".")
    report = perfbot_json("compare", "main", "HEAD", "--", "python bench.py", cwd=history.path)
    assert report["verdict"] == "inconclusive" and name in report["reason"]


@pytest.mark.parametrize(
    ("name", "looks_for_it"),
    [
        ("passes/verify.py", "import glob\nCOST = 10 * len(glob.glob('passes/*.py'))"),
        ("plugin.py", "try:\n    import plugin\nexcept ImportError:\n    pass\nCOST = 10"),
        ("local.cfg", "try:\n    open('local.cfg')\nexcept OSError:\n    pass\nCOST = 10"),
        ("ignored/big.txt", "import os\nCOST = 10 + os.path.exists('ignored/big.txt')"),
    ],
)
def test_a_file_that_git_lacks_and_the_code_looks_for_is_an_objection(name, looks_for_it):
    history = project({"bench.py": BENCH, "toy.py": looks_for_it, "passes/fuse.py": "", ".gitignore": "ignored/\n"})
    (history.path / "toy.py").write_text(looks_for_it + "\nVERSION = 2\n")
    (history.path / name).parent.mkdir(exist_ok=True)
    (history.path / name).write_text("")
    report = perfbot_json("compare", "HEAD", history.git("stash", "create"), "--", "python bench.py", cwd=history.path)
    assert report["verdict"] == "inconclusive" and name.partition("/")[0] in report["reason"]


def test_edits_and_files_that_the_runs_never_touch_leave_a_clear_answer():
    history = project({"bench.py": BENCH, "README.md": "old", **cost(10)})
    history.commit({"toy.py": "COST = 5 + 5\n"})
    for name in ("README.md", "scratch.py"):
        (history.path / name).write_text("new")
    assert perfbot_json("compare", "HEAD~", "HEAD", "--", "python bench.py", cwd=history.path)["verdict"] == "no_change"


def killed_search(tmp_path, condition, env=None):
    """Kills a search once it has timed its ends. Returns a function that starts it again."""
    toy = f"import os, time\ntime.sleep(0.05)\nCOST = {{}} if {condition} else 10\n"
    history = project({"bench.py": BENCH, "toy.py": toy.format(10)})
    history.fill(3)
    history.commit({"toy.py": toy.format(20)})
    words = ["--repo", history.path, history.first, history.fill(3)[-1], "--", "python bench.py"]
    (log := tmp_path / "progress").touch()
    job = Perfbot(["bisect", *words], log, log, env=env)
    until(lambda: "So far" in log.read_text(), explain=log.read_text)
    job.send_signal(signal.SIGKILL)
    assert job.wait() == -signal.SIGKILL
    return lambda **options: perfbot_json("bisect", *words, **options)


def test_stored_runs_are_not_reused_under_another_variable(tmp_path):
    again = killed_search(tmp_path, "os.environ['FUSION'] == '1'", {"FUSION": "1"})
    assert again(env={"FUSION": "0"})["verdict"] == "no_change"


@pytest.mark.parametrize("condition", ["'1' in open(r'{folder}/helper.py').read()", "__import__('helper').ON"])
def test_stored_runs_are_not_reused_once_a_file_outside_the_tree_has_changed(tmp_path, condition):
    (folder := tmp_path / "outside").mkdir()
    (folder / "helper.py").write_text("ON = 1\n")
    again = killed_search(tmp_path, f"(__import__('sys').path.append('{folder}') or {condition.format(folder=folder)})")
    (folder / "helper.py").write_text("ON = False\n")
    assert again()["verdict"] == "no_change"


def test_a_reply_says_that_it_reused_stored_runs(tmp_path):
    report = killed_search(tmp_path, True)()
    assert report["verdict"] == "slower" and "earlier attempt" in said(report)


@pytest.mark.parametrize("small", [1.1, 1])
def test_a_gain_that_only_the_fast_ends_branch_has_is_not_blamed_on_a_commit(small):
    history = project(
        {"bench.py": BENCH, "toy.py": "import a, b\nCOST = 10 * a.X * b.X\n", "a.py": "X = 1", "b.py": "X = 1"}
    )
    hotfix = history.branch({"a.py": "X = 0.5"})
    history.git("tag", "v1.0.1", hotfix)
    history.fill(2)
    history.commit({"b.py": f"X = {small}  # changed"})
    history.fill(2)
    headline, _, rest = perfbot(
        "bisect", "--repo", history.path, "v1.0.1", "main", "--", "python bench.py"
    ).stdout.partition("\n")
    assert "slower" in headline and "Probable culprit" not in headline
    assert hotfix[:7] in rest.partition("never got")[2] and "restores the speed" not in rest
