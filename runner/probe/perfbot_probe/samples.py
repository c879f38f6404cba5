"""Sample the main thread's stack by the wall's clock, and keep what that costs off the script's clocks.

The intervals are random, so that no loop can keep in step with them. A sample stands for the mean interval, and for
as long again as a native call kept it waiting.
"""

from __future__ import annotations

import math
import os
import resource
import sys
import threading
import time
from contextlib import suppress

from perfbot_probe import clock, hooks, places, reads, stacks
from perfbot_probe.alarm import Alarm

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LEAST_INTERVAL_S, _LEAST_COSTS_APART = 150e-6, 12
_STALLED = 3  # times the usual cost. A sample that takes longer met a collection or was pushed off the processor
_DOUBLED_AFTER = 1000  # samples since reads at one site. So a short region gets many, and a long one not too many
_MOST_STACKS, _DEEPEST, _TRIALS = 50_000, 300, 15
_WAITS_FOR_A_CHILD = ("/subprocess.py", "/multiprocessing/", "/concurrent/futures/process.py", "/data/dataloader.py")
_IMPORTING = sys.modules["_frozen_importlib"]._find_and_load.__code__
_around_the_clock: set[str] = set()  # the modules that were being imported when they timed something


def _frames(frame: Any) -> list[Any]:
    """The innermost comes first."""
    found: list[Any] = []
    while frame and len(found) < _DEEPEST:
        found.append(frame)
        frame = frame.f_back
    return found


def _node_of(frames: list[Any], node: int) -> int:
    for frame in reversed(frames):
        if frame.f_code is _IMPORTING and (name := str(frame.f_locals.get("name"))) not in _around_the_clock:
            node = stacks.marked(node, "import", name)
        elif not (places.is_probe(file := frame.f_code.co_filename) or file.startswith("<frozen importlib")):
            node = stacks.at(node, frame.f_code, frame.f_lasti)
    return node


