"""A job's folders. Every build runs at the same paths, so that no path can favour a side or spoil a cache."""

import os
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.builds.build import Build, Manifest
from runner.builds.git import Repository
from runner.builds.tree import Tree
from runner.formats.digest import digest
from runner.sandboxes.files import regular_files
from runner.sandboxes.folders import open_folder, remove

PROBE = Path(__file__).parents[1] / "probe"
# The command may set PYTHONPATH itself (`PYTHONPATH=. python …`), so the probe and the build are put back here.
_SHIM = """#!/bin/sh
case ":$PYTHONPATH:" in *:{probe}:*) ;; *) export PYTHONPATH={probe}:"${{PYTHONPATH:+$PYTHONPATH:}}$PB_PATH" ;; esac
exec "$PB_PYTHON" {arguments}"$@"
"""
_PROGRAMS = {"python": "", "python3": "", "pytest": "-m pytest ", "torchrun": "-m torch.distributed.run "}


def _link_files(source: Path, target: Path, names: list[str]) -> None:
    """Hard links: Python and the compilers replace such files, and never write into them."""
    for name in names:
        for parent in reversed(Path(name).parents[:-1]):
            if not (target / parent).exists():
                open_folder(target / parent)
        with suppress(OSError):
            os.link(source / name, target / name, follow_symlinks=False)


@dataclass
class _Slot:
    parked: Path
    tree: Tree
    key: str | None = None
    has_run: bool = False  # since its files last changed, so its bytecode is whole


class Workspace:
    def __init__(self, folder: Path, repository: Repository | None, shared_toolchain: Path | None) -> None:
        self.folder, self.live = folder, folder / "live"
        self.tree, self.cache, self.out = self.live / "tree", self.live / "cache", self.live / "out"
        self.held, self.home, self._bytecode = self.live / "held", self.live / "home", self.live / "bytecode"
        self.probe, self.programs = folder / "probe", folder / "bin"
        self.toolchain = shared_toolchain or folder / "toolchain"
        self.bytecode_prefix = self.toolchain / "bytecode"
        self._slots = [_Slot(folder / "slots" / str(number), Tree(repository)) for number in range(2)]
        self._live_slot: _Slot | None = None
        self._live_cache: str | None = None
        self._lay_out()

    def _lay_out(self) -> None:
        self.clear()
        for path in (
            self.live,
            self.folder / "caches",
            self.folder / "compiled",
            *(slot.parked for slot in self._slots),
        ):
            path.mkdir(parents=True)
        parked = (slot.parked / name for slot in self._slots for name in ("tree", "bytecode"))
        for path in (self.out, self.held, self.home, *parked):
            open_folder(path)
        shutil.copytree(PROBE, self.probe, ignore=shutil.ignore_patterns("__pycache__"))
        self.programs.mkdir()
        for name, arguments in _PROGRAMS.items():
            (self.programs / name).write_text(_SHIM.format(probe=shlex.quote(str(self.probe)), arguments=arguments))
            (self.programs / name).chmod(0o755)
        # The tree's bytecode travels with its slot. That of the environment stays, and serves both sides.
        link = self._mirrored(self.tree)
        link.parent.mkdir(parents=True)
        link.symlink_to(self._bytecode)
        for path in link.parents:
            if path.is_relative_to(self.folder):
                path.chmod(0o777)

    def _mirrored(self, path: Path) -> Path:
        return self.bytecode_prefix / path.relative_to("/")

    def clear(self) -> None:
        """Remove all but the journal."""
        if not self.toolchain.is_relative_to(self.folder):
            remove(self._mirrored(self.folder))
        for path in self.folder.iterdir():
            if path.name != "journal":
                remove(path)

    @property
    def writable(self) -> tuple[Path, ...]:
        """Each is a mount of its own, so that a run cannot swap the folder itself for a link."""
        wanted = (self.tree, self._bytecode, self.cache, self.out, self.held, self.home, self.toolchain)
        return tuple(path for path in wanted if path.exists())

    def _move_slot(self, slot: _Slot | None) -> None:
        if slot is not self._live_slot:
            for name in ("tree", "bytecode"):
                if self._live_slot:
                    (self.live / name).rename(self._live_slot.parked / name)
                if slot:
                    (slot.parked / name).rename(self.live / name)
            self._live_slot = slot

    def activate(self, build: Build, extras: Manifest) -> Tree:
        """Put a build's files in place, with the repro's own on top."""
        slot = next((slot for slot in self._slots if slot.key == build.key), self._slots[0])
        if slot.key is None and self._live_slot and slot is not self._live_slot:
            _link_files(self._bytecode, slot.parked / "bytecode", list(regular_files(self._bytecode)))
        self._move_slot(slot)
        if slot.key != build.key:
            slot.key = None
            slot.tree.sync(self.tree, {**build.files, **extras})
            slot.key, slot.has_run = build.key, False
        self._slots.sort(key=lambda other: other is slot)
        return slot.tree

    def forget_trees(self) -> None:
        for slot in self._slots:
            slot.key = slot.key and "stale"

    def note_run(self) -> None:
        if self._live_slot:
            self._live_slot.has_run = True

    def has_bytecode(self, build: Build) -> bool:
        return any(slot.key == build.key and slot.has_run for slot in self._slots)

    def use_cache(self, build: Build, name: str, *, empty: bool, seeded: bool) -> None:
        """Each build has its own. A `seeded` one starts with the kernels, never the graphs, that others compiled."""
        if self._live_cache:
            self.cache.rename(self.folder / "caches" / self._live_cache)
        parked, self._live_cache = self.folder / "caches" / name, None
        if empty:
            remove(parked)
        if not parked.exists():
            open_folder(parked)
            if seeded and (compiled := self._compiled(build)) and compiled.exists():
                _link_files(compiled, parked, list(regular_files(compiled)))
        parked.rename(self.cache)
        self._live_cache = name

    def share_kernels(self, build: Build) -> None:
        if compiled := self._compiled(build):
            compiled.mkdir(exist_ok=True)
            names = [name for name in regular_files(self.cache) if name.endswith(".so") or name.startswith("triton/")]
            _link_files(self.cache, compiled, names)

    def _compiled(self, build: Build) -> Path | None:
        """Compiled kernels are keyed by their source, so they can be shared while the native code is one wheel's."""
        return self.folder / "compiled" / digest(build.wheel) if build.kind in ("overlay", "transplant") else None

    def empty_out(self) -> None:
        remove(self.out)
        open_folder(self.out)

    def empty_held(self) -> None:
        remove(self.held)
        open_folder(self.held)
