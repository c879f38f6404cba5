"""Tiny projects in real git, whose benchmarks print a scripted time."""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

from runner.formats.job import Compare, Job, Repro, Revision, Search, Source, Span
from runner.run_job import run_job
from runner.runs.budget import Budget
from tests.support.processes import Perfbot

SAMPLES = Path(__file__).parents[1] / "samples"
BENCH = 'import random\nimport lib\nprint(f"latency: {lib.cost() * random.gauss(1, 0.003):.4f} ms")\n'
_IDENTITY = ("-c", "user.name=Sample", "-c", "user.email=sample@example.com", "-c", "commit.gpgsign=false")


def lib(cost, extra=""):
    return {"lib/__init__.py": f"def cost():\n    return {cost}\n{extra}"}


class History:
    def __init__(self, path, files=None):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")
        self.first = self.commit({"bench.py": BENCH, **lib(10)} if files is None else files, "Start")

    @classmethod
    def of(cls, path):
        """A repository that exists already."""
        found = cls.__new__(cls)
        found.path = path
        return found

    def git(self, *args):
        return subprocess.check_output(["git", "-C", self.path, *_IDENTITY, *args], text=True).strip()

    def commit(self, files, message="Change something"):
        for name, text in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink() if text is None else file.write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def fill(self, count):
        """Commits that change nothing that runs."""
        return [self.commit({"lib/notes.py": f"NOTE = {os.urandom(4).hex()!r}\n"}) for _ in range(count)]

    def branch(self, files):
        """A commit on top of main, which main does not get."""
        self.git("checkout", "-q", "--detach", "main")
        head = self.commit(files)
        self.git("checkout", "-q", "main")
        return head

    def job(self, before, after, command="python bench.py", search=False, **more):
        asked = {"ends": Span(before=Revision(commit=before), after=Revision(commit=after))}
        asked |= {key: more.pop(key) for key in Search.model_fields if key in more}
        question = Search(**asked) if search or len(asked) > 1 else Compare(**asked)
        job = Job(source=Source(location=str(self.path)), repro=Repro(command=command), question=question)
        return job.model_copy(update=more)


def publish(index, name, version, files, requires=()):
    """Put a wheel on a package index that lives in a folder."""
    folder, info = index / name, f"{name}-{version}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + "".join(
        f"Requires-Dist: {r}\n" for r in requires
    )
    files = {
        **files,
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in {
            **files,
            f"{info}/RECORD": "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]),
        }.items():
            wheel.writestr(path, text)
    (folder / "index.html").write_text("".join(f'<a href="{w.name}">{w.name}</a>' for w in folder.glob("*.whl")))


def environment_with(folder, files):
    """A virtual environment with these files installed. Returns its Python."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    for name, text in files.items():
        file = next(folder.glob("lib/*/site-packages")) / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return str(folder / "bin/python")


def perfbot(*args, cwd=None, env=None, stdin=None):
    with tempfile.TemporaryDirectory() as folder:
        given, stdout, stderr = (Path(folder, name) for name in ("in", "out", "err"))
        given.write_text(stdin or "")
        status = Perfbot(args, stdout, stderr, given, cwd, env).wait()
        return subprocess.CompletedProcess(args, status, stdout.read_text(), stderr.read_text())


def perfbot_json(verb, *args, **more):
    done = perfbot(verb, "--json", *args, **more)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def is_running(marker):
    """Whether any process has this text in its command line."""
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if marker.encode() in command_line.read_bytes():
                return True
        except OSError:
            continue
    return False


def run_until(job, settings, is_time_up):
    """Run a job whose budget ends when `is_time_up` says so of the events so far. Returns its report and those."""
    events = []
    with mock.patch.object(Budget, "remaining_s", lambda _: -1 if is_time_up(events) else 1):
        return run_job(job, settings, events.append), events


def count(events, kind):
    return sum(isinstance(event, kind) for event in events)
