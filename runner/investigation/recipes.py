"""Choose how to build a job's revisions, cheapest first."""

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from runner.builds import versions
from runner.builds.build import Build, Recipe
from runner.builds.environment import Environment
from runner.builds.git import Repository
from runner.builds.index import Index
from runner.builds.installed import AsInstalled
from runner.builds.installer import Installer
from runner.builds.layout import is_native
from runner.builds.locks import Locks
from runner.builds.main_line import MainLine
from runner.builds.nearest_wheel import FitCheck, NearestWheel
from runner.builds.overlay import Overlay
from runner.builds.source import SourceBuilds
from runner.builds.store import Store
from runner.builds.transplant import Transplant
from runner.builds.wheel import Wheels
from runner.formats.digest import digest
from runner.formats.job import Job, Span
from runner.formats.problem import Problem
from runner.formats.settings import RunnerSettings
from runner.investigation.packages import Packages
from runner.investigation.project import Project
from runner.runs.launcher import Launcher
from runner.sandboxes.choose import sandbox_for_builds


class Recipes:
    def __init__(self, job: Job, project: Project, settings: RunnerSettings, launcher: Launcher, store: Store) -> None:
        self._project, self._settings, self._launcher, self._store = project, settings, launcher, store
        self._build_command = settings.project(job.source.name).build_command
        own = list(project.layout.packages) if project.repository else ["torch"] * (project.known_package == ["torch"])
        self.survey = launcher.survey([*own, *project.held_layout.packages], project.imports)
        under_test = {name: found for name, found in self.survey.packages.items() if name in own}
        self.environment = self.survey.model_copy(update={"packages": under_test})
        installer = Installer(
            self.survey.markers["python_version"], self.survey.platform, settings.secrets(), store.check
        )
        index, requires = Index(settings, self.survey), lambda: launcher.survey(requires=True).requires
        self.locks = Locks(index, installer, store, self.environment, requires)
        self.packages = Packages(project, settings, self.locks)
        self._overlay_on = functools.cache(self._new_overlay)

    @functools.cached_property
    def wheels(self) -> Wheels:
        project = self._project
        return Wheels(self.locks, project.package, next(iter(project.trees), {}), project.scripts)

    @property
    def installed(self) -> Recipe:
        project = self._project
        return AsInstalled(
            self.environment, next(iter(project.trees), {}), next(iter(project.tips), None), project.scripts
        )

    @functools.cached_property
    def main_line(self) -> MainLine:
        assert self._project.repository
        return MainLine(self._project.repository, lambda: self.locks.available(self._project.package))

    def nearest_wheel(self, check: Callable[[Build], FitCheck], version: str | None = None) -> NearestWheel:
        """`version` is tried first. So is the bare checkout, where no native code of the project is installed."""
        assert self._project.repository
        first = [version] if version else [] if self.environment.wheel else [None]
        return NearestWheel(self._project.repository, self.main_line, self._overlay_on, check, first)

    def for_commits(self, span: Span, nearest: NearestWheel, *, by_wheels_first: bool) -> Iterator[Recipe]:
        """Each is tried only if the one before it could not be built, or did not fit."""
        project, repository = self._project, self._project.repository
        assert repository and span.before.commit and span.after.commit
        ends = span.before.commit, span.after.commit
        has_native = any(is_native(path) and project.layout.holds(path) for path in project.trees[0])
        if has_native and not self.environment.wheel and (source := self.source_builds()):
            yield source
            return
        changed = repository.changed(*ends)
        likeliest = next(nearest.candidates(*ends))
        if by_wheels_first and likeliest.wheel and any(map(is_native, changed)) and self.main_line.inside(*ends):
            yield nearest
        elif not (likeliest.wheel and self.main_line.wheels):  # there is no choice to make, so it is simply tried
            yield likeliest
        with suppress(Problem):
            yield nearest.for_both(span.before, span.after)
        if not all(map(is_native, changed)):
            yield from (self._transplant(repository, ends, base) for base in nearest.candidates(*ends) if base.wheel)
        if source := self.source_builds():
            yield source

    def _new_overlay(self, version: str | None) -> Overlay:
        project, installed = self._project, versions.parsed(self.environment.wheel_version or "")
        assert project.repository
        if version is None or (installed and installed.public == version):
            return Overlay(project.repository, self.environment, project.tips, project.scripts)
        layers = (self.locks.folder(lock),) if (lock := self.wheels.lock(version)) else ()
        return Overlay(project.repository, self._survey_with(layers), project.tips, project.scripts, layers, lock)

    def _transplant(self, repository: Repository, ends: tuple[str, str], base: Overlay) -> Transplant:
        survey = functools.partial(self._survey_with, base.layers)
        return Transplant(repository, survey, ends, self._project.scripts, base.layers, base.lock)

    def _survey_with(self, layers: tuple[Path, ...], texts: list[str] | None = None) -> Environment:
        return self._launcher.survey(self._project.layout.packages, texts=texts or (), layers=layers)

    def source_builds(self) -> Recipe | None:
        if not (self._project.repository and (command := self._build_command)):
            return None
        settings, launcher = self._settings, self._launcher

        def compile_in(checkout: Path) -> None:
            launcher.build(command, checkout, settings.build_timeout_s, sandbox_for_builds(settings, launcher.sandbox))

        identity = digest(command, settings.sandbox, self.environment.identity, *filter(None, [settings.build_image]))
        scratch = launcher.workspace.folder / "source"
        return SourceBuilds(self._project.repository, self._store, identity, scratch, compile_in, self._project.scripts)

    def commit_of(self, version: str) -> str | None:
        """A release's tag, or the commit of main that a nightly copies. Failing those, the wheel itself may say."""
        if not (repository := self._project.repository):
            return None
        found = self.wheels.find(version)
        commit = self.main_line.nightly_commits.get(found.dev) if found.dev else repository.tagged(str(found))
        commit = commit or self._overlay_on(version).environment.commit
        return repository.resolve(commit) if commit else None
