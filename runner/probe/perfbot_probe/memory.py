"""Log which lines take memory and give it back, by the GPU allocator's history or the host's resident pages."""

from __future__ import annotations

import os
import resource
import sys
from typing import Any

from perfbot_probe import clock, hooks, places, stacks
from perfbot_probe.alarm import Alarm
from perfbot_probe.lines import Tracer

_MOST_CHANGES, _LONGEST_S = 100_000, 30
_QUICKEST_GROWTH_S, _LEAST_BYTES = 50e-6, 2**16  # a quicker line cannot have touched many new pages
_LOOKED_BACK = 200  # blocks, for the one that was given back


class _Host:
    def __init__(self) -> None:
        self.changes: list[tuple[int, int]] = []  # a node, and the bytes that it took or gave back
        self._held: list[list[int]] = []
        self._tracer, self._statm = Tracer(), os.open("/proc/self/statm", os.O_RDONLY)
        self._node, self._looked_s, self._bytes, self._peak = stacks.ROOT, 0.0, 0, 0
        self._tracer.on_step = self._step
        self._step(stacks.ROOT, False)
        self._alarm = Alarm(self._stop)
        self._alarm.set(_LONGEST_S)
        self._tracer.start(sys._getframe())

    def _step(self, node: int, _: bool) -> None:
        if (now_s := clock.now_s()) - self._looked_s > _QUICKEST_GROWTH_S and len(self.changes) < _MOST_CHANGES:
            resident = int(os.pread(self._statm, 100, 0).split()[1]) * resource.getpagesize()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            if peak > self._peak > 0:  # it may have come and gone within the line
                self._move_to(peak)
            self._move_to(resident)
            self._peak, self._looked_s = peak, now_s
        self._node = node

    def _stop(self, _: Any) -> None:
        """What is taken from here on belongs to no line."""
        self._tracer.stop()
        self._step(stacks.ROOT, False)

    def _move_to(self, total: int) -> None:
        if abs(grown := total - self._bytes) < _LEAST_BYTES:
            return
        self._bytes = total
        if grown > 0:
            self._held.append([self._node, grown])
            self.changes.append((self._node, grown))
        while grown < 0 and self._held:
            recent = range(len(self._held) - 1, max(len(self._held) - _LOOKED_BACK, 0) - 1, -1)
            at = next((at for at in recent if abs(self._held[at][1] + grown) < -grown / 10), recent[0])
            block = self._held[at]
            freed = min(block[1], -grown)
            block[1], grown = block[1] - freed, grown + freed
            self.changes.append((block[0], -freed))
            if not block[1]:
                del self._held[at]

    def finish(self) -> list[tuple[int, int]]:
        self._alarm.set(0)
        self._tracer.stop()
        self._looked_s = 0
        self._step(stacks.ROOT, False)
        return self.changes


def _node_of(frames: list[dict[str, Any]]) -> int:
    node = stacks.ROOT
    for frame in reversed(frames):
        if not places.is_probe(frame["filename"]):
            node = stacks.named(node, frame["filename"], frame["line"], frame["name"])
    return node


def _on_the_device(cuda: Any) -> list[tuple[int, int]]:
    """The history keeps only its end, so blocks that are older than that come first."""
    snapshot = cuda.memory._snapshot()
    events: list[Any] = max(snapshot["device_traces"], key=len, default=[])
    known = {event["addr"] for event in events if event["action"] == "alloc"}
    blocks = (block for segment in snapshot["segments"] for block in segment["blocks"])
    older = [block for block in blocks if block["state"] == "active_allocated" and block["address"] not in known]
    changes, held = [(_node_of(block.get("frames", [])), block["size"]) for block in older], {}
    for event in events:
        if event["action"] == "alloc":
            held[event["addr"]] = _node_of(event.get("frames", [])), -(-event["size"] // 512) * 512  # as it rounds
            changes.append(held[event["addr"]])
        elif event["action"] == "free_requested" and event["addr"] in held:
            node, size = held.pop(event["addr"])
            changes.append((node, -size))
    return changes


def _keep_history(cuda: Any) -> None:
    cuda._lazy_call(
        lambda: cuda.memory._record_memory_history(context="alloc", stacks="python", max_entries=_MOST_CHANGES)
    )


def install(*, on_gpu: bool) -> None:
    def save() -> None:
        changes = host.finish() if host else _on_the_device(cuda) if (cuda := hooks.cuda_if_started()) else []
        hooks.facts.setdefault("recording", {}).update(memory=changes, **stacks.document())

    if on_gpu:
        hooks.after_import("torch", "memory", lambda torch: _keep_history(torch.cuda))
    host = None if on_gpu else _Host()
    hooks.at_end("memory", save)
