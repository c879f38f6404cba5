"""The benchmark suites that a repository declares in `.github/perfbot.toml`, and which of them a PR calls for."""

import posixpath
import re
import shlex
import tomllib
from collections.abc import Collection

from pathspec import GitIgnoreSpec
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from runner.builds.git import Repository
from runner.formats.problem import Problem
from runner.formats.text import decode

PATH = ".github/perfbot.toml"
_MOST_SUITES, _MOST_READ = 100, 2000


class DeclaredSuite(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    command: str = Field(min_length=1)
    paths: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    metric: str | None = None
    gpu: str | None = None
    timeout_s: float | None = Field(default=None, gt=0)


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = Field(default=1, le=1)
    suites: list[DeclaredSuite] = Field(default=[], max_length=_MOST_SUITES)


def parse(data: bytes) -> list[DeclaredSuite]:
    try:
        table = tomllib.loads(decode(data, PATH))
        if isinstance(named := table.get("suites"), dict):  # [suites.NAME] as well as [[suites]]
            table["suites"] = [{"name": name, **suite} for name, suite in named.items()]
        return _File.model_validate(table).suites
    except ValidationError as error:
        first = error.errors()[0]
        raise Problem("bad_suites", error=f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (tomllib.TOMLDecodeError, TypeError) as error:
        raise Problem("bad_suites", error=str(error)) from error


def chosen(
    suites: list[DeclaredSuite], labels: Collection[str], changed: Collection[str], bench_label: str
) -> list[DeclaredSuite]:
    """`perf-bench:NAME` picks suites by name. Otherwise each suite's own labels and paths do; one with neither always
    runs.
    """
    if names := {label.partition(":")[2] for label in labels if label.startswith(f"{bench_label}:")}:
        if unknown := sorted(names - {suite.name for suite in suites}):
            raise Problem("no_such_suite", name=unknown[0], known=[suite.name for suite in suites])
        return [suite for suite in suites if suite.name in names]

    def is_called_for(suite: DeclaredSuite) -> bool:
        paths = GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", path) for path in suite.paths)
        touches = any(map(paths.match_file, changed))
        return touches or bool(set(suite.labels) & set(labels)) or not (suite.paths or suite.labels)

    return list(filter(is_called_for, suites))


def found_in(repository: Repository, commit: str) -> DeclaredSuite | None:
    """The suite that a repository has without declaring it."""
    files = repository.files(commit)
    if config := min((path for path in files if re.search(r"(^|/)asv\.conf\.jsonc?$", path)), key=len, default=None):
        folder = posixpath.dirname(config)
        return DeclaredSuite(
            name="asv", command=f"cd {shlex.quote(folder)} && " * bool(folder) + "asv run", requirements=("asv",)
        )
    tests = [path for path in files if re.search(r"(^|/)(test_[^/]*|[^/]*_test)\.py$", path)]
    tests = sorted(tests, key=lambda path: not re.search("bench|perf", path))[:_MOST_READ]
    uses = [
        path
        for path, text in repository.texts(commit, tests).items()
        if re.search(rb"def test\w*\([^)]*\bbenchmark\b", text)
    ]
    if not uses:
        return None
    command = f"pytest {shlex.quote(posixpath.commonpath(uses) or '.')} --benchmark-only"
    return DeclaredSuite(name="pytest-benchmark", command=command, requirements=("pytest-benchmark",))
