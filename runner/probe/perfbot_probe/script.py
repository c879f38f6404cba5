"""Watch how the script starts and how it times itself. That tells which shortcuts fit it, and shows common flaws."""

from __future__ import annotations

import builtins
import os
import sys
import time

from perfbot_probe import clock, hooks, timers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MOST_READS_CHECKED = 200
_LOADED_LAZILY = ("torch.", "sympy", "triton", "networkx")  # by torch, when the script first compiles


def watch_imports(before: Callable[[], None], after: Callable[[int], bool]) -> None:
    """Call back around each import statement at the top level of the script, until `after` returns True.

    `after` is given the statement's line.
    """

    def watched(*args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(1)
        if frame.f_globals is not main or frame.f_code.co_name != "<module>":
            return real(*args, **kwargs)
        before()
        builtins.__import__ = real  # the modules that it loads see nothing of this
        is_done = False
        try:
            module = real(*args, **kwargs)
            has_more = any(line > frame.f_lineno for line in _import_lines(frame.f_code))
            is_done = after(frame.f_lineno) or not has_more
            return module
        finally:
            if not is_done:
                builtins.__import__ = watched

    real, main = builtins.__import__, vars(sys.modules["__main__"])
    builtins.__import__ = watched


def _import_lines(code: Any) -> list[int]:
    import dis

    starts = dict(dis.findlinestarts(code))
    imports = (step.offset for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME")
    return [starts[max(at for at in starts if at <= offset)] or 0 for offset in imports]


def _threads() -> int:
    return len(os.listdir("/proc/self/task"))


def _has_touched_the_gpu() -> bool:
    """Even counting the devices starts CUDA's driver, which a forked process then cannot use."""
    with open("/proc/self/maps") as maps:
        is_mapped = "/dev/nvidia" in maps.read()
    descriptors = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return is_mapped or any(path.startswith("/dev/nvidia") for path in descriptors)


class _Watch:
    def __init__(self) -> None:
        self.started_s = clock.now_s()
        self.facts: dict[str, Any] = {"clock_reads": 0, "unsynchronized_reads": 0, "timed_compile_s": 0}
        self.loaded_at_fork: set[str] = set()
        self.environment_changed = self.has_started_threads = self.has_a_clock_of_its_own = False
        self.threads = _threads()
        self.first_read = self.last_read = (0.0, 0.0, 0.0)  # the wall's clock, the CPU's and the compiler's

    def before_import(self) -> None:
        """A library that starts threads while it loads looks after them at a fork. OpenMP's pool does not."""
        self.has_started_threads |= _threads() > self.threads

    def after_import(self, line: int) -> bool:
        """The fork point is the script's last import before it starts a thread, uses the GPU or reads a clock."""
        python_threads = sys.modules["threading"].active_count() if "threading" in sys.modules else 1
        if self.facts["clock_reads"] or self.has_started_threads or python_threads > 1 or _has_touched_the_gpu():
            return True
        self.facts |= {"fork_line": line, "start_up_s": clock.now_s() - self.started_s}
        self.loaded_at_fork, self.environment_changed, self.threads = set(sys.modules), False, _threads()
        return False

    def on_read(self, is_event: bool) -> None:
        """Reads are taken to come in twos, around whatever is timed."""
        facts, now = self.facts, (clock.now_s(), time.process_time(), hooks.facts.get("compile_s", 0))
        facts["clock_reads"] += 1
        self.has_a_clock_of_its_own |= not timers.is_asking
        if facts["clock_reads"] == 1:
            self.first_read = now
        elif facts["clock_reads"] % 2 == 0 and facts["clock_reads"] <= _MOST_READS_CHECKED:
            facts["timed_compile_s"] += now[2] - self.last_read[2]
            if not is_event and (cuda := hooks.cuda_if_started()) and not cuda.is_current_stream_capturing():
                facts["unsynchronized_reads"] += not cuda.current_stream().query()
        self.last_read = now

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv"):
            frame = sys._getframe(1)
            while frame.f_back and frame.f_code.co_filename.endswith(("/os.py", " os>", "_collections_abc>")):
                frame = frame.f_back
            self.environment_changed |= not clock.is_library(frame.f_code.co_filename)

    def save(self) -> None:
        timed_s, cpu_s, _ = (last - first for first, last in zip(self.first_read, self.last_read))  # noqa: B905
        # A setting that the script makes after the fork point may be one that torch reads while it is imported.
        later = [] if self.environment_changed else [name for name in sys.modules if name not in self.loaded_at_fork]
        preload = [name for name in later if name.startswith(_LOADED_LAZILY) and ".compile_tasks." not in name]
        timer_calls = 0 if self.has_a_clock_of_its_own else timers.calls  # that clock would see them being asked again
        timing = {"timed_s": timed_s, "timed_cpu_s": cpu_s, "timer_calls": timer_calls}
        hooks.facts["script"] = {**self.facts, **timing, "preload": preload}


def install() -> None:
    watch = _Watch()
    clock.install()
    timers.install()
    clock.on_read.append(watch.on_read)
    watch_imports(watch.before_import, watch.after_import)
    sys.addaudithook(watch.audit)
    hooks.hide_from_dynamo(_Watch.on_read, _Watch.audit)
    hooks.at_end("shortcuts", watch.save)
