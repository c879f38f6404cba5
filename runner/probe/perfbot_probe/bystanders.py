"""Notice other threads and child processes that do work while the script is timing.

Their waits would go on while a side is frozen and its clock stands still, so such a script cannot take turns.
"""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress

from perfbot_probe import clock, fork_point, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STARTS = (
    "_thread.start_new_thread",
    "_thread.start_joinable_thread",
    "subprocess.Popen",
    "os.fork",
    "os.posix_spawn",
    "os.system",
)
_MOST_LOOKS = 8  # at the children, when the clock is read. The end of each turn adds one


def _children() -> dict[str, str]:
    """What shows their work, and is not moved by stopping them: whether they live, their traffic and their CPU time."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")) if fork_point.has_children() else ():
        with suppress(OSError), open(f"/proc/{pid}/stat") as stat:
            fields = stat.read().rpartition(")")[2].split()
            if int(fields[1]) == os.getpid():
                found[pid] = f"{fields[0] == 'Z'} {int(fields[11]) + int(fields[12])}"
                with open(f"/proc/{pid}/io") as traffic:
                    found[pid] += traffic.read()
    return found


class Bystanders:
    def __init__(self) -> None:
        self._reads, self._have_worked = 0, False
        self._children: dict[str, str] = {}
        threading.setprofile(self._in_another_thread)  # a run is forked only while it has no other
        clock.on_read.append(self._on_read)
        hooks.hide_from_dynamo(Bystanders._in_another_thread)

    def watch_for_new_ones(self) -> None:
        """An audit hook doubles the time of code that calls `id` much, such as `deepcopy`."""
        hooks.on_audit(_STARTS, self._on_start)

    def _in_another_thread(self, *_: Any) -> None:
        if self._reads:
            self._have_worked = True
            sys.setprofile(None)

    def _on_start(self, *_: Any) -> None:
        self._have_worked |= self._reads > 0

    def look(self) -> None:
        self._have_worked |= bool(self._reads) and _children() != self._children

    def _on_read(self, *_: Any) -> None:
        """Work counts once a later read shows that the timing was not over."""
        if not self._reads:
            self._children = _children()
        elif self._reads < _MOST_LOOKS:
            self.look()
        self._reads += 1
        if self._have_worked:
            hooks.facts["others_worked"] = True
