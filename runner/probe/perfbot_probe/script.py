"""Watch how the script starts and how it times itself. That tells which shortcuts fit it, and shows common flaws."""

from __future__ import annotations

import os
import sys
import time

from perfbot_probe import clock, fork_point, gpu_count, hooks, places, reads, timers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_READS_CHECKED = 200
_LOADED_LAZILY = ("torch.", "sympy", "triton", "networkx")  # by torch, when the script first compiles


class _Watch:
    def __init__(self) -> None:
        self.started_s = clock.now_s()
        self.facts: dict[str, Any] = {"clock_reads": 0, "unsynchronized_reads": 0, "timed_compile_s": 0}
        self.start: fork_point.Watch | None = None
        self.loaded_at_fork: set[str] = set()
        self.loaded_before_timing: list[str] | None = None
        self.environment_changed = self.has_a_clock_of_its_own = False
        self.first_read = self.last_read = (0.0, 0.0, 0.0, 0.0)  # the wall, the CPU, the compiler and this thread

    def at_fork_point(self, line: int) -> None:
        self.facts |= {"fork_line": line, "start_up_s": clock.now_s() - self.started_s}
        self.facts["libraries"] = list(self.start.libraries) if self.start else []
        self.loaded_at_fork, self.environment_changed = set(sys.modules), False

    def on_read(self, frame: Any, event: Any) -> None:
        """Reads are taken to come in twos, around whatever is timed."""
        facts = self.facts
        now = clock.now_s(), time.process_time(), hooks.facts.get("compile_s", 0), time.thread_time()
        facts["clock_reads"] += 1
        self.has_a_clock_of_its_own |= not timers.is_asking
        if facts["clock_reads"] == 1:
            self.first_read, self.loaded_before_timing = now, list(sys.modules)
        elif facts["clock_reads"] % 2 == 0 and facts["clock_reads"] <= _MOST_READS_CHECKED:
            facts["timed_compile_s"] += now[2] - self.last_read[2]
            if event is None and (cuda := hooks.cuda_if_started()) and not cuda.is_current_stream_capturing():
                facts["unsynchronized_reads"] += not cuda.current_stream().query()
        self.last_read = now

    def on_setting(self, event: str, arguments: tuple[Any, ...], frame: Any) -> None:
        self.environment_changed |= places.is_called_by_own_code(frame)
        if self.start and self.environment_changed:
            self.start.is_list_closed = True

    def save(self) -> None:
        """A module that is loaded while the clock runs is part of the time, so a parent must not load it early.

        Nor may it load any, if the script has since made a setting that torch could read while it is imported.
        """
        timed_s, cpu_s, _, own_s = (last - first for first, last in zip(self.first_read, self.last_read))  # noqa: B905
        untimed = [] if self.environment_changed else self.loaded_before_timing or list(sys.modules)
        later = (name for name in untimed if name not in self.loaded_at_fork)
        preload = [name for name in later if name.startswith(_LOADED_LAZILY) and ".compile_tasks." not in name]
        timer_calls = 0 if self.has_a_clock_of_its_own else timers.calls  # that clock would see them being asked again
        timing = {
            "timed_s": timed_s,
            "timed_cpu_s": cpu_s,
            "other_threads_s": cpu_s - own_s,
            "timer_calls": timer_calls,
        }
        hooks.facts["script"] = {**self.facts, **timing, "preload": preload}


def install() -> None:
    watch = _Watch()
    reads.install()
    timers.install()
    clock.on_read.append(watch.on_read)
    hooks.on_audit(("os.putenv", "os.unsetenv"), watch.on_setting)
    hooks.at_end("shortcuts", watch.save)
    if os.environ.pop("PB_MAY_FORK", None):
        watch.start = fork_point.Watch(watch.at_fork_point, gpu_count.stop)
        gpu_count.start()
        watch.start.start()
