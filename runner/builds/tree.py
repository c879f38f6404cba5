"""A folder kept equal to a manifest, by touching only what differs."""

import os
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

from runner.builds.build import Entry, Link, Manifest
from runner.builds.git import SUBMODULE, Blob, Repository
from runner.formats.job import is_inside
from runner.sandboxes.folders import open_folder, remove

# Python trusts bytecode whose source has the same size and modification time. Here that time is a hash of the
# content, so bytecode is valid exactly as long as the text is the same. Both bounds lie between 1990 and 2020.
_EARLIEST_S, _SPAN_S = 640_000_000, 900_000_000
_SYMLINK, _EXECUTABLE = "120000", "100755"


def date_by_content(path: str | Path, data: bytes) -> None:
    stamp_s = _EARLIEST_S + zlib.crc32(data) % _SPAN_S
    os.utime(path, (stamp_s, stamp_s))


def _mark(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_mtime_ns, status.st_size


class Tree:
    """The measured code can write here, so nothing found in the folder is trusted, and no link in it is followed."""

    def __init__(self, repository: Repository | None) -> None:
        self._repository = repository
        self._files: dict[str, Entry] = {}
        self._marks: dict[str, tuple[int, int, int]] = {}
        self._folders: dict[str, int] = {}  # parents before their children, with their modification times

    def sync(self, root: Path, manifest: Manifest) -> None:
        wanted = {p: e for p, e in manifest.items() if not (isinstance(e, Blob) and e.mode == SUBMODULE)}
        self.sweep(root)
        self._forget_damaged(root, list(self._files))
        for path in [path for path, entry in self._files.items() if wanted.get(path) != entry]:
            remove(f"{root}/{path}")
            del self._files[path]
        needed = {path[:at] for path in {p.rpartition("/")[0] + "/" for p in wanted} for at in _slashes(path)}
        for folder in [folder for folder in self._folders if folder and folder not in needed]:
            remove(f"{root}/{folder}")
            del self._folders[folder]
        self._write(root, {p: e for p, e in wanted.items() if p not in self._files and is_inside(p)})

    def restore(self, root: Path) -> bool:
        """Undo all that a run did to the tree. False if it did nothing."""
        had_strays, known = any(self.strays(root)), dict(self._files)
        self.sweep(root)
        self._forget_damaged(root, list(known))
        if damaged := {path: entry for path, entry in known.items() if path not in self._files}:
            self._write(root, damaged)
        return had_strays or bool(damaged)

    def changed(self, root: Path, paths: list[str]) -> list[str]:
        return [path for path in paths if path in self._files and self._mark_of(root, path) != self._marks[path]]

    def strays(self, root: Path) -> Iterator[str]:
        """What a run added or swapped. Only folders whose time has moved are listed."""
        swapped: tuple[str, ...] = ()
        for folder, seen_ns in list(self._folders.items()):
            if folder.startswith(swapped):
                continue
            try:
                status = os.lstat(f"{root}/{folder}")
                if not stat.S_ISDIR(status.st_mode):  # whatever its parent's time says, which a run can set
                    swapped += (f"{folder}/",)
                    yield folder
                    continue
                if status.st_mtime_ns == seen_ns:
                    continue
                entries = list(os.scandir(f"{root}/{folder}"))
            except OSError:
                continue
            for entry in entries:
                path = f"{folder}/{entry.name}".lstrip("/")
                if path not in (self._folders if entry.is_dir(follow_symlinks=False) else self._files):
                    yield path

    def sweep(self, root: Path) -> None:
        # Lazily and from the top, so that a folder swapped for a link is gone before anything below it is looked at.
        for path in self.strays(root):
            remove(f"{root}/{path}")
        self._note_folders(root)

    def _note_folders(self, root: Path) -> None:
        """Date each folder in the past, so that a change shows even within one tick of the clock."""
        for folder in list(self._folders):
            try:
                self._folders[folder] = seen_ns = _EARLIEST_S * 10**9
                if os.lstat(f"{root}/{folder}").st_mtime_ns != seen_ns:
                    os.utime(f"{root}/{folder}", ns=(seen_ns, seen_ns), follow_symlinks=False)
            except OSError:
                del self._folders[folder]

    def _mark_of(self, root: Path, path: str) -> tuple[int, int, int] | None:
        try:
            return _mark(os.lstat(f"{root}/{path}"))
        except OSError:
            return None

    def _forget_damaged(self, root: Path, paths: list[str]) -> None:
        for path in self.changed(root, paths):
            remove(f"{root}/{path}")
            del self._files[path]

    def _write(self, root: Path, entries: dict[str, Entry]) -> None:
        self._folders.setdefault("", 0)
        shas = [entry.sha for entry in entries.values() if isinstance(entry, Blob)]
        contents = self._repository.blobs(shas) if self._repository else iter(())
        for path, entry in entries.items():
            data = next(contents) if isinstance(entry, Blob) else entry
            parents = [path[:at] for at in _slashes(path)]
            if any(parent in self._files for parent in parents):
                continue  # below a link, which would lead out of the tree
            for parent in parents:
                if parent not in self._folders:
                    open_folder(f"{root}/{parent}")
                    self._folders[parent] = 0
            if path in self._folders:
                continue
            target, mode = f"{root}/{path}", entry.mode if isinstance(entry, Blob) else _EXECUTABLE
            if isinstance(data, Link) or mode == _SYMLINK:
                os.symlink(data.target if isinstance(data, Link) else os.fsdecode(data), target)
            else:
                with open(target, "xb") as file:
                    file.write(data)
                os.chmod(target, 0o777 if mode == _EXECUTABLE else 0o666)
                date_by_content(target, data)
            self._files[path], self._marks[path] = entry, _mark(os.lstat(target))
        self._note_folders(root)


def _slashes(path: str) -> list[int]:
    return [at for at, char in enumerate(path) if char == "/" and at]
