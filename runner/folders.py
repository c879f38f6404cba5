"""Each job's folder: locked while a process works on it, and kept after a kill so that the job can resume."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.builds.tree import remove
from runner.measure.machine import try_lock
from runner.problem import Stopped

_KEEP_S = 24 * 3600  # older runs say too little about the machine as it is now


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
    for folder in (
        jobs / name,
        jobs / f"{name}-{secrets.token_hex(3)}",
    ):  # the second, if the same job runs twice at once
        folder.mkdir(mode=0o700, exist_ok=True)
        with _locked(folder) as is_ours:
            if is_ours:
                try:
                    yield folder
                except Stopped:  # as after an interrupt or a kill, the journal is of use
                    raise
                except Exception:
                    remove(folder)
                    raise
                remove(folder)
                return
