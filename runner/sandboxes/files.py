"""Read what a sandbox left behind: regular files only, no link followed, sizes capped."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

_MOST_FILES = 200_000


def read(folder: Path, name: str, limit: int) -> bytes | None:
    """None unless `name`, below `folder`, is a regular file of at most `limit` bytes."""
    path = os.path.join(os.path.realpath(folder), name)
    if os.path.realpath(path) != path:
        return None
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        status = os.fstat(descriptor)
        return os.read(descriptor, status.st_size) if stat.S_ISREG(status.st_mode) and status.st_size <= limit else None
    finally:
        os.close(descriptor)


def text(folder: Path, name: str, limit: int) -> str:
    """Runs are asked to write UTF-8."""
    return (read(folder, name, limit) or b"").decode(errors="replace")


def regular_files(folder: Path) -> Iterator[str]:
    if folder.is_symlink():
        return
    seen = 0
    for at, folders, names in os.walk(folder):
        folders.sort()
        for name in sorted(names):
            if (seen := seen + 1) > _MOST_FILES:
                return
            if stat.S_ISREG(os.lstat(path := os.path.join(at, name)).st_mode):
                yield path[len(str(folder)) + 1 :]
