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
from contextlib import nullcontext, suppress
from typing import Literal

from runner.formats.digest import digest
from runner.formats.problem import Check, Problem
from runner.sandboxes.sandbox import GRACE_S, Exit, Launch, collect

_TOOLCHAIN = re.compile(r"(PATH|LANG|LC_\w+|LD_LIBRARY_PATH|CC|CXX|TZ|(CUDA|NVIDIA|OMP|MKL|OPENBLAS|TRITON)_\w+)$")
_PERFBOTS_OWN = re.compile(r"^(PERFBOT_|DBOS_|PB_|(GITHUB|GH)_TOKEN$|PYTHON(PATH|HOME)$)")
_SECRET = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY)(_|$)|^PG[A-Z]+$")
# They tell one terminal window from another, and nothing else.
_OF_THE_SESSION = re.compile(r"_$|(OLD)?PWD$|SHLVL$|(SSH|TMUX|XDG_SESSION|TERM|VSCODE|WINDOW|DBUS|PYTEST_CURRENT)")

Author = Literal["stranger", "operator", "user"]  # of the command. A user typed it in this very environment


def inherited(environ: Mapping[str, str], author: Author) -> dict[str, str]:
    """A stranger's code gets only the toolchain's variables, and a server passes on none that is named as a secret."""
    kept = (key for key in environ if author != "stranger" or _TOOLCHAIN.match(key))
    return {k: environ[k] for k in kept if not _PERFBOTS_OWN.match(k) and (author == "user" or not _SECRET.search(k))}


class LocalSandbox:
    isolated = False

    def __init__(self, python: str | None, gpus: tuple[str, ...], author: Author) -> None:
        if not (found := shutil.which(os.path.expanduser(python or sys.executable))):
            raise Problem("no_python", python=python)
        self._python = os.path.abspath(found)
        self._env = inherited(os.environ, author)
        self._env["PATH"] = os.path.dirname(self._python) + ":" + self._env.get("PATH", os.defpath)
        if gpus:
            self._env["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        self.identity = digest(sorted(item for item in self._env.items() if not _OF_THE_SESSION.match(item[0])))

    def start(self, launch: Launch) -> "_Supervised":
        passed_on = {name: launch.inherit(value) for name, value in self._env.items()}
        env = {**passed_on, **launch.env, "PB_PYTHON": self._python, "HOME": self._env.get("HOME", launch.env["HOME"])}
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

    def paused(self) -> nullcontext[None]:
        """Its code can write wherever the runner can, so there is nothing to guard."""
        return nullcontext()

    def close(self) -> None:
        if self._supervisor.returncode is None:
            assert self._supervisor.stdin and self._supervisor.stdout
            self._supervisor.stdin.close()
            self.has_ended(GRACE_S)
            with suppress(ProcessLookupError):  # a repro can stop the supervisor, or kill it
                os.killpg(self._supervisor.pid, signal.SIGKILL)
            self._supervisor.wait()
            self._supervisor.stdout.close()
