"""The local sandbox: a process of the runner's own user. It keeps runs tidy, and is no defence against them."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from runner.formats.problem import Check, Problem
from runner.sandboxes.sandbox import GRACE_S, Exit, Launch, collect

_TOOLCHAIN = re.compile(r"(PATH|LANG|LC_\w+|LD_LIBRARY_PATH|CC|CXX|TZ|(CUDA|NVIDIA|OMP|MKL|OPENBLAS|TRITON)_\w+)$")
_SECRET = re.compile(r"^PERFBOT_|^DBOS_|(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY)(_|$)|^PG[A-Z]+$")
_OURS = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "TRITON_CACHE_DIR")


def inherited(environ: Mapping[str, str], *, own_command: bool) -> dict[str, str]:
    """A user's own command keeps their environment, less its secrets. A stranger's gets only the toolchain's part."""
    kept = (key for key in environ if own_command or _TOOLCHAIN.match(key))
    return {key: environ[key] for key in kept if key not in _OURS and not _SECRET.search(key)}


class LocalSandbox:
    isolated = False

    def __init__(self, python: str | None, gpus: tuple[str, ...], *, own_command: bool) -> None:
        if not (found := shutil.which(os.path.expanduser(python or sys.executable))):
            raise Problem("no_python", python=python)
        self._python = os.path.abspath(found)
        self._env = inherited(os.environ, own_command=own_command)
        self._env["PATH"] = os.path.dirname(self._python) + ":" + self._env.get("PATH", os.defpath)
        if gpus:
            self._env["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)

    def start(self, launch: Launch) -> "_Supervised":
        env = {**self._env, **launch.env, "PB_PYTHON": self._python, "HOME": self._env.get("HOME", launch.env["HOME"])}
        # The supervisor ends every descendant when its stdin closes, so even `kill -9` of the runner leaves none.
        supervisor = subprocess.Popen(
            launch.supervised(sys.executable, lifeline=True),
            cwd=launch.cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        return _Supervised(supervisor, launch)


class _Supervised:
    def __init__(self, supervisor: subprocess.Popen[bytes], launch: Launch) -> None:
        self._supervisor, self._out = supervisor, launch.out
        self._deadline = time.monotonic() + launch.timeout_s + GRACE_S

    def has_ended(self, wait_s: float = 0) -> bool:
        assert self._supervisor.stdout
        return bool(select.select([self._supervisor.stdout], [], [], wait_s)[0])

    def wait(self, check: Check) -> Exit:
        while not self.has_ended(0.25):
            check()
            if time.monotonic() > self._deadline:
                self._supervisor.kill()
        self.close()
        return collect(self._out)

    def close(self) -> None:
        if self._supervisor.returncode is None:
            assert self._supervisor.stdin and self._supervisor.stdout
            self._supervisor.stdin.close()
            self.has_ended(GRACE_S)
            with suppress(ProcessLookupError):  # a repro can stop the supervisor, or kill it
                os.killpg(self._supervisor.pid, signal.SIGKILL)
            self._supervisor.wait()
            self._supervisor.stdout.close()
