"""Each job's folder: locked while a process works on it, and kept after a kill so that the job can resume."""

import fcntl
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.formats.problem import Check

_KEEP_S = 24 * 3600  # older runs say too little about the machine as it is now


def remove(path: Path | str) -> None:
    """Delete whatever is there, without following a link, and even if a repro made it read-only."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        shutil.rmtree(path, ignore_errors=True)
        if os.path.lexists(path):
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                remove(os.path.join(path, name))
            os.rmdir(path)


def open_folder(path: Path | str) -> None:
    """A folder that the sandbox's user can write. The job's own folder keeps other users out."""
    os.mkdir(path)
    os.chmod(path, 0o777)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for_lock(descriptor: int, check: Check) -> None:
    while not try_lock(descriptor):
        check()
        time.sleep(0.2)


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield try_lock(descriptor)
    finally:
        os.close(descriptor)


def is_abandoned(folder: Path) -> bool:
    try:
        with _locked(folder) as is_free:
            return is_free
    except FileNotFoundError:
        return True


@contextmanager
def job_folder(jobs: Path, name: str) -> Iterator[Path]:
    jobs.mkdir(parents=True, exist_ok=True)
    for old in jobs.iterdir():
        try:
            if time.time() - old.stat().st_mtime > _KEEP_S and is_abandoned(old):
                remove(old)
        except FileNotFoundError:
            continue
    for folder in (jobs / name, jobs / f"{name}-{secrets.token_hex(3)}"):  # the same job may run twice at once
        folder.mkdir(mode=0o700, exist_ok=True)
        with _locked(folder) as is_ours:
            if is_ours:
                try:
                    yield folder
                finally:
                    with suppress(OSError):  # it is not empty while it holds a journal to resume from
                        folder.rmdir()
                return
