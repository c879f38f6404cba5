"""The repository under test as a job sees it, and the repro made ready to run in it."""

import functools
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from runner.builds.build import Entry
from runner.builds.clones import open_repository
from runner.builds.environment import Environment
from runner.builds.git import Blob, Repository
from runner.builds.layout import layout_of, package_name
from runner.builds.needs import imports_of
from runner.formats.job import Job, Source, Variant
from runner.formats.problem import Check, Problem
from runner.formats.settings import RunnerSettings
from runner.repros.localise import is_one_script, localise, placement_in, scripts_named
from runner.repros.work_tree import WorkTree
from runner.runs.fresh import Setup

_BENCH = r"(?<![a-z])(micro|torch|triton)?bench(mark)?(s|es|ing)?(?![a-z])"
_BENCHMARK_CODE = re.compile(rf"{_BENCH}[^/]*(/|\.(py|sh)$)|^perf(ormance)?/")
_ONLY_A_BENCHMARK = re.compile(rf"{_BENCH}|(^|/)(perf|repro)[./]|(^|/)test[s_./]|_(test|repro)\.py$")


def open_repositories(job: Job, settings: RunnerSettings, check: Check) -> tuple[Repository | None, Repository | None]:
    """The one under test, which two releases can do without, and the one that is held at one commit."""

    def opened(source: Source, commits: list[str]) -> Repository:
        return open_repository(source, settings.data_dir, settings.git_token_for(source.location), commits, check)

    spans = [*filter(None, [job.ends]), *job.suspects]
    commits = [commit for span in spans for commit in (span.before.commit, span.after.commit) if commit]
    held = opened(job.held.source, [job.held.commit]) if job.held else None
    if not (job.source.location and (spans or (job.search and job.search.candidates) or _needs_files_from(job))):
        return None, held
    try:
        repository = opened(job.source, commits)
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
        self.variants = job.variants and self._localised(job.variants, exists)
        self._commands = [variant.command or self.repro.command for variant in self.variants or [Variant()]]
        self._started = [name for command in self._commands for name in scripts_named(command)]
        self.scripts = [*self.repro.files, *(name for name in self._started if "/" not in name)]
        self.layout, self.held_layout = layout_of(self._paths, self.scripts), layout_of(self._held_files or ())
        self.pinned = {} if job.held else self._one_version_of_the_benchmark()

    def _localised(self, variants: tuple[Variant, Variant], exists: Callable[[str], bool]) -> tuple[Variant, Variant]:
        """What the two commands differ in is the point of the job, so it is never mapped away."""
        written = [
            self._job.repro.model_copy(update={"command": v.command or self._job.repro.command}) for v in variants
        ]
        is_about_placement = placement_in(written[0].command) != placement_in(written[1].command)
        mapped = [localise(repro, self._paths, exists, keeps_placement=is_about_placement) for repro in written]
        if written[0] != written[1] and mapped[0][0] == mapped[1][0]:
            raise Problem("variants_alike", command=mapped[0][0].command)
        self.notes = [note for _, notes in mapped for note in notes]
        one, other = (
            variant.model_copy(update={"command": variant.command and repro.command})
            for variant, (repro, _) in zip(variants, mapped, strict=True)
        )
        return one, other

    def _one_version_of_the_benchmark(self) -> dict[str, Blob]:
        """A benchmark that differs between the sides would measure two things. So would a helper of the benchmark."""
        helpers = {path for path in self._paths if _BENCHMARK_CODE.search(path) and not self._is_in_a_package(path)}
        started = {path for path in self._started if _BENCHMARK_CODE.search(path) or not self._is_in_a_package(path)}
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
        return self._settings.shortcuts and all(map(is_one_script, self._commands))

    @staticmethod
    def is_only_a_benchmark(path: str) -> bool:
        """As against a program that is itself the product."""
        return bool(_ONLY_A_BENCHMARK.search(path))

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
        folders = {Path(name).parent for name in self.repro.files}
        own |= {Path(name).stem for name in self._paths if name.endswith(".py") and Path(name).parent in folders}
        return imports_of(text for name, text in self.repro.files.items() if name.endswith(".py")) - own

    def setup(self, environment: Environment) -> Setup:
        extras: dict[str, Entry] = {**self.pinned, **{name: text.encode() for name, text in self.repro.files.items()}}
        timeout_s = self._job.timeout_s or self._settings.timeout_s
        own_path = self._job.terminal.python_path if self._job.terminal else ()
        plain = Setup(self.repro.command, timeout_s, extras, own_path=own_path, can_fork=self.can_fork)
        search = self._job.search
        plain = replace(plain, is_lenient=bool(search and not (search.ends or search.suspects)))
        if self._job.terminal and self._job.terminal.root:
            plain = replace(plain, work_tree=WorkTree.of(self._job.terminal.root, {*self._paths, *self.repro.files}))
        if self._held_files is None:
            return plain
        # What is installed with native code stays as it is, since its tree would not import.
        places = self.held_layout.packages
        hidden = tuple(
            f"{places[name]}/" for name, found in environment.packages.items() if found.is_native and name in places
        )
        kept = {path: blob for path, blob in self._held_files.items() if not path.startswith(hidden)}
        return replace(plain, held=kept, held_roots=self.held_layout.roots)
