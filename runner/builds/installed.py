"""The build for a job that names no revision: whatever the measured environment has installed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from runner.builds.build import Build, Recipe
from runner.builds.environment import Environment
from runner.builds.git import Blob
from runner.builds.layout import layout_of
from runner.formats.digest import digest
from runner.formats.job import Revision


@dataclass(frozen=True)
class AsInstalled(Recipe):
    """The repository's newest files come along, for its scripts and for any of its packages that is not installed."""

    environment: Environment
    tree: Mapping[str, Blob]
    commit: str | None
    scripts: Collection[str]

    @property
    def runs_native_changes(self) -> bool:
        return True

    def make(self, revision: Revision) -> Build:
        layout, versions = layout_of(self.tree, self.scripts), self.environment.distributions
        hidden = tuple(f"{place}/" for name, place in layout.packages.items() if name in self.environment.packages)
        names = [found.distribution or "" for found in self.environment.packages.values()]
        named = next((name for name in (*names, "torch") if name in versions), None)
        return Build(
            key=digest("installed", self.commit),
            revision=Revision(commit=None if hidden else self.commit),
            kind="installed",
            files={path: blob for path, blob in self.tree.items() if not path.startswith(hidden)},
            roots=layout.roots,
            packages=(),
            wheel=named and f"{named} {versions[named]}",
        )
