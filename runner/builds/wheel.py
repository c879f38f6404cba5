"""Wheels: a release or a nightly, as the index serves it."""

import re
from collections.abc import Collection
from pathlib import Path

from packaging.version import InvalidVersion, Version

from runner.builds.build import Build
from runner.builds.git import Blob, Repository
from runner.builds.index import Index, closest
from runner.builds.layout import layout_of
from runner.formats.digest import digest
from runner.formats.job import Revision
from runner.formats.problem import Problem


def top_level(layer: Path, package: str) -> tuple[str, ...]:
    """The importable names that one distribution put in a cached environment."""
    stem = re.sub(r"[-_.]+", "_", package).lower()
    records = [path / "RECORD" for path in layer.glob("*.dist-info") if path.name.lower().startswith(f"{stem}-")]
    paths = (line.partition(",")[0] for record in records for line in record.read_text().splitlines())
    return tuple(sorted({match[1] for path in paths if (match := re.match(r"(\w+)(/.*)?\.(py|.*\.so)$", path))}))


class Wheels:
    runs_native_changes = True

    def __init__(
        self, index: Index, package: str, repository: Repository | None, tree: str | None, scripts: Collection[str]
    ) -> None:
        """`tree` is the commit whose benchmarks the command may run. Its copy of the package is left out."""
        self.package = package
        self._index, self._repository, self._tree, self._scripts = index, repository, tree, scripts

    def find(self, written: str) -> Version:
        available = self._index.versions(self.package)
        try:
            found = closest(written, available)
        except InvalidVersion:
            found = None
        if found is None:
            newest = [str(version) for version in available[-3:]]
            raise Problem("no_such_version", package=self.package, version=written, newest=newest)
        return found

    def between(self, good: str, bad: str) -> list[Revision]:
        """Both ends and the versions between them. Nightlies count only where an end is one or no release is left."""
        low, high = self.find(good), self.find(bad)
        by_public = {version.public: version for version in self._index.versions(self.package) if low < version < high}
        inside = [version for version in by_public.values() if version.public not in (low.public, high.public)]
        releases = [version for version in inside if not version.is_prerelease]
        nightlies = [version for version in inside if version.is_devrelease]
        chosen = nightlies if low.is_devrelease or high.is_devrelease else releases or nightlies
        return [Revision(version=good), *(Revision(version=str(version)) for version in chosen), Revision(version=bad)]

    def layer(self, written: str) -> Path:
        return self._index.release(self.package, self.find(written))

    def make(self, revision: Revision) -> Build:
        assert revision.version
        version, layer = self.find(revision.version), self.layer(revision.version)
        names = top_level(layer, self.package)
        files: dict[str, Blob] = self._repository.files(self._tree) if self._repository and self._tree else {}
        places = [place for name, place in layout_of(files, self._scripts).packages.items() if name in names]
        hidden = tuple(f"{place}/" for place in places)
        return Build(
            key=digest("wheel", self.package, str(version)),
            revision=Revision(version=str(version)),
            kind="wheel",
            files={path: blob for path, blob in files.items() if not (path + "/").startswith(hidden)},
            roots=("",),
            packages=names,
            layers=(layer,),
            wheel=f"{self.package} {version}",
        )
