import json
import re
from pathlib import Path

import pytest
import requests

from bot import settings
from bot.database import Database
from bot.tables import benchmarks
from bot.watch import folders
from bot.watch.benchmark import Benchmark, WatchedVariant
from bot.watch.watch_list import ListEntry
from runner.formats.job import Repro
from runner.formats.problem import Problem
from tests.support.processes import Perfbot
from tests.support.projects import BENCH, History, lib, perfbot
from tests.support.service import free_port
from tests.support.waiting import until


def watch(verb, *args, cwd, **more):
    done = perfbot("watch", verb, "--json", *args, cwd=cwd, **more)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_a_regression_is_reported_once_then_its_recovery_and_then_a_benchmark_that_broke(history):
    def tick(*args):
        return watch("run", *args, cwd=history.path)

    watch("add", "core", "--", "python", "bench.py", cwd=history.path)
    assert tick()["regressions"] == []
    history.fill(2)
    guilty = history.commit(lib(15), "Be careful (#7)")
    slow = history.fill(2)[-1]
    (found,) = tick()["regressions"]
    assert (found["verdict"], found["culprits"][0]["commit"], found["benchmarks"]) == ("slower", guilty, ["core"])
    assert (again := tick(slow))["regressions"] == again["measured"] == []
    mended = history.commit(lib(10))
    assert [(item["name"], item["regression"]) for item in tick()["recovered"]] == [("core", found["regression"])]
    history.commit(lib(10, "raise KeyError('gone')"))
    assert "KeyError" in tick()["paused"][0]["reason"] and tick()["paused"] == []
    (listed,) = watch("list", cwd=history.path)["benchmarks"]
    assert [(point["commit"], point["metric"], round(point["value"])) for point in listed["points"]] == [
        (history.first, "latency", 10),
        (slow, "latency", 15),
        (mended, "latency", 10),
    ]
    assert "It is paused." in (text := perfbot("watch", "list", cwd=history.path).stdout) and "speed is back" in text
    port, log = free_port(), Path("log").resolve()
    server = Perfbot(["serve", "--pages-only", "--port", port], log, log)
    try:
        password = until(lambda: log.exists() and re.search(r"password (\S+)\.", log.read_text()))[1]
        closed, opened = (
            requests.get(f"http://127.0.0.1:{port}/watch", auth=one).text for one in (None, ("", password))
        )
        assert ">core<" in opened and ">core<" not in closed and "only after you sign in" in closed
        assert requests.get(f"http://127.0.0.1:{port}/").ok
        assert requests.post(f"http://127.0.0.1:{port}/webhook").status_code == 404
    finally:
        server.kill()


def test_a_benchmark_that_a_server_took_over_is_not_said_to_have_been_measured_before(history):
    watch("add", "core", "--", "python", "bench.py", cwd=history.path)
    Database.open(settings.load(None, strict=False)).change(benchmarks.update().values(workflow="watch-1"))
    text = perfbot("watch", "run", cwd=history.path).stdout
    assert "took over one benchmark" in text and "skipped" not in text


def test_a_list_moves_to_another_repository_as_files_and_then_needs_docker(history, tmp_path):
    other, env = History(tmp_path / "other"), {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    (history.path / "mine.py").write_text(BENCH)
    watch("add", "mine", "--", "python mine.py", cwd=history.path)
    assert "already watched" in perfbot("watch", "add", "mine", "--", "true", cwd=history.path).stderr
    watch("export", tmp_path / "list", cwd=history.path)
    assert watch("list", cwd=other.path) == {"benchmarks": []}
    watch("import", "list", "--repo", other.path, cwd=tmp_path)
    assert "Start Docker" in watch("run", cwd=other.path, env=env)["not_run"][0]["reason"]
    assert watch("run", "--sandbox", "local", cwd=other.path)["measured"] == ["mine"]
    assert "`lost.py`" in perfbot("watch", "add", "mine", "--replace", "--", "python lost.py", cwd=other.path).stderr
    assert len(watch("list", cwd=other.path)["benchmarks"][0]["points"]) == 1
    watch("remove", "mine", cwd=history.path)
    assert [one["repo"] for one in watch("list", cwd=tmp_path)["benchmarks"]] == [str(other.path)]


ENTRY = ListEntry(
    "issue-5",
    Benchmark(
        repro=Repro(
            command="a\nb 'µ'",
            files={"x/b.py": "print('µs')\r\n", "empty.py": ""},
            requirements=("timm",),
            from_thread=True,
        ),
        variants=(WatchedVariant(name="eager", command="a"), WatchedVariant(name="compiled", metric="m")),
        slowdown={"thread": 5, "metric": "m", "ratio": 1.5},
    ),
    "maintainer",
    5,
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_reads_back_whole_however_an_editor_saved_it(encoding):
    folders.write([ENTRY], Path("list"))
    path = Path("list/issue-5/benchmark.toml")
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert folders.read(Path("list"), "owner") == [ListEntry(ENTRY.name, ENTRY.benchmark, "maintainer, owner", 5)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("comand = 'a'", "Did you mean `command`"),
        ("command = 'a'\nsandbox = 'local'", "sandbox"),
        ("command = 'a'\nfiles = ['../../../secret']", "leads out of the folder"),
        ("command = 'a'\nfiles = ['lost.py']", "No such file"),
        ("command = 'a'\nformat = 9", "Upgrade perfbot"),
        ("command = ", "Invalid value"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, said):
    folders.write([ENTRY], Path("list"))
    Path("list/issue-5/benchmark.toml").write_text(text)
    with pytest.raises(Problem, match=said):
        folders.read(Path("list"), "owner")
