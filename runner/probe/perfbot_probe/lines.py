"""Follow the repro's and the project's own lines: count them all, and tell of each while someone listens."""

from __future__ import annotations

import sys
from collections import defaultdict

from perfbot_probe import hooks, stacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_TIMED_STATEMENTS = ("<timeit-src>", "<magic-timeit>")


def _counter(counts: dict[int, int]) -> Any:
    """It runs for every line, so it does nothing else."""

    def count(frame: Any, event: str, _: Any) -> Any:
        if event == "line":
            counts[frame.f_lasti] += 1
        return count

    return count


class Tracer:
    def __init__(self) -> None:
        self.on_step: Callable[[int, bool], None] | None = None  # it is given a node, and whether that line begins
        self.node, self.calls, self.is_paused = stacks.ROOT, 0, False
        self.starts: dict[int, int] = defaultdict(int)  # by node
        self._known: dict[int, tuple[Any, Any, dict[int, int]]] = {}  # by the code's id: it, its counter and its counts
        hooks.hide_from_dynamo(Tracer._on_call, _counter({}), self._follower(None, 0))

    def start(self, frame: Any) -> None:
        """The line that is running counts as begun, since a library's timer may call nothing but library code."""
        frames, self.node = [], stacks.ROOT
        while frame:
            frames.append(frame)
            frame = frame.f_back
        followed = [one for one in reversed(frames) if self._about(one.f_code)[1]]
        for one in followed:
            one.f_trace, self.node = (
                self._follower(one.f_code, self.node),
                stacks.at(self.node, one.f_code, one.f_lasti),
            )
        self.starts[self.node] += 1
        if self.on_step:
            self.on_step(self.node, True)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)

    def counts(self) -> list[tuple[int, int]]:
        """For each point in a line, a node of its own and how often it was passed."""
        return [
            (stacks.at(stacks.ROOT, code, offset), count)
            for code, _, counts in list(self._known.values())
            for offset, count in list(counts.items())
        ]

    def _about(self, code: Any) -> tuple[Any, Any, dict[int, int]]:
        if id(code) not in self._known:
            counts: dict[int, int] = defaultdict(int)
            is_followed = stacks.is_own(code.co_filename) or code.co_filename in _TIMED_STATEMENTS
            self._known[id(code)] = code, _counter(counts) if is_followed else None, counts
        return self._known[id(code)]

    def _on_call(self, frame: Any, event: str, _: Any) -> Any:
        code = frame.f_code
        counter = (self._known.get(id(code)) or self._about(code))[1]
        if self.is_paused or not self.on_step:
            return None if self.is_paused else counter
        self.calls += 1
        return counter and self._follower(code, self.node)

    def _follower(self, code: Any, caller: int) -> Any:
        def follow(frame: Any, event: str, argument: Any) -> Any:
            counter = self._known[id(code)][1](frame, event, argument)
            if not self.on_step:
                return counter
            if event != "exception":
                self.node = stacks.at(caller, code, frame.f_lasti) if event == "line" else caller
                self.on_step(self.node, event == "line")
            return follow

        return follow
