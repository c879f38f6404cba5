"""A build: one revision, described as the files to lay out and the folders to import from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from runner.builds.git import Blob
from runner.formats.digest import digest
from runner.formats.job import Revision
from runner.formats.report import BuildKind


@dataclass(frozen=True, slots=True)
class Link:
    """A file or folder outside the tree, at the path that the sandbox knows it by."""

    target: str


Entry = Blob | Link | bytes
Manifest = Mapping[str, Entry]
Lock = Mapping[str, str]  # versions by canonical name, where they are not those of the measured environment


@dataclass(frozen=True, eq=False)
class Build:
    key: str
    revision: Revision
    kind: BuildKind
    files: Manifest
    roots: tuple[str, ...]  # folders of the tree that go on the path
    packages: tuple[str, ...]  # what a run must import from this build, if it imports it at all
    layers: tuple[Path, ...] = ()  # cached environments that go on the path after the tree
    mounts: tuple[Path, ...] = ()  # other cached folders that its links point into
    lock: Lock = field(default_factory=dict)  # what the layers hold
    wheel: str | None = None
    wheel_folders: tuple[str, ...] = ()  # where the wheel under an overlay is installed
    exact: bool = True
    is_a_guess: bool = False  # it has code that perfbot made up, so a failure needs no inquiry

    @property
    def is_on_a_wheel(self) -> bool:
        """Its native code is a wheel's, and not its commit's."""
        return self.kind in ("overlay", "transplant")

    def with_packages(self, lock: Lock, folder: Path) -> "Build":
        """`folder` holds these packages, and goes in front of the build's own."""
        return replace(self, key=digest(self.key, folder), layers=(folder, *self.layers), lock={**self.lock, **lock})

    def relocked(self, lock: Lock, folder: Path | None) -> "Build":
        """With another lock in place of its own. Its files may still link into the old one's folders."""
        layers, mounts = tuple(filter(None, [folder])), (*self.mounts, *self.layers)
        mounts = tuple(mount for mount in mounts if mount not in layers)
        return replace(self, key=digest(self.key, "relocked", folder), layers=layers, mounts=mounts, lock=lock)

    def edited(self, edits: Mapping[str, Entry | None]) -> "Build":
        """With files replaced, or removed where the edit is None."""
        if not edits:
            return self
        files = {path: entry for path, entry in {**self.files, **edits}.items() if entry is not None}
        return replace(self, key=digest(self.key, sorted(edits.items())), files=files)


class Recipe(Protocol):
    """One way to build. Both sides of a comparison are always made by the same one."""

    @property
    def runs_native_changes(self) -> bool: ...

    def make(self, revision: Revision) -> Build: ...

    def for_both(self, before: Revision, after: Revision) -> "Recipe":
        """The recipe by which these two differ in as little else as they can."""
        return self
