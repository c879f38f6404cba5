"""The repository under test as a job sees it, and the repro made ready to run in it."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

from packaging.utils import canonicalize_name

from runner.builds.build import Entry
from runner.builds.environment import Environment
from runner.builds.git import Blob, Repository, open_repository
from runner.builds.layout import layout_of, package_name
from runner.builds.needs import imports_of
from runner.formats.job import Job, Variant
from runner.formats.problem import Check, Problem
from runner.formats.settings import RunnerSettings
from runner.repros.localise import is_one_script, localise, scripts_named
from runner.runs.fresh import Setup

_BENCHMARK_CODE = re.compile(r"(^|/)[^/]*bench[^/]*(/|\.(py|sh)$)|^perf(ormance)?/")


def open_repositories(job: Job, settings: RunnerSettings, check: Check) -> tuple[Repository | None, Repository | None]:
    """The one under test, which two releases can do without, and the one that is held at one commit."""
    token = settings.git_token.get_secret_value() if settings.git_token else None
    spans = [*filter(None, [job.ends]), *job.suspects]
    commits = [commit for span in spans for commit in (span.before.commit, span.after.commit) if commit]
    held = open_repository(job.held.source, settings.data_dir, token, [job.held.commit], check) if job.held else None
    if not (job.source.location and (spans or job.candidates or _needs_files_from(job))):
        return None, held
    try:
        repository = open_repository(job.source, settings.data_dir, token, commits, check)
    except Problem:
        if commits:
            raise
        return None, held
    if lacking := [commit for commit in commits if not repository.resolve(commit)]:
        raise Problem("missing_object", sha=lacking[0])
    return repository, held


def _needs_files_from(job: Job) -> bool:
    """A job that names no revision runs on the installed torch, so cloning PyTorch would only serve its scripts."""
    commands = [job.repro.command, *(variant.command or "" for variant in job.variants or ())]
    scripts = {name for command in commands for name in scripts_named(command)}
    return package_name(b"", b"", job.source.name or "") != "torch" or not (
        scripts and scripts <= job.repro.files.keys()
    )


class Project:
    def __init__(
        self, job: Job, settings: RunnerSettings, repository: Repository | None, held: Repository | None
    ) -> None:
        self._job, self._settings, self.repository = job, settings, repository
        spans = [job.ends] if job.ends else job.suspects
        commits = [commit for span in spans for commit in (span.after.commit, span.before.commit) if commit]
        self.tips = commits or [tip for tip in [repository.resolve(repository.main) if repository else None] if tip]
        self.trees = [repository.files(commit) for commit in self.tips] if repository else []
        self._held_files = held.files(job.held.commit) if held and job.held else None
        self._paths = {path for tree in self.trees for path in tree}
        exists = os.path.exists if settings.sandbox == "local" else lambda _: False
        self.repro, self.notes = localise(job.repro, self._held_files or self._paths, exists)
        self.variants = job.variants and (
            self._localised(job.variants[0], exists),
            self._localised(job.variants[1], exists),
        )
        self._commands = [variant.command or self.repro.command for variant in self.variants or [Variant()]]
        self._started = [name for command in self._commands for name in scripts_named(command)]
        self.scripts = [*self.repro.files, *(name for name in self._started if "/" not in name)]
        self.layout, self.held_layout = layout_of(self._paths, self.scripts), layout_of(self._held_files or ())
        self.pinned = {} if job.held else self._one_version_of_the_benchmark()

    def _localised(self, variant: Variant, exists: Callable[[str], bool]) -> Variant:
        if not variant.command:
            return variant
        repro, notes = localise(self._job.repro.model_copy(update={"command": variant.command}), self._paths, exists)
        self.notes = [*self.notes, *notes]
        return variant.model_copy(update={"command": repro.command})

    def _one_version_of_the_benchmark(self) -> dict[str, Blob]:
        """A benchmark that differs between the sides would measure two things. So would a helper of the benchmark."""
        helpers = {path for path in self._paths if _BENCHMARK_CODE.search(path) and not self._is_in_a_package(path)}
        started = {path for path in self._started if "bench" in path or not self._is_in_a_package(path)}
        wanted = (helpers | started) - set(self.repro.files)
        return {
            path: blob for path in sorted(wanted) if (blob := next((t[path] for t in self.trees if path in t), None))
        }

    def _is_in_a_package(self, path: str) -> bool:
        return "/" in path and self.layout.holds(path) and all(path in tree for tree in self.trees)

    def pinned_from(self, path: str) -> str:
        """The commit whose version of a benchmark file runs on both sides."""
        return next(commit for commit, tree in zip(self.tips, self.trees, strict=True) if path in tree)

    @property
    def can_fork(self) -> bool:
        return all(map(is_one_script, self._commands))

    def starts(self, path: str) -> bool:
        return path in self._started

    @functools.cached_property
    def package(self) -> str:
        """The project's name on the package index."""
        names = ("pyproject.toml", "setup.py")
        texts = (
            self.repository.texts(self.tips[0], names) if self.repository and self.tips else dict.fromkeys(names, b"")
        )
        source = self._job.source
        name = self._settings.project(source.name).package or package_name(
            texts[names[0]], texts[names[1]], source.name or (source.location if self.repository else "pytorch")
        )
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name):
            raise Problem("no_package_name")
        return canonicalize_name(name)

    @property
    def import_name(self) -> str | None:
        """The package that the project is named after, else the first that the repro imports, else any."""
        names, used = self.layout.packages, imports_of(self.repro.files.values())
        likely = [*(name.replace("-", "_") for name in self.known_package), "torch", *sorted(used), *names]
        return next((name for name in likely if name in names), None)

    @property
    def known_package(self) -> list[str]:
        try:
            return [self.package]
        except Problem:
            return []

    @property
    def imports(self) -> set[str]:
        """The modules that the repro's own scripts import, less those of the repro and the repository."""
        own = {
            Path(name).parts[0].removesuffix(".py") for name in (*(self._held_files or self._paths), *self.repro.files)
        }
        own |= {Path(name).stem for name in self.repro.files} | set(self.layout.packages)
        return imports_of(text for name, text in self.repro.files.items() if name.endswith(".py")) - own

    def setup(self, environment: Environment) -> Setup:
        extras: dict[str, Entry] = {**self.pinned, **{name: text.encode() for name, text in self.repro.files.items()}}
        timeout_s = self._job.timeout_s or self._settings.timeout_s
        if self._held_files is None:
            return Setup(self.repro.command, timeout_s, extras)
        # What is installed with native code stays as it is, since its tree would not import.
        places = self.held_layout.packages
        hidden = tuple(
            f"{places[name]}/" for name, found in environment.packages.items() if found.is_native and name in places
        )
        kept = {path: blob for path, blob in self._held_files.items() if not path.startswith(hidden)}
        return Setup(self.repro.command, timeout_s, extras, kept, self.held_layout.roots)
