"""Wheels: a release or a nightly, as the index serves it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from runner.builds import versions
from runner.builds.build import Build, Lock, Recipe
from runner.builds.git import Blob
from runner.builds.layout import layout_of
from runner.builds.locks import Locks
from runner.formats.digest import digest
from runner.formats.job import Revision
from runner.formats.problem import Problem


def top_level(layer: Path, package: str) -> tuple[str, ...]:
    """The importable names that one distribution put in a lock's folder."""
    stem = re.sub(r"[-_.]+", "_", package).lower()
    records = [path / "RECORD" for path in layer.glob("*.dist-info") if path.name.lower().startswith(f"{stem}-")]
    paths = (line.partition(",")[0] for record in records for line in record.read_text().splitlines())
    return tuple(sorted({match[1] for path in paths if (match := re.match(r"(\w+)(/.*)?\.(py|.*\.so)$", path))}))


@dataclass(frozen=True)
class Wheels(Recipe):
    locks: Locks
    package: str  # its canonical name
    tree: dict[str, Blob]  # whose benchmarks the command may run. Its copy of the package is left out
    scripts: Collection[str]
    ends: Sequence[str] = ()  # the versions that should have one flavour

    @property
    def runs_native_changes(self) -> bool:
        return True

    def for_both(self, before: Revision, after: Revision) -> "Wheels":
        return self if self.ends else self.in_one_flavour((before.version or "", after.version or ""))

    def in_one_flavour(self, ends: Sequence[str]) -> "Wheels":
        return replace(self, ends=ends)

    def find(self, written: str) -> Version:
        """Where the ends differ in nothing but their flavours, each keeps its own."""
        available = self.locks.available(self.package)
        flavours = versions.preferred_flavours(self.locks.environment.flavour, self.ends or [written], available)
        if len({end.partition("+")[0] for end in self.ends}) == 1 and (exact := versions.parsed(written)) in available:
            return exact
        if found := versions.closest(written, available, flavours):
            return found
        newest = [str(version) for version in sorted(available)[-3:]]
        raise Problem("no_such_version", package=self.package, version=written, newest=newest)

    def between(self, good: Revision, bad: Revision) -> list[Revision]:
        """Both ends and the versions between them, which take the other packages of the slow end."""
        low, high = (self.find(end.version or "") for end in (good, bad))
        inside = versions.between(low, high, self.locks.available(self.package))
        return [good, *(Revision(version=version, pins=bad.pins) for version in inside), bad]

    def lock(self, written: str) -> Lock:
        return self.locks.of_release(self.package, self.find(written))

    def make(self, revision: Revision) -> Build:
        version, lock = str(self.find(revision.version or "")), self.lock(revision.version or "")
        layers = (self.locks.folder(lock),) if lock else ()
        names = top_level(layers[0], self.package) if layers else tuple(self.locks.environment.packages)
        places = [place for name, place in layout_of(self.tree, self.scripts).packages.items() if name in names]
        hidden = tuple(f"{place}/" for place in places)
        return Build(
            key=digest("wheel", sorted(lock.items())),
            revision=Revision(version=version, pins=revision.pins),
            kind="wheel",
            files={path: blob for path, blob in self.tree.items() if not (path + "/").startswith(hidden)},
            roots=("",),
            packages=names if layers else (),
            layers=layers,
            lock=lock,
            wheel=f"{self.package} {version}",
        )
