"""Transplants: a Python-only change applied to, or reverted from, a wheel that its commit does not run on."""

import subprocess
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from runner.builds.build import Build, Entry, Link, Lock, Recipe
from runner.builds.environment import Environment
from runner.builds.git import Repository
from runner.builds.layout import is_native, layout_of
from runner.builds.overlay import prefix_of, wheel_links, with_links
from runner.formats.digest import digest
from runner.formats.job import Revision
from runner.formats.problem import Problem


def merged(wheel: bytes, base: bytes, wanted: bytes) -> bytes | None:
    """The wheel's text with the change from `base` to `wanted` in it, or None where they collide."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("wheel", "base", "wanted")]
        for path, text in zip(paths, (wheel, base, wanted), strict=True):
            path.write_bytes(text)
        done = subprocess.run(["git", "merge-file", "-p", "-q", *paths], capture_output=True)
    return None if done.returncode else done.stdout


class Transplant(Recipe):
    """Each side is the wheel, with the change from the other end merged in.

    The wheel may be older or newer than the change: for the side that it already agrees with, the merge does nothing.
    """

    runs_native_changes = False

    def __init__(
        self,
        repository: Repository,
        survey: Callable[[list[str]], Environment],
        ends: tuple[str, str],
        scripts: Collection[str],
        layers: tuple[Path, ...],
        lock: Lock,
    ) -> None:
        self._repository, self._ends, self._layers, self._lock = repository, ends, layers, lock
        self._outside = repository.files(ends[1])
        self._layout = layout_of(self._outside, scripts)
        self._changed = [path for path in repository.changed(*ends) if self._layout.holds(path) and not is_native(path)]
        self._in_wheel = {path: self._wheel_name(path) for path in self._changed}
        self._environment = survey(list(self._in_wheel.values()))

    def _wheel_name(self, path: str) -> str:
        name = next(name for name, place in self._layout.packages.items() if (path + "/").startswith(place + "/"))
        return path.removeprefix(prefix_of(self._layout, name))

    def make(self, revision: Revision) -> Build:
        assert revision.commit
        trees = [self._repository.files(commit) for commit in (*self._ends, revision.commit)]
        edits: dict[str, Entry] = {}
        for path in self._changed:
            before, after, wanted = (self._repository.read(tree.get(path)) for tree in trees)
            text: bytes | None = self._environment.texts.get(self._in_wheel[path], "").encode()
            # First back to the older end, then forward to the commit asked for.
            text = merged(text, after, before) if text else None if before and after else before
            text = None if text is None else merged(text, before, wanted)
            if text is None:
                raise Problem("transplant_collides", file=path, wheel=self._environment.wheel)
            edits[path] = text
        installed = {name: at for name, at in self._environment.packages.items() if name in self._layout.packages}
        replaced = tuple(self._layout.packages[name] + "/" for name in installed)
        links: dict[str, Link] = {}
        for name, package in installed.items():
            prefix = prefix_of(self._layout, name)
            links |= wheel_links(package, prefix, {*edits, f"{prefix}{name}/."}, native=True)
        outside = {path: blob for path, blob in trees[2].items() if not path.startswith(replaced)}
        return Build(
            key=digest("transplant", revision.commit, self._environment.wheel, self._ends),
            revision=revision,
            kind="transplant",
            files=with_links({**outside, **edits}, links),
            roots=self._layout.roots,
            packages=tuple(self._layout.packages),
            layers=self._layers,
            lock=self._lock,
            wheel=self._environment.wheel,
            exact=False,
        )
