"""A process of the repro that waits in its sandbox after its imports, and forks a run whenever it is asked to.

perfbot_probe/forks.py is the other end. Nothing that it sends is trusted.
"""

import json
import os
import select
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from typing import NamedTuple

from runner.formats.problem import Check, Problem
from runner.formats.report import Way
from runner.runs.fresh import Prepared, cache_settings, probe_settings
from runner.runs.request import RunRequest, Shortcut, Turns
from runner.runs.results import run_of
from runner.runs.run import Run
from runner.sandboxes import files
from runner.sandboxes.folders import remove
from runner.sandboxes.sandbox import OUTPUT_LIMIT, Exit, Sandbox, is_disk_full

_LIFETIME_S = 24 * 3600  # each of its runs has a limit of its own
_LONGEST_ANSWER = 100
_CHECK_EVERY_S = 0.25
_STREAMS = ("stdout", "stderr")


class ParentFailed(Exception):
    """The shortcut does not work for this repro. A fresh process will show whether the repro itself is at fault."""


class _Ended(NamedTuple):
    status: int
    wall_ns: int
    peak_rss: int
    user_ns: int
    system_ns: int


class Parent:
    def __init__(self, prepared: Prepared, sandbox: Sandbox, check: Check) -> None:
        """It is started at once, and is not waited for, so that both sides can start at the same time."""
        self.prepared, self._check, self._out = prepared, check, prepared.launch.out
        self._is_closed, self._is_ready, self._is_isolated = False, False, sandbox.isolated
        (self._out / "parent").write_text(json.dumps(self._plan))
        self._orders, self._answers = map(self._fifo, ("orders", "answers"))
        env = {key: value for key, value in prepared.launch.env.items() if key not in probe_settings(prepared.request)}
        env |= {"PB_MODE": "timed", "PB_PARENT": "1", "PB_MAY_FORK": ""}  # its runs need not look for a fork point
        self._running = sandbox.start(replace(prepared.launch, env=env, timeout_s=_LIFETIME_S))
        self._packages = set(prepared.request.side.build.packages)  # that its probe takes to be under test
        self._left_s = self._checked_s = 0.0
        self.number: int | None = None  # of the pairs that it serves
        self._has_served_pairs = False  # of any commit
        self.reads = 0  # how often its run has looked at a clock
        self.ended: _Ended | None = None

    @property
    def _shortcut(self) -> Shortcut:
        assert self.prepared.request.shortcut
        return self.prepared.request.shortcut

    @property
    def _plan(self) -> dict[str, object]:
        script = self._shortcut.script
        return {
            "fork_line": script.fork_line,
            "preload": script.preload,
            "stops_clocks": self._shortcut.watches_clocks,
            "shared": self._shortcut.shared,
        }

    def can_move_to(self, request: RunRequest) -> bool:
        """Whether its libraries serve another commit. A container cannot be given that commit's compiler cache."""
        own, new = self._shortcut, request.shortcut
        mine, theirs = ((b.roots, b.layers, b.mounts) for b in (self.prepared.request.side.build, request.side.build))
        is_alike = (
            new
            and (own.shared, own.watches_clocks, own.script.fork_line)
            == (new.shared, new.watches_clocks, new.script.fork_line)
            and mine == theirs
            and self._packages.issuperset(request.side.build.packages)
        )
        is_same_command = (
            replace(request.side, build=self.prepared.request.side.build).key == self.prepared.request.side.key
        )
        needs_a_mount = self._is_isolated and own.compiles
        return bool(own.shared and is_alike and is_same_command and self._is_new_to(request) and not needs_a_mount)

    def _is_new_to(self, request: RunRequest) -> bool:
        """A series changes its parents to be rid of their luck, which stays with their libraries."""
        return not (request.parent and self._has_served_pairs)

    def move(self, prepare: Callable[[], Prepared]) -> None:
        """End the commit's parent, have the files swapped, and start another from the libraries."""
        self.wait_until_ready()
        self._order("leave")
        self._left_s = self.prepared.launch.timeout_s
        if self._answer() != [b"idle"]:
            raise ParentFailed
        try:
            with self._running.paused():
                self.prepared, self._is_ready, self.number = prepare(), False, None
        except Problem as problem:
            raise ParentFailed from problem
        self._order(json.dumps({"env": cache_settings(self.prepared.cache)}))

    def _fifo(self, name: str) -> int:
        os.mkfifo(self._out / name)
        os.chmod(self._out / name, 0o666)
        return os.open(self._out / name, os.O_RDWR | os.O_NONBLOCK)

    @property
    def is_open(self) -> bool:
        return not self._is_closed

    def can_make(self, request: RunRequest) -> bool:
        own = self.prepared.request
        has_the_cache = request.is_untimed or request.tuning == own.tuning
        is_numbered_alike = request.parent in (None, self.number) or (self.number is None and self._is_new_to(request))
        is_started_alike = request.shortcut and replace(request.shortcut, way=self._shortcut.way) == self._shortcut
        return bool(is_started_alike and has_the_cache and is_numbered_alike)

    def close(self) -> None:
        if self.is_open:
            self._is_closed = True
            os.close(self._orders)
            os.close(self._answers)
            self._running.close()

    def wait_until_ready(self) -> None:
        if not self._is_ready:
            self._left_s = self.prepared.launch.timeout_s
            self._is_ready = self._answer() == [b"ready"]
            if not self._is_ready:
                raise ParentFailed

    def start_run(self, request: RunRequest, timeout_s: float, *, turns: Turns | None) -> None:
        for name in os.listdir(self._out):
            if name.startswith(("module-", "process-", "run-", "pins")):
                remove(self._out / name)
        try:
            with open(self._out / "pins", "x") as file:  # which follows no link
                json.dump(request.pins, file)
        except OSError as error:
            raise ParentFailed from error
        self._left_s, self.reads, self.ended = timeout_s, 0, None
        self._has_served_pairs |= request.parent is not None
        order = {
            "env": probe_settings(request),
            "compiles_little": request.mode != "seeded",
            "is_timed": not request.is_untimed,
            "compiles_afresh": request.is_untimed,
            "turns": turns and asdict(turns),
        }
        self._order(json.dumps(order))

    def has_answered(self) -> bool:
        return self._has_an_answer(wait_s=0)

    def paused(self) -> AbstractContextManager[None]:
        return self._running.paused() if self.is_open else nullcontext()

    def give_turn(self) -> None:
        self._order("go")
        self.wait()

    def wait(self) -> None:
        """Until its run has ended, or has stopped at the end of a turn."""
        word, *numbers = self._answer() or [b""]
        try:
            if word == b"paused":
                (self.reads,) = map(int, numbers)
            else:
                self.ended = _Ended._make(map(int, numbers))
        except (TypeError, ValueError) as error:
            raise ParentFailed from error

    def result(self, request: RunRequest, way: Way) -> Run:
        """The output of a run starts with whatever the script printed before the fork."""
        assert self.ended
        stdout, stderr = (
            "".join(files.text(self._out, prefix + name, OUTPUT_LIMIT) for prefix in ("", "start-", "run-"))
            for name in _STREAMS
        )
        ended = Exit("exited", self.ended.status, self.ended.wall_ns / 1e9, self.ended.peak_rss, stdout, stderr)
        own = [self.prepared.slot.tree, *self.prepared.request.side.build.layers]
        keeps_log, is_lenient = request.mode == "seeded", self.prepared.is_lenient
        run = run_of(ended, self.prepared.launch, None, own, keeps_log=keeps_log, is_lenient=is_lenient)
        if (run.failure and not request.side.build.is_a_guess) or self._has_flooded():
            raise ParentFailed
        return run.model_copy(
            update={"way": way, "user_s": self.ended.user_ns / 1e9, "system_s": self.ended.system_ns / 1e9}
        )

    def _order(self, line: str) -> None:
        try:
            os.write(self._orders, line.encode() + b"\n")
        except BlockingIOError as error:
            raise ParentFailed from error

    def _has_an_answer(self, wait_s: float) -> bool:
        is_there = bool(select.select([self._answers], [], [], wait_s)[0])
        if (now_s := time.monotonic()) - self._checked_s > _CHECK_EVERY_S:
            self._checked_s = now_s
            self._check()
            if self._has_flooded() or is_disk_full(self._out) or (not is_there and self._running.has_ended()):
                raise ParentFailed
        return is_there

    def _answer(self) -> list[bytes]:
        """Only the time spent waiting here counts against the run's limit, and not the other side's turns."""
        began_s = time.monotonic()
        while True:
            is_there, now_s = self._has_an_answer(_CHECK_EVERY_S), time.monotonic()
            if now_s - began_s > self._left_s:
                raise ParentFailed
            if is_there:
                self._left_s -= now_s - began_s
                try:
                    return os.read(self._answers, _LONGEST_ANSWER).split()
                except BlockingIOError as error:
                    raise ParentFailed from error

    def _has_flooded(self) -> bool:
        paths = (self._out / f"run-{name}" for name in _STREAMS)
        return any(os.path.lexists(path) and os.lstat(path).st_size > OUTPUT_LIMIT for path in paths)
