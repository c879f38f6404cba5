"""What every sandbox does: run one shell command under the supervisor, and leave no process behind."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from runner.formats.problem import Check
from runner.sandboxes import files

OUTPUT_LIMIT = 16 * 2**20  # bytes of each stream; past it a run counts as flooding
GRACE_S = 15  # for the supervisor to enforce the time limit itself
_LEAST_FREE_BYTES = 256 * 2**20  # a bind mount has no quota, so a run is ended before the queue's disk is full
Ending = Literal["exited", "timeout", "flood", "memory", "disk", "lost"]


@dataclass(frozen=True)
class Launch:
    """Every path means the same inside the sandbox as outside."""

    command: str
    cwd: Path
    env: Mapping[str, str]
    probe: Path
    out: Path  # where the supervisor leaves stdout, stderr and the exit status
    timeout_s: float
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    path: tuple[Path, ...] = ()  # in front of the environment's own PATH
    cores: tuple[int, ...] = ()
    inherit: Callable[[str], str] = str  # what becomes of the value of a variable that the sandbox passes on

    def supervised(self, python: str, *, lifeline: bool) -> list[str]:
        limits = (str(self.timeout_s), str(OUTPUT_LIMIT), ",".join(map(str, self.cores)), "1" if lifeline else "")
        supervisor = str(self.probe / "perfbot_probe" / "supervise.py")
        return [python, "-I", "-S", supervisor, str(self.out), *limits, ":".join(map(str, self.path)), self.command]


@dataclass(frozen=True)
class Exit:
    ending: Ending
    status: int
    wall_s: float
    peak_rss: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.ending == "exited" and self.status == 0


class Running(Protocol):
    """A command that has been started. Closing it ends all its processes."""

    def has_ended(self) -> bool: ...
    def wait(self, check: Check) -> Exit: ...
    def close(self) -> None: ...

    def paused(self) -> AbstractContextManager[None]:
        """Meanwhile, its folders are as safe to work in as after its end. Raises Problem if it cannot be paused."""


class Sandbox(Protocol):
    @property
    def isolated(self) -> bool:
        """Whether a job is kept from the machine's files, and so from other jobs' caches."""

    @property
    def identity(self) -> str:
        """It changes with all that the sandbox gives a run, such as its image or its variables."""

    def start(self, launch: Launch) -> Running: ...


def run_to_end(sandbox: Sandbox, launch: Launch, check: Check) -> Exit:
    with closing(sandbox.start(launch)) as running:
        return running.wait(check)


def is_disk_full(out: Path) -> bool:
    return shutil.disk_usage(out).free < _LEAST_FREE_BYTES


def collect(out: Path, ending: Ending | None = None) -> Exit:
    stdout, stderr = (files.text(out, name, 2 * OUTPUT_LIMIT) for name in ("stdout", "stderr"))
    endings: dict[bytes, Ending] = {b"exited": "exited", b"timeout": "timeout", b"flood": "flood", b"disk": "disk"}
    try:
        word, status, wall_s, peak_rss = (files.read(out, "exit", 200) or b"").split()
        return Exit(ending or endings[word], int(status), int(wall_s) / 1e9, int(peak_rss), stdout, stderr)
    except (ValueError, KeyError):
        return Exit(ending or "lost", -1, 0, 0, stdout, stderr)