def _delivery_s() -> float:
    """What a signal costs before and after its handler, which only the loop that it interrupts can see."""
    inside: list[float] = []
    alarm, gaps = Alarm(lambda _: inside.append(clock.now_s())), []
    for _ in range(_TRIALS):
        inside.clear()
        alarm.set(_LEAST_INTERVAL_S)
        last_s, longest_s, is_over = clock.now_s(), 0.0, False
        while not is_over:
            is_over, now_s = bool(inside), clock.now_s()
            last_s, longest_s = now_s, max(longest_s, now_s - last_s)
        gaps.append(longest_s)
    return sorted(gaps)[_TRIALS // 2]


class _Sampler:
    def __init__(self, *, is_whole: bool) -> None:
        self._is_whole, self._delivery_s, self._alarm = is_whole, _delivery_s(), Alarm(self._ring)
        self._seconds: dict[tuple[int, int], float] = {}  # by the number of reads so far, and the node
        self._nodes: dict[tuple[int, ...], int] = {}
        self._taken: dict[int, int] = {}  # by the site of the latest read
        self._thread_cpu_s: dict[int, float] = {}
        self._modules, self._module_count = set(sys.modules), len(sys.modules)
        self._imports: dict[str, int] = {}  # the number of reads that came before each module
        self._command, self._starter = "", -2
        self._began_s = self._due_s = self._mean_s = self._cost_s = 0.0
        self._random, self._last = os.getpid(), (0.0, 0.0, 0)

    def on_read(self, frame: Any, _: Any) -> None:
        if reads.sites[-1] not in self._taken:
            self._taken[reads.sites[-1]] = 0
            _around_the_clock.update(one.f_locals["name"] for one in _frames(frame) if one.f_code is _IMPORTING)
        self._note_imports(len(reads.sites) - 1)
        self.start()

    def _note_imports(self, read: int) -> None:
        """Samples cannot tell what was imported, since a quick import gets none."""
        if len(sys.modules) != self._module_count:
            new, self._module_count = set(sys.modules) - self._modules, len(sys.modules)
            self._modules |= new
            self._imports |= dict.fromkeys(new, read)

    def start(self) -> None:
        if not self._began_s:
            self._began_s = clock.own_s()
            self._has_waited(self._began_s)
            self._arm(_LEAST_INTERVAL_S)

    def start_child(self, original: Any, popen: Any, command: Any, *args: Any, **kwargs: Any) -> Any:
        words = [os.fsdecode(word) for word in (command if isinstance(command, (list, tuple)) else [command])]
        self._command = popen.perfbot_command = " ".join(
            [os.path.basename(words[0]), *words[1:]] if words[1:] else words
        )
        return original(popen, command, *args, **kwargs)

    def start_shell(self, original: Any, command: Any) -> Any:
        self._command, self._starter = os.fsdecode(command), _node_of(_frames(sys._getframe()), stacks.ROOT)
        return original(command)

    def on_collection(self, seconds: float) -> None:
        """It strikes whichever line happens to allocate, so it is no part of that line."""
        if self._mean_s:
            place = len(reads.sites), stacks.marked(stacks.ROOT, "collector", "")
            self._seconds[place], self._due_s = self._seconds.get(place, 0) + seconds, self._due_s + seconds

    def _arm(self, mean_s: float) -> None:
        self._random = (self._random * 6364136223846793005 + 1442695040888963407) % 2**64  # the script's own stays put
        interval_s = -math.log((self._random + 1) / 2**64) * mean_s + 1e-6
        self._mean_s, self._due_s = mean_s, clock.own_s() + interval_s
        self._alarm.set(interval_s)

    def _has_waited(self, now_s: float) -> bool:
        """Whether it gave the processor up, since the last sample. Being pushed off it does not count."""
        last, self._last = (
            self._last,
            (
                now_s,
                time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID),
                resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw,
            ),
        )
        return self._last[2] > last[2] and 2 * (self._last[1] - last[1]) < now_s - last[0]

    def _busy_thread(self, waited_s: float) -> tuple[str, Any] | None:
        worked = []
        for thread in list(threading._active.values()):  # type: ignore[attr-defined]
            if thread is not threading.main_thread() and (number := thread.native_id):
                with suppress(OSError):
                    cpu_s = time.clock_gettime(~number << 3 | 6)  # Linux's number for that thread's CPU clock
                    worked.append((cpu_s - self._thread_cpu_s.get(number, 0), thread.name, thread.ident))
                    self._thread_cpu_s[number] = cpu_s
        spent_s, name, ident = max(worked, default=(0, "", 0))
        return (name, sys._current_frames().get(ident)) if 4 * spent_s > waited_s else None

    def _waited_for(self, node: int, frames: list[Any], waited_s: float) -> int:
        if busy := self._busy_thread(waited_s):
            return _node_of(_frames(busy[1]), stacks.marked(node, "thread", busy[0]))
        files = [frame.f_code.co_filename for frame in frames[:8]]
        if node == self._starter or any(part in file for file in files for part in _WAITS_FOR_A_CHILD):
            waiting = (
                one.f_locals.get("self") for one in frames[:8] if one.f_code.co_filename.endswith("/subprocess.py")
            )
            return stacks.marked(node, "child", getattr(next(waiting, None), "perfbot_command", self._command))
        return stacks.marked(node, "wait", "")

    def _ring(self, frame: Any) -> None:
        if clock.is_busy or not self._mean_s:
            return self._arm(self._mean_s) if self._mean_s else None
        clock.is_busy, now_s = True, clock.own_s()
        try:
            if now_s < self._due_s:  # the other side has had a turn meanwhile
                return self._arm(self._mean_s)
            if self._is_whole or len(reads.sites) < reads.MOST_READS:
                self._sample(frame, now_s)
        finally:
            clock.is_busy = False

    def _sample(self, frame: Any, now_s: float) -> None:
        frames, waited_s = (
            _frames(frame.f_back if frame and stacks.is_entering(frame) else frame),
            now_s - self._last[0],
        )
        key = tuple([id(one.f_code) + (one.f_lasti << 48) for one in frames])
        if (node := self._nodes.get(key)) is None and len(self._nodes) < _MOST_STACKS:
            node = _node_of(frames, stacks.ROOT)
            if not any(one.f_code is _IMPORTING for one in frames):  # whose node depends on the module
                self._nodes[key] = node
        if (has_waited := self._has_waited(now_s)) and node is not None:
            node = self._waited_for(node, frames, waited_s)
        place = len(reads.sites), stacks.ROOT if node is None else node
        self._seconds[place] = self._seconds.get(place, 0) + self._mean_s + now_s - self._due_s
        site = reads.sites[-1] if reads.sites else -1
        taken = self._taken[site] = self._taken.get(site, 0) + 1
        cost_s = min(clock.own_s() - now_s, _STALLED * (self._cost_s + _LEAST_INTERVAL_S)) + self._delivery_s
        self._cost_s += (cost_s - self._cost_s) / 8
        mean_s = max(_LEAST_INTERVAL_S * (1 + taken / _DOUBLED_AFTER), _LEAST_COSTS_APART * self._cost_s)
        self._arm(mean_s * (4 if has_waited else 1))
        if not has_waited:  # a wait goes on while this runs
            spent_s = clock.own_s() - now_s + self._delivery_s
            clock.hidden_s, self._due_s = clock.hidden_s + spent_s, self._due_s - spent_s

    def save(self) -> None:
        self._mean_s, ended_s = 0, clock.own_s()
        self._alarm.set(0)
        samples = [(read, node, seconds) for (read, node), seconds in self._seconds.items()]
        found = {"samples": samples, "interval_s": _LEAST_COSTS_APART * self._cost_s, **stacks.document()}
        self._note_imports(len(reads.sites))
        found["imports"] = self._imports
        if self._is_whole:
            found |= {"sampled_s": ended_s - self._began_s, "cost_s": clock.hidden_s + clock.own_s() - ended_s}
        hooks.facts.setdefault("recording", {}).update(found)


def install(*, is_whole: bool) -> None:
    """Of a whole run, only those processes count that no sampled one has started."""
    if is_whole and os.environ.setdefault("PB_SAMPLED", str(os.getpid())) != str(os.getpid()):
        return
    began_s = clock.now_s()
    reads.install()
    sampler = _Sampler(is_whole=is_whole)
    # An audit hook would see more, but it doubles the time of code that calls `id` much, such as `deepcopy`.
    hooks.after_import("subprocess", "samples", lambda m: hooks.wrap(m.Popen, "_execute_child", sampler.start_child))
    hooks.wrap(os, "system", sampler.start_shell)
    clock.on_collection(sampler.on_collection)
    hooks.at_end("samples", sampler.save)
    clock.hidden_s += clock.now_s() - began_s
    sampler.start() if is_whole else clock.on_read.append(sampler.on_read)
