"""Choose how to build a job's revisions, cheapest first, and gather what its repro needs to run on them."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from runner.builds.build import Entry, Recipe
from runner.builds.environment import Environment
from runner.builds.git import Blob, Repository
from runner.builds.index import Index
from runner.builds.layout import is_native, layout_of, package_name
from runner.builds.needs import Needs, imports_of, needs_of
from runner.builds.overlay import Overlay
from runner.builds.source import SourceBuilds
from runner.builds.store import Store
from runner.builds.transplant import Transplant
from runner.builds.tree import Tree
from runner.builds.wheel import Wheels
from runner.formats.digest import digest
from runner.formats.job import Job, Revision, Span
from runner.formats.problem import Problem
from runner.formats.settings import RunnerSettings
from runner.formats.text import tail
from runner.repros.localise import localise, scripts_named
from runner.repros.shell import failing_fast
from runner.runs.budget import Stages
from runner.runs.lab import Setup
from runner.runs.launcher import Launcher
from runner.runs.run import failure_of
from templates import say


class Builder:
    def __init__(
        self,
        job: Job,
        settings: RunnerSettings,
        launcher: Launcher,
        store: Store,
        stages: Stages,
        repositories: tuple[Repository | None, Repository | None],
    ) -> None:
        """`repositories` are the one under test and the one held fixed."""
        self._job, self._settings, self._launcher, self._store, self._stages = job, settings, launcher, store, stages
        self.repository, self._held = repositories
        self._project = settings.project(job.source.name)
        span = job.ends or job.suspects[0]
        self._tips = [commit for commit in (span.after.commit, span.before.commit) if commit]
        self._tips = self._tips or [tip for tip in [self.repository and self.repository.resolve("HEAD")] if tip]
        self._trees = [self.repository.files(commit) for commit in self._tips] if self.repository else []
        self._held_files = self._held.files(job.held.commit) if self._held and job.held else None
        paths = self._held_files or {path: blob for tree in self._trees for path, blob in tree.items()}
        self.repro, self.notes = localise(job.repro, paths)
        self._layout = layout_of({path for tree in self._trees for path in tree})
        self._pinned = {} if job.held else self._one_version_of_each_script()
        self._scripts = [*self.repro.files, *(name for name in scripts_named(self.repro.command) if "/" not in name)]
        self._layout = layout_of({path for tree in self._trees for path in tree}, self._scripts)
        self._held_layout = layout_of(self._held_files or ())
        own = {Path(name).parts[0].removesuffix(".py") for name in (*paths, *self.repro.files)}
        own |= {Path(name).stem for name in self.repro.files} | set(self._layout.packages)
        scripts = [text for name, text in self.repro.files.items() if name.endswith(".py")]
        names = [*self._layout.packages, *self._held_layout.packages]
        self._survey = launcher.survey(names, imports_of(scripts) - own)
        self.environment = self._only_under_test(self._survey)
        self._missing = set(self.environment.missing)
        self._index = Index(settings, store, self.environment)

    def _only_under_test(self, survey: Environment) -> Environment:
        packages = {name: found for name, found in survey.packages.items() if name in self._layout.packages}
        return survey.model_copy(update={"packages": packages})

    def _one_version_of_each_script(self) -> dict[str, Blob]:
        """A benchmark that differs between the sides would measure two things. The package's own modules are exempt."""
        pinned = {}
        for path in scripts_named(self.repro.command):
            blobs = [tree.get(path) for tree in self._trees]
            is_product = self._layout.holds(path) and "/" in path and "bench" not in path and all(blobs)
            if path not in self.repro.files and not is_product and (blob := next(filter(None, blobs), None)):
                pinned[path] = blob
                if len(set(blobs)) > 1:
                    self.notes.append(say("script_pinned", path=path, commit=self._tips[blobs.index(blob)][:7]))
        return pinned

    def is_under_test(self, module: str) -> bool:
        return module in self._layout.packages

    def is_replaced(self, path: str) -> bool:
        return (path in self._pinned or path in self.repro.files) and all(path in tree for tree in self._trees)

    def is_product(self, path: str) -> bool:
        return self._layout.holds(path)

    @functools.cached_property
    def package(self) -> str:
        tree = self._trees[0] if self._trees else {}
        texts = [
            self.repository.read(tree.get(name)) if self.repository else b"" for name in ("pyproject.toml", "setup.py")
        ]
        name = self._project.package or package_name(
            texts[0], texts[1], self._job.source.name or self._job.source.location
        )
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name):
            raise Problem("no_package_name")
        return name

    @functools.cached_property
    def wheels(self) -> Wheels:
        return Wheels(self._index, self.package, self.repository, next(iter(self._tips), None), self._scripts)

    def also_needs(self, module: str) -> bool:
        """Note a module that a run could not import. True if the next set-up will bring it."""
        before = self._needs().install
        self._missing |= {module} - set(self._layout.packages)
        return self._needs().install != before

    def _needs(self) -> Needs:
        under_test = [self.package, *self._layout.packages, *self._held_layout.packages]
        return needs_of(
            self.repro.requirements, self._missing, self.environment, under_test, self._settings.allowed_packages
        )

    def needs_notes(self) -> list[str]:
        needs = self._needs()
        return [
            say(key, names=names) for key, names in (("installed", needs.install), ("refused", needs.refused)) if names
        ]

    def setup(self) -> Setup:
        install = self._needs().install
        layers = (self._index.packages(install, [self.package]),) if install else ()
        extras: dict[str, Entry] = {**self._pinned, **{name: text.encode() for name, text in self.repro.files.items()}}
        held = None
        if self._held_files is not None:
            # What is installed with native code stays as it is: its tree would not import.
            native = [name for name, found in self._survey.packages.items() if found.is_native]
            hidden = tuple(
                f"{self._held_layout.packages[name]}/" for name in native if name in self._held_layout.packages
            )
            held = Tree(self._held), self._held_layout.roots
            self._launcher.workspace.empty_held()
            kept = {path: blob for path, blob in self._held_files.items() if not path.startswith(hidden)}
            held[0].sync(self._launcher.workspace.held, {**kept, **extras})
        return Setup(
            failing_fast(self.repro.command), self._job.timeout_s or self._settings.timeout_s, extras, layers, held
        )

    def recipes(self, span: Span, wheel_version: str | None = None) -> Iterator[Recipe]:
        """Each is tried only if the one before it could not be built or imported."""
        if span.before.version and span.after.version:
            yield self.wheels
        if not (self.repository and span.before.commit and span.after.commit):
            return
        repository, ends = self.repository, (span.before.commit, span.after.commit)
        layers: tuple[Path, ...] = (self.wheels.layer(wheel_version),) if wheel_version else ()
        environment = self._survey_with(layers) if layers else self.environment
        has_native = any(is_native(path) and self._layout.holds(path) for path in self._trees[0])
        if has_native and not environment.wheel and (source := self.source_builds()):
            yield source
            return
        yield Overlay(repository, environment, ends, self._scripts, layers)
        if not layers and (released := self._nearest_release(ends[0])):
            yield Overlay(repository, self._survey_with(released), ends, self._scripts, released)
            layers = () if environment.wheel else released
        if (environment.wheel or layers) and not all(map(is_native, repository.changed(*ends))):
            yield Transplant(repository, lambda texts: self._survey_with(layers, texts), ends, self._scripts, layers)
        if source := self.source_builds():
            yield source

    def _survey_with(self, layers: tuple[Path, ...], texts: list[str] | None = None) -> Environment:
        return self._launcher.survey(self._layout.packages, texts=texts or (), layers=layers)

    def _nearest_release(self, commit: str) -> tuple[Path, ...]:
        tag = self.repository and self.repository.nearest_tag(commit)
        version = re.search(r"\d+(\.\d+)+", tag or "")
        try:
            return (self.wheels.layer(version[0]),) if version else ()
        except Problem:
            return ()

    def source_builds(self) -> Recipe | None:
        if not (self.repository and (command := self._project.build_command)):
            return None

        def compile_in(folder: Path) -> None:
            with self._stages.timing("build"):
                ended = self._launcher.build(command, folder, self._settings.build_timeout_s)
            if failure := failure_of(ended, self._settings.build_timeout_s):
                raise Problem("build_failed", failure=failure, log=tail(ended.stdout + ended.stderr))

        identity = digest(command, self._settings.sandbox, self.environment.identity)
        scratch = self._launcher.workspace.live / "source"
        return SourceBuilds(self.repository, self._store, identity, scratch, compile_in, self._scripts)

    def commit_of(self, version: str) -> Revision | None:
        """A release's tag, or the commit that a nightly was built from, which its own commit names in its subject."""
        if not self.repository:
            return None
        commit = self.repository.tagged(str(self.wheels.find(version))) or self.repository.tagged(version)
        if not commit and (built_from := self._survey_with((self.wheels.layer(version),)).commit):
            commit = self.repository.resolve(built_from)
            on_main = commit and re.search(
                r"nightly release \(([0-9a-f]{40})\)", self.repository.commit(commit).message
            )
            commit = self.repository.resolve(on_main[1]) if on_main else commit
        return Revision(commit=commit) if commit else None
