"""Watch the script start, and find the imports after which a fork of it is as good as a fresh process.

A fork is not if the two would share something, such as an open file, or if the script has taken note of something that
a fork changes, such as the time. What libraries do while they load is not watched, but what they leave behind is.
"""

from __future__ import annotations

import os
import sys

from perfbot_probe import clock, hooks, places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
# By the module or the class that has them.
_UNSAFE_CALLS = {
    "time": {*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS), "localtime", "gmtime"},
    "datetime": {"now", "utcnow", "today"},
    "date": {"today"},
    "posix": {"times", "getpid", "getppid", "register_at_fork", "fork", "system", "posix_spawn", "posix_spawnp"},
    "_posixsubprocess": {"fork_exec"},
    "resource": {"getrusage"},
    "_signal": {"alarm", "setitimer"},
    "sys": {"settrace", "setprofile"},
    "Profile": {"enable"},
}
_UNSAFE_NAMES = set().union(*_UNSAFE_CALLS.values())
_MOST_EVENTS = 3_000_000  # a second or so of watching
_importing: Any = sys.modules["_frozen_importlib"]


def _import_lines(code: Any) -> set[int]:
    import dis

    starts = dict(dis.findlinestarts(code))
    imports = (step.offset for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME")
    return {starts[max(at for at in starts if at <= offset)] or 0 for offset in imports}


def _threads() -> int:
    return len(os.listdir("/proc/self/task"))


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _shared_with_a_fork() -> set[str]:
    """Open files, shared memory, and CUDA's driver, which even counting the devices starts."""
    with open("/proc/self/maps") as maps:
        mapped = {line for line in maps if " rw-s " in line or "/dev/nvidia" in line}
    opened = {os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd") if int(name) > 2}
    harmless = ("/proc/self/", f"/proc/{os.getpid()}/fd/", "/dev/urandom", "/dev/null")  # the last two keep no place
    return mapped | {path for path in opened if not path.startswith(harmless)}


def _is_our_own_work(frame: Any) -> bool:
    file: str = frame.f_code.co_filename
    return file.startswith("<frozen importlib") or (places.is_probe(file) and not file.endswith("/clock.py"))


class Watch:
    """`at_point` is given the line of each import that a run may be forked after. `at_end` is called after the last."""

    def __init__(self, at_point: Callable[[int], None], at_end: Callable[[], None] = lambda: None) -> None:
        self._at_point, self._at_end, self._load = at_point, at_end, _importing._load_unlocked
        self._is_on, self._is_in_a_library, self._events = True, False, 0
        self._imports: set[int] = set()
        self._line, self._threads = 0, _threads()
        self._shared = _shared_with_a_fork()
        self._main: Any = None
        self._path: list[str] | None = None
        # Those that a process could load before the script starts, with the seconds of each, until this is closed.
        self.libraries: list[tuple[str, float]] = []
        self.is_list_closed = False

    def start(self) -> None:
        hooks.on_audit(("open", "os.mkdir"), self._audit)
        hooks.hide_from_dynamo(Watch._on_call, Watch._on_builtin)
        _importing._load_unlocked = self._load_module
        self._switch(on=True)

    def stop(self) -> None:
        if self._is_on:
            self._is_on, _importing._load_unlocked = False, self._load
            self._switch(on=False)
            if self._main:
                self._main.f_trace = None

    def _end(self) -> None:
        self.stop()
        self._at_end()

    def _switch(self, *, on: bool) -> None:
        sys.setprofile(None)
        sys.settrace(self._on_call if on else None)
        sys.setprofile(self._on_builtin if on else None)

    def _load_module(self, spec: Any) -> Any:
        """A library that starts threads while it loads looks after them at a fork. OpenMP's pool does not."""
        if self._is_in_a_library or not self._is_on or (spec.has_location and not places.is_library(spec.origin)):
            return self._load(spec)
        self._is_in_a_library = True
        self._switch(on=False)
        threads, began_s, self._path = _threads(), clock.now_s(), self._path or list(sys.path)
        try:
            module = self._load(spec)
            self.is_list_closed |= sys.path[: len(self._path)] != self._path
            if not (self.is_list_closed or (spec.has_location and places.is_under_test(spec.origin))):
                self.libraries += [(spec.name, clock.now_s() - began_s)] * spec.has_location
            return module
        finally:
            self._threads += _threads() - threads
            if sys.gettrace() or sys.getprofile():  # it has put its own there, as coverage does
                self._is_on = False
                self._at_end()
            elif self._is_on:
                self._switch(on=True)
            self._is_in_a_library = False

    def _on_builtin(self, frame: Any, event: str, called: Any) -> None:
        self._events += 1
        if event == "c_call" and called.__name__ in _UNSAFE_NAMES and not _is_our_own_work(frame):
            owner = called.__self__
            names = [getattr(owner, "__name__", ""), *(base.__name__ for base in type(owner).__mro__)]
            if any(called.__name__ in _UNSAFE_CALLS.get(name, ()) for name in names):
                self._end()
        elif self._events > _MOST_EVENTS:
            self._end()

    def _audit(self, event: str, arguments: tuple[Any, ...], frame: Any) -> None:
        """A file or a folder that was made before the fork would be the same one in every run."""
        makes_one = event == "os.mkdir" or arguments[2] & os.O_CREAT
        if makes_one and self._is_on and not self._is_in_a_library and frame and not _is_our_own_work(frame):
            self._end()

    def _on_call(self, frame: Any, event: str, _: Any) -> Any:
        if self._main or frame.f_code.co_name != "<module>" or frame.f_globals.get("__name__") != "__main__":
            return None
        self._main, self._imports = frame, _import_lines(frame.f_code)
        return self._on_line

    def _on_line(self, frame: Any, event: str, _: Any) -> Any:
        line, self._line = self._line, frame.f_lineno
        if not self._is_on or event != "line":
            return self._on_line if self._is_on else None
        if line in self._imports:
            self._at_point(line) if self._is_safe() else self._end()
        if self._is_on and self._line > max(self._imports, default=0):
            self._end()
        return self._on_line if self._is_on else None

    def _is_safe(self) -> bool:
        python_threads = sys.modules["_thread"]._count()
        return not (
            python_threads or _threads() > self._threads or has_children() or _shared_with_a_fork() - self._shared
        )
