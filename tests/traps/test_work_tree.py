"""A command that reaches into the user's own folder would run the same code on both sides."""

import pytest

from runner.repros.work_tree import WorkTree
from tests.support.traps import BENCH, JITTER, changed, compare, cost, project

READS = JITTER + "import os\nprint(f'latency: {j(int(open(@ + \"/cost.txt\").read())):.3f} ms')\n"


@pytest.mark.parametrize("command", ["python {root}/app/bench.py", "cd '{root}/app' && python bench.py"])
def test_an_absolute_path_in_the_command_means_each_sides_copy(command):
    history = project({"app/bench.py": BENCH, "app/toy.py": "COST = 10"})
    after = history.commit({"app/toy.py": "COST = 20"})
    assert compare(history, history.first, after, command.format(root=history.path))["verdict"] == "slower"


def test_an_absolute_path_in_a_variable_does_too(monkeypatch):
    history = project({"bench.py": READS.replace("@", 'os.environ["ROOT"]'), "cost.txt": "10"})
    monkeypatch.setenv("ROOT", str(history.path))
    assert compare(history, history.first, history.commit({"cost.txt": "20"}))["verdict"] == "slower"


def test_a_script_that_reads_the_work_tree_by_itself_is_objected_to():
    history = project({"cost.txt": "10"})
    before = history.commit({"bench.py": READS.replace("@", f'"{history.path}"')})
    report = compare(history, before, history.commit({"cost.txt": "20"}))
    assert (report["verdict"], report["objections"]) == ("inconclusive", ["read_the_work_tree"])


def test_only_paths_to_what_git_has_are_moved():
    tree = WorkTree.of("/w", ["bin/tool", "my dir/a.py"])
    text = "/w/.venv/bin:/w/bin:/work/bin:/x/w/bin '/w/my dir/a.py' /w"
    assert tree.moved(text, "/c") == "/w/.venv/bin:/c/bin:/work/bin:/x/w/bin '/c/my dir/a.py' /c"


def test_a_change_to_nothing_but_a_helper_of_the_benchmark_is_not_no_change():
    report = changed({"bench/run.py": BENCH}, "COST = @", 10, 20, "python bench/run.py", name="bench/toy.py")
    assert (report["verdict"], report["objections"]) == ("inconclusive", ["script_replaced"])


def test_a_secret_that_the_command_passes_is_blanked_where_the_script_prints_it(monkeypatch):
    monkeypatch.setenv("MYSQL_PWD", "madeUpValue0002")
    history = project({"bench.py": "import os, sys\nprint(sys.argv[2], os.environ['MYSQL_PWD'])\n" + BENCH, **cost(1)})
    report = compare(history, history.first, history.commit(cost(2)), "python bench.py --token madeUpValue0001")
    assert "madeUpValue" not in str(report) and "[secret] [secret]" in report["logs"]["after"]
