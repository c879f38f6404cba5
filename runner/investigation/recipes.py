"""Choose how to build a job's revisions, cheapest first, and add the packages that its repro needs."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.builds.build import Build, Recipe
from runner.builds.environment import Environment
from runner.builds.index import Index
from runner.builds.layout import is_native
from runner.builds.needs import Needs, needs_of
from runner.builds.overlay import Overlay
from runner.builds.source import SourceBuilds
from runner.builds.store import Store
from runner.builds.transplant import Transplant
from runner.builds.wheel import Wheels
from runner.formats.digest import digest
from runner.formats.job import Job, Revision, Span
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.settings import RunnerSettings
from runner.investigation.project import Project
from runner.runs.launcher import Launcher


@dataclass(frozen=True)
class WithPackages:
    recipe: Recipe
    layers: tuple[Path, ...]

    @property
    def runs_native_changes(self) -> bool:
        return self.recipe.runs_native_changes

    def make(self, revision: Revision) -> Build:
        return self.recipe.make(revision).with_layers(self.layers)


class Recipes:
    def __init__(self, job: Job, project: Project, settings: RunnerSettings, launcher: Launcher, store: Store) -> None:
        self._project, self._settings, self._launcher, self._store = project, settings, launcher, store
        self._build_command = settings.project(job.source.name).build_command
        self.survey = launcher.survey([*project.layout.packages, *project.held_layout.packages], project.imports)
        under_test = {name: found for name, found in self.survey.packages.items() if name in project.layout.packages}
        self.environment = self.survey.model_copy(update={"packages": under_test})
        self._missing = set(self.environment.missing)
        self._index = Index(settings, store, self.environment)

    @functools.cached_property
    def wheels(self) -> Wheels:
        project = self._project
        return Wheels(self._index, project.package, project.repository, next(iter(project.tips), None), project.scripts)

    def needs(self) -> Needs:
        project = self._project
        if not (self._missing or project.repro.requirements):
            return Needs([], [])
        under_test = [project.package, *project.layout.packages, *project.held_layout.packages]
        return needs_of(
            project.repro.requirements, self._missing, self.environment, under_test, self._settings.allowed_packages
        )

    def notes(self) -> list[Message]:
        needs = self.needs()
        return [
            Message(key, names=names)
            for key, names in (("installed", needs.install), ("refused", needs.refused))
            if names
        ]

    def also_needs(self, module: str) -> bool:
        """Note a module that a run could not import. True if the next builds will have it."""
        before = self.needs().install
        self._missing |= {module} - set(self._project.layout.packages)
        return self.needs().install != before

    def with_needs(self, recipe: Recipe) -> Recipe:
        install = self.needs().install
        return WithPackages(recipe, (self._index.packages(install, [self._project.package]),) if install else ())

    def for_span(self, span: Span, wheel_version: str | None = None) -> Iterator[Recipe]:
        """Each is tried only if the one before it could not be built or imported."""
        project, repository = self._project, self._project.repository
        if span.before.version and span.after.version:
            yield self.wheels
        if not (repository and span.before.commit and span.after.commit):
            return
        ends = span.before.commit, span.after.commit
        layers: tuple[Path, ...] = (self.wheels.layer(wheel_version),) if wheel_version else ()
        environment = self._survey_with(layers) if layers else self.environment
        has_native = any(is_native(path) and project.layout.holds(path) for path in project.trees[0])
        if has_native and not environment.wheel and (source := self.source_builds()):
            yield source
            return
        yield Overlay(repository, environment, ends, project.scripts, layers)
        if not layers and (released := self._nearest_release(ends[0])):
            yield Overlay(repository, self._survey_with(released), ends, project.scripts, released)
            layers = () if environment.wheel else released
        if (environment.wheel or layers) and not all(map(is_native, repository.changed(*ends))):
            yield Transplant(repository, lambda texts: self._survey_with(layers, texts), ends, project.scripts, layers)
        if source := self.source_builds():
            yield source

    def _survey_with(self, layers: tuple[Path, ...], texts: list[str] | None = None) -> Environment:
        return self._launcher.survey(self._project.layout.packages, texts=texts or (), layers=layers)

    def _nearest_release(self, commit: str) -> tuple[Path, ...]:
        version = self._project.repository.nearest_release(commit) if self._project.repository else None
        try:
            return (self.wheels.layer(str(version)),) if version else ()
        except Problem:
            return ()

    def source_builds(self) -> Recipe | None:
        if not (self._project.repository and (command := self._build_command)):
            return None
        compile_in = functools.partial(self._launcher.build, command, timeout_s=self._settings.build_timeout_s)
        identity = digest(command, self._settings.sandbox, self.environment.identity)
        scratch = self._launcher.workspace.folder / "source"
        return SourceBuilds(self._project.repository, self._store, identity, scratch, compile_in, self._project.scripts)

    def commit_of(self, version: str) -> str | None:
        """A release's tag, or the commit that a nightly was built from, which its own commit names in its subject."""
        if not (repository := self._project.repository):
            return None
        commit = repository.tagged(str(self.wheels.find(version))) or repository.tagged(version)
        if not commit and (built_from := self._survey_with((self.wheels.layer(version),)).commit):
            commit = repository.resolve(built_from)
            on_main = commit and re.search(r"nightly release \(([0-9a-f]{40})\)", repository.commit(commit).message)
            commit = repository.resolve(on_main[1]) if on_main else commit
        return commit
