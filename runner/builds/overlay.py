"""Checkouts and overlays: a commit's Python, over the native and generated files of a wheel if there is one."""

import functools
import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from runner.builds.build import Build, Entry, Link, Lock, Recipe
from runner.builds.environment import Environment, Installed
from runner.builds.git import Repository
from runner.builds.layout import Layout, is_native, layout_of
from runner.formats.digest import digest
from runner.formats.job import Revision

_VERSION_FILE = re.compile(r"(^|/)_*version_*\.py$")


def _parents(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def wheel_links(package: Installed, prefix: str, tracked: Collection[str], native: bool) -> dict[str, Link]:
    """Links to the files of a wheel that no commit holds: by whole folders, where git has only native code there.

    A folder is linked whole because its libraries find their neighbours by relative paths.
    """
    generated = [file for file in package.files if prefix + file not in tracked]
    if not native:
        generated = [file for file in generated if _VERSION_FILE.search(file)]
    needed = (path for path in tracked if not is_native(path) and not path.endswith((".md", ".gitignore")))
    mixed = {parent for folder in {path.rpartition("/")[0] for path in needed} for parent in _parents(folder + "/")}
    links = {}
    for file in generated:
        place = next((parent for parent in _parents(file) if native and prefix + parent not in mixed), file)
        links[prefix + place] = Link(f"{package.parent}/{place}")
    return links


def with_links(files: Mapping[str, Entry], links: Mapping[str, Link]) -> dict[str, Entry]:
    below = tuple(f"{place}/" for place in links)
    return {**links, **{path: entry for path, entry in files.items() if not path.startswith(below)}}


def prefix_of(layout: Layout, name: str) -> str:
    folder = layout.packages[name].rpartition("/")[0]
    return f"{folder}/" if folder else ""


class Overlay(Recipe):
    runs_native_changes = False

    def __init__(
        self,
        repository: Repository,
        environment: Environment,
        ends: Collection[str],
        scripts: Collection[str],
        layers: tuple[Path, ...] = (),
        lock: Lock | None = None,
    ) -> None:
        """`layers` and `lock` are those of a wheel from the index, and `environment` was surveyed with them."""
        self.wheel, self.layers, self.lock = environment.wheel, layers, lock or {}
        self._repository, self.environment, self._scripts = repository, environment, scripts
        built_from = repository.resolve(environment.commit) if environment.commit else None
        self._reference = built_from or repository.tagged(environment.wheel_version or "-")
        self._references = (
            [self._reference] if self._reference else [*ends, *filter(None, [repository.resolve("HEAD")])]
        )

    @functools.cached_property
    def _links(self) -> dict[str, Link]:
        """A file of the wheel that its own commit tracks is source, so a commit without it has deleted it."""
        if not self.environment.packages:
            return {}
        tracked = {path for commit in self._references for path in self._repository.files(commit)}
        layout, native = layout_of(tracked, self._scripts), self.environment.wheel is not None
        return {
            path: link
            for name, package in self.environment.packages.items()
            if name in layout.packages
            for path, link in wheel_links(package, prefix_of(layout, name), tracked, native).items()
        }

    def native_changes(self, revision: Revision) -> float:
        """The number of native files in which a commit differs from the wheel. Infinite where that is not known."""
        if not (self._reference and revision.commit):
            return math.inf
        return sum(map(is_native, self._repository.changed(self._reference, revision.commit)))

    def make(self, revision: Revision) -> Build:
        assert revision.commit
        files = self._repository.files(revision.commit)
        layout, wheel = layout_of(files, self._scripts), self.environment.wheel
        if not wheel:
            exact = not any(is_native(path) and layout.holds(path) for path in files)
        else:
            exact = self.native_changes(revision) == 0
        return Build(
            key=digest("overlay", revision.commit, wheel, self.layers),
            revision=revision,
            kind="overlay" if wheel else "checkout",
            files=with_links(files, self._links),
            roots=layout.roots,
            packages=tuple(layout.packages),
            layers=self.layers,
            lock=self.lock,
            wheel=wheel,
            wheel_folders=tuple({package.parent: None for package in self.environment.packages.values()}),
            exact=exact,
        )
