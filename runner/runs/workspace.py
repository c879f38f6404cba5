"""A job's folders. Both sides get paths of the same length, so that no path can favour one of them."""

import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from subprocess import DEVNULL, Popen

from runner.builds.build import Build
from runner.builds.git import Repository
from runner.builds.tree import Tree
from runner.formats.digest import digest
from runner.formats.problem import Problem
from runner.sandboxes.files import read, regular_files
from runner.sandboxes.folders import open_folder, remove

PROBE = Path(__file__).parents[1] / "probe"
# The command may set PYTHONPATH itself (`PYTHONPATH=. python …`), so the probe and the build are put back here.
_SHIM = """#!/bin/sh
case ":$PYTHONPATH:" in
*:"${{PB_PROBE:-$PB_PATH}}":*) ;;
*) export PYTHONPATH="${{PB_PROBE:+$PB_PROBE:}}${{PYTHONPATH:+$PYTHONPATH:}}$PB_PATH" ;;
esac
exec "$PB_PYTHON" {arguments}"$@"
"""
_LARGEST_LIST = 2**20
_PROGRAMS = {"python": "", "python3": "", "pytest": "-m pytest ", "torchrun": "-m torch.distributed.run "}


def _link_files(source: Path, target: Path, names: list[str]) -> None:
    """Hard links: Python and the compilers replace such files, and never write into them."""
    for folder in sorted(
        {parent for own in {*map(os.path.dirname, names)} for parent in (Path(own), *Path(own).parents)}
    ):
        if not (target / folder).exists():
            open_folder(target / folder)
    for name in names:
        with suppress(OSError):
            os.link(source / name, target / name, follow_symlinks=False)


def _link_kernels(source: Path, target: Path, names: list[str]) -> None:
    """Triton finds a kernel through a list of absolute paths, and a container sees no cache but its own."""
    lists = [name for name in names if "/__grp__" in name]
    _link_files(source, target, [name for name in names if name not in lists])
    old, new = (json.dumps(f"{folder}/")[:-1].encode() for folder in (source, target))
    for name in lists:
        with suppress(OSError), open(target / name, "xb") as file:
            file.write((read(source, name, _LARGEST_LIST) or b"").replace(old, new))


class Slot:
    """The folders of one sandbox. Each is a mount of its own, so that a run cannot swap a folder for a link."""

    def __init__(self, folder: Path, repository: Repository | None, held: Repository | None) -> None:
        self.writable = tuple(folder / name for name in ("tree", "held", "bytecode", "out", "home"))
        self.tree, self.held, self.bytecode, self.out, self.home = self.writable
        self.files, self.held_files = Tree(repository), Tree(held)
        self.key: str | None = None  # of the side that it holds
        self.close_parent: Callable[[], None] = lambda: None  # ends the process that waits in it, if there is one
        self.paused: Callable[[], AbstractContextManager[None]] = nullcontext  # holds that process still
        self.is_new = True  # it has had neither a side nor bytecode
        self.has_run = False  # since its files last changed, so its bytecode is whole
        folder.mkdir(parents=True)
        for path in self.writable:
            open_folder(path)

    def compiled_sources(self) -> frozenset[str]:
        """The tree's files that Python has written bytecode for. Without the probe, that shows what was imported."""
        return frozenset(re.sub(r"\.[^/]*$", ".py", name) for name in regular_files(self.bytecode))

    def empty_out(self) -> None:
        remove(self.out)
        open_folder(self.out)


