"""Keep a parent for each side of a round. One that is there is moved to another commit before a new one is started."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace

from runner.formats.problem import Check
from runner.runs.fresh import FreshProcesses, Prepared, cache_name
from runner.runs.parent import Parent, ParentFailed
from runner.runs.request import RunRequest
from runner.runs.workspace import Slot


class Parents:
    def __init__(self, fresh: FreshProcesses, check: Check) -> None:
        self._fresh, self._workspace, self._check = fresh, fresh.launcher.workspace, check
        self._by_slot: dict[Slot, Parent] = {}  # the open ones

    def close(self) -> None:
        for parent in list(self._by_slot.values()):
            self.retire(parent)

    def retire(self, parent: Parent) -> None:
        """Its folders are safe to work in only once it has ended."""
        if parent.is_open:
            parent.close()
            del self._by_slot[parent.prepared.slot]
            self._tidy(parent.prepared)

    def that_can_move_to(self, request: RunRequest) -> list[Parent]:
        return [parent for parent in self._by_slot.values() if parent.can_move_to(request)]

    def for_a_round(self, requests: Sequence[RunRequest], *, with_spares: bool) -> list[Parent]:
        """They may still be starting. Spares fill all further slots, and are waited for, lest they disturb a run."""
        among, wanted = max(len(requests), 2), {request.side.key for request in requests}
        self._workspace.widen(self._fresh.machine.width if with_spares else among)
        # Those that are there come first, so that a new one does not take their slot.
        there = {slot.key for slot in self._by_slot}
        in_order = sorted(requests, key=lambda request: request.side.key not in there)
        by_side = {one.side.key: self._for(one, self._slot_for(one, among, wanted)) for one in in_order}
        parents = [by_side[request.side.key] for request in requests]
        if with_spares and parents[-1].can_move_to(requests[-1]):
            self._start_spares(parents[-1].prepared.request)
        return parents

    def _start_spares(self, like: RunRequest) -> None:
        spares = [self._start(like, slot) for slot in self._workspace.vacant if slot not in self._by_slot]
        for spare in spares:
            spare.prepared.slot.key = None  # the side stays in the slot that it had
        for spare in spares:
            try:
                spare.wait_until_ready()
            except ParentFailed:
                self.retire(spare)

    def _slot_for(self, request: RunRequest, among: int, wanted: Collection[str]) -> Slot:
        """Where the usual slot would need a new parent, it is that of an idle one."""
        slot = self._workspace.slot_for(request.side.key, among)
        movable = [parent.prepared.slot for parent in self.that_can_move_to(request)]
        idle = next((one for one in movable if one.key not in wanted), None)
        if not idle or slot in movable or self._is_ready_for(request, slot):
            return self._workspace.take(slot)
        if slot.key == request.side.key:
            slot.key = None
        return self._workspace.take(idle)

    def _is_ready_for(self, request: RunRequest, slot: Slot) -> bool:
        return slot.key == request.side.key and slot in self._by_slot and self._by_slot[slot].can_make(request)

    def _for(self, request: RunRequest, slot: Slot) -> Parent:
        if not self._is_ready_for(request, slot):
            timed = replace(request, mode="timed", recorder=None)
            timed = timed if cache_name(timed) in self._fresh.warm else replace(timed, mode="seeded")
            if (old := self._by_slot.get(slot)) and old.can_move_to(request):
                old.move(functools.partial(self._in_place_of, old.prepared, timed))
            else:
                self._start(timed, slot)
        parent = self._by_slot[slot]
        parent.number = parent.number if request.parent is None else request.parent
        return parent

    def _start(self, request: RunRequest, slot: Slot) -> Parent:
        slot.close_parent()
        slot.empty_out()
        parent = Parent(self._fresh.prepare(request, into=slot), self._fresh.launcher.sandbox, self._check)
        slot.close_parent, slot.paused = functools.partial(self.retire, parent), parent.paused
        self._by_slot[slot] = parent
        return parent

    def _in_place_of(self, old: Prepared, request: RunRequest) -> Prepared:
        self._tidy(old)
        return self._fresh.prepare(request, into=old.slot)

    def _tidy(self, prepared: Prepared) -> None:
        self._fresh.restore(prepared)
        if prepared.cache.name in self._fresh.warm:
            self._workspace.share_kernels(prepared.request.side.build, prepared.cache)
