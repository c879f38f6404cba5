"""Add to each build the packages that the repro needs, and those that its own revision declares or pins."""

from dataclasses import dataclass

from packaging.utils import canonicalize_name

from runner.builds import pins
from runner.builds.build import Build, Recipe
from runner.builds.locks import Locks
from runner.builds.needs import distribution_of, needs_of, unmet
from runner.formats.job import Revision
from runner.formats.message import Message
from runner.formats.settings import RunnerSettings
from runner.investigation.project import Project


class Packages:
    def __init__(self, project: Project, settings: RunnerSettings, locks: Locks) -> None:
        self._project, self._settings, self.locks = project, settings, locks
        self._missing = set(locks.environment.missing)
        self._installed: set[str] = set()  # for the repro, and so on both sides
        self._refused: set[str] = set()

    def also_needs(self, module: str) -> bool:
        """Note a module that a run could not import. True if that is news."""
        is_new = module not in (*self._missing, *self._project.layout.packages)
        self._missing |= {module} if is_new else set()
        return is_new

    def notes(self) -> list[Message]:
        lists = ("installed", sorted(self._installed)), ("refused", sorted(self._refused))
        return [Message(key, names=names) for key, names in lists if names]

    def _declared(self, commit: str | None) -> dict[str, pins.Declared]:
        if not (commit and (repository := self._project.repository) and self._settings.allow_declared_packages):
            return {}
        return pins.declared_in(repository.texts(commit, filter(pins.is_metadata, repository.files(commit))))

    def _allowed(self, commit: str | None) -> list[str]:
        """A commit from a fork may change the version of a declared package, but may not bring a new one."""
        if not ((repository := self._project.repository) and self._settings.allow_declared_packages):
            return list(self._settings.allowed_packages)
        if commit and not repository.is_on_own_branch(commit):
            commit = repository.merge_base(commit, repository.main)
        return [*self._settings.allowed_packages, *self._declared(commit), *self._declared(repository.main)]

    def added_to(self, build: Build) -> Build:
        project, environment, commit = self._project, self.locks.environment, build.revision.commit
        have, declared = {**environment.distributions, **build.lock}, self._declared(commit)
        missing = {name for name in map(distribution_of, self._missing) if name not in build.lock}
        own = [str(d.requirement) for name, d in declared.items() if d.is_required or name in missing]
        wanted = {name: name for name in missing} | unmet(project.repro.requirements, have, environment.markers)
        pinned = unmet([*own, *build.revision.pins], have, environment.markers)
        if not (wanted or pinned):
            return build
        names = (*project.known_package, *project.layout.packages, *project.held_layout.packages)
        under_test = [canonicalize_name(name) for name in names]
        needs = needs_of(wanted, pinned, under_test, self._allowed(commit))
        self._installed |= set(needs.install) - set(pinned.values())
        self._refused |= set(needs.refused)
        lock = self.locks.additions(build.lock, needs.install, under_test) if needs.install else {}
        return build.with_packages(lock, self.locks.folder(lock)) if lock else build


@dataclass(frozen=True)
class WithPackages(Recipe):
    bare: Recipe
    packages: Packages

    @property
    def runs_native_changes(self) -> bool:
        return self.bare.runs_native_changes

    def make(self, revision: Revision) -> Build:
        return self.packages.added_to(self.bare.make(revision))

    def for_both(self, before: Revision, after: Revision) -> Recipe:
        return WithPackages(self.bare.for_both(before, after), self.packages)