class Workspace:
    def __init__(
        self, folder: Path, repository: Repository | None, held: Repository | None, shared_toolchain: Path | None
    ) -> None:
        self.folder, self.probe, self.programs = folder, folder / "probe", folder / "bin"
        self.toolchain = shared_toolchain or folder / "toolchain"
        self.bytecode_prefix = self.toolchain / "bytecode"
        self.clear()
        self._repositories, self._slots = (repository, held), list[Slot]()  # the least recent first
        self.spare = Slot(folder / "slots" / "s", None, None)  # for surveys and builds
        for name in ("caches", "compiled", "bin"):
            (folder / name).mkdir()
        shutil.copytree(PROBE, self.probe, ignore=shutil.ignore_patterns("__pycache__"))
        for name, arguments in _PROGRAMS.items():
            (self.programs / name).write_text(_SHIM.format(arguments=arguments))
            (self.programs / name).chmod(0o755)
        self.widen(2)

    def widen(self, count: int) -> None:
        """Make room for this many sides at once, before any of them starts. New slots get the latest one's bytecode."""
        while len(self._slots) < count:
            slot = Slot(self.folder / "slots" / chr(ord("a") + len(self._slots)), *self._repositories)
            self._slots.insert(0, slot)
            link = self._mirrored(slot.tree)
            link.parent.mkdir(parents=True)
            link.symlink_to(slot.bytecode)
            for path in link.parents:
                if path.is_relative_to(self.folder):
                    path.chmod(0o777)
        if not (latest := self._slots[-1]).is_new and (new := [slot for slot in self._slots[-count:] if slot.is_new]):
            with suppress(Problem), latest.paused():
                names = list(regular_files(latest.bytecode))
                for slot in new:
                    _link_files(latest.bytecode, slot.bytecode, names)
                    slot.is_new = False

    def _mirrored(self, path: Path) -> Path:
        """A tree's bytecode stays in its slot. The environment's serves all."""
        return self.bytecode_prefix / path.relative_to("/")

    def clear(self) -> None:
        """Remove all but the journal."""
        if not self.toolchain.is_relative_to(self.folder):
            remove(self._mirrored(self.folder))
        # Each slot may hold thousands of files, and threads that delete them wait for Python's lock.
        for process in [Popen(["rm", "-rf", slot], stderr=DEVNULL) for slot in self.folder.glob("slots/*")]:
            process.wait()
        for path in self.folder.iterdir():
            if path.name != "journal":
                remove(path)

    def slot_for(self, key: str, among: int = 2) -> Slot:
        """The slot that holds this side, else the least recent of the last few."""
        return next((slot for slot in self._slots if slot.key == key), self._slots[-among])

    def take(self, slot: Slot) -> Slot:
        """Make it the most recent."""
        self._slots.sort(key=lambda other: other is slot)
        slot.is_new = False
        return slot

    @property
    def vacant(self) -> list[Slot]:
        return [slot for slot in self._slots if slot.key is None]

    def has_bytecode(self, key: str) -> bool:
        return any(slot.key == key and slot.has_run for slot in self._slots)

    def cache(self, name: str, *, empty: bool, seeded_for: Build | None) -> Path:
        """A compiler's cache. A seeded one starts with the kernels, never the graphs, that other builds compiled."""
        cache = self.folder / "caches" / name
        if empty:
            remove(cache)
        if not cache.exists():
            open_folder(cache)
            if seeded_for and (compiled := self._compiled(seeded_for)).exists():
                _link_kernels(compiled, cache, list(regular_files(compiled)))
        return cache

    def share_kernels(self, build: Build, cache: Path) -> None:
        """Generated kernels are keyed by their whole source, so they serve while the native code is one wheel's.

        A project's own may read what their key leaves out. Its builds share only the C code that Triton launches with.
        """
        if "triton" in build.packages and not build.is_on_a_wheel:  # its commits may build that code differently
            return
        (compiled := self._compiled(build)).mkdir(exist_ok=True)
        shared = r"triton/.*|.*\.so" if build.is_on_a_wheel else r"triton/.*\.so"
        names = [name for name in regular_files(cache) if re.fullmatch(shared, name)]
        _link_kernels(cache, compiled, names)

    def _compiled(self, build: Build) -> Path:
        return self.folder / "compiled" / digest(build.is_on_a_wheel, build.wheel, build.layers)
