"""The cache of environments and source builds: whole entries or none, within a size limit."""

import fcntl
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from runner.formats.problem import Check, never_stop
from runner.sandboxes.folders import remove, wait_for_lock


def size_of(folder: Path) -> int:
    """A file with several names is counted where it got its first."""
    found = (os.lstat(os.path.join(at, name)) for at, _, names in os.walk(folder) for name in names)
    return sum(status.st_size for status in found if status.st_nlink == 1)


class Store:
    """An entry is filled under another name and then renamed. A job holds a shared lock on each one that it uses."""

    def __init__(self, folder: Path, limit_bytes: float, check: Check = never_stop) -> None:
        self._folder, self._limit_bytes, self.check = folder, limit_bytes, check
        self._held: dict[str, IO[str]] = {}

    def entry(self, key: str, fill: Callable[[Path], None]) -> Path:
        path, partial = self._folder / key, self._folder / f"{key}.partial"
        if key in self._held:
            return path
        self._folder.mkdir(parents=True, exist_ok=True)
        use = open(self._folder / f"{key}.use", "a")  # noqa: SIM115 - held until close()
        try:
            fcntl.flock(use, fcntl.LOCK_SH)
            os.utime(use.name)
            with open(self._folder / f"{key}.size", "a+") as size:
                wait_for_lock(size.fileno(), self.check)
                if not path.exists():
                    remove(partial)
                    partial.mkdir()
                    fill(partial)
                    size.truncate(0)
                    print(size_of(partial), file=size, flush=True)
                    partial.rename(path)
        except BaseException:
            use.close()
            raise
        else:
            self._held[key] = use
        finally:
            self._evict()
        return path

    def has(self, key: str) -> bool:
        return (self._folder / key).is_dir()

    def starting_with(self, prefix: str) -> list[Path]:
        return [path for path in self._folder.glob(f"{prefix}*") if not path.suffix]

    def scratch(self, key: str) -> Path:
        """An entry that grows as it is used."""
        path = self.entry(key, lambda _: None)
        with suppress(FileNotFoundError):  # another job is changing it
            (self._folder / f"{key}.size").write_text(str(size_of(path)))
        return path

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()
        self._evict()

    def _evict(self) -> None:
        """Drop what killed builds left, then the entries unused for longest, until the rest fit."""
        uses = sorted(self._folder.glob("*.use"), key=lambda use: use.stat().st_mtime)
        sizes = {use: int(use.with_suffix(".size").read_text() or 0) for use in uses if use.with_suffix("").exists()}
        total = sum(sizes.values())
        for use in uses:
            with open(use, "a") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                remove(use.with_suffix(".partial"))
                if use in sizes and total > self._limit_bytes and use.with_suffix("").exists():
                    use.with_suffix("").rename(use.with_suffix(".partial"))
                    remove(use.with_suffix(".partial"))
                    total -= sizes[use]
