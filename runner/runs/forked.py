"""The executor that forks runs from a waiting process, and lets the two sides of a pair take turns.

Whatever it cannot do that way, it hands to the executor of fresh processes.
"""

import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

from runner.formats.message import Message
from runner.metrics.values import Value
from runner.runs import gate
from runner.runs.fresh import FreshProcesses
from runner.runs.parent import Parent, ParentFailed
from runner.runs.parents import Parents
from runner.runs.request import RunRequest, Turns
from runner.runs.run import Run

_ENOUGH_TURNS = 150  # of both sides; more would not remove the bias that each process has of its own
_ALIGNED_READS = 32  # beyond these, the clock is read in a loop, whose pace must not decide whose turn it is
_ONE_TURN = Turns(turn_s=0, ask_for_s=0, on_one_core=False)  # only the set-up overlaps
_HEADROOM = 1.25  # on the memory that the runs need


def _needs_all_cores(request: RunRequest) -> bool:
    """A fork cannot be told to stop spinning, since OpenMP reads its settings when the parent loads it."""
    return bool(request.shortcut and request.shortcut.needs_all_cores) and request.mode != "code"


class ForkedProcesses:
    def __init__(self, fresh: FreshProcesses) -> None:
        self._fresh, self._machine = fresh, fresh.machine
        self._parents = Parents(fresh, self._check)
        self._has_started, self._has_failed, self._can_take_turns, self._is_wide = False, False, True, False

    def close(self) -> None:
        self._parents.close()

    def run(self, requests: Sequence[RunRequest]) -> list[Run]:
        self._is_wide = len(requests) > 2
        if not self._can_fork(requests):
            return self._fresh.run(requests)
        if self._is_wide and all(request.is_untimed for request in requests):
            ready = len(self._parents.that_can_move_to(requests[0]))
            if 2 < ready < len(requests) <= 2 * ready:  # two rounds end sooner than new parents would start
                return self._forked(requests[:ready]) + self._forked(requests[ready:])
        return self._forked(requests)

    def _forked(self, requests: Sequence[RunRequest]) -> list[Run]:
        warm_ups = [run for run in map(self._fresh.warm_up, requests) if run]
        try:
            if any(run.failure for run in warm_ups) or not self._has_room_for(requests):
                raise ParentFailed
            with_spares, self._has_started = self._wants_spares(requests[-1]), True
            parents = self._parents.for_a_round(requests, with_spares=with_spares)
            runs = self._of_those_that_start(parents, requests)
        except ParentFailed:
            self.close()
            runs = self._fresh.run(requests)
            self._has_failed = not (self._is_wide or any(run.failure for run in runs))  # else the cause may lie there
            return runs
        return [runs[0].model_copy(update={"processes": runs[0].processes + len(warm_ups)}), *runs[1:]]

    def _can_fork(self, requests: Sequence[RunRequest]) -> bool:
        """More than two parents pay only if each can go on to other commits with the libraries that it has loaded."""
        fit = all(request.shortcut and (request.shortcut.shared or not self._is_wide) for request in requests)
        are_apart = len({request.side.key for request in requests}) == len(requests)
        would_queue = self._fresh.can_overlap(requests) and any(
            r.shortcut and r.shortcut.compiles and _needs_all_cores(r) and r.mode != "counted" for r in requests
        )  # whereas fresh processes can compile side by side. A count would differ from that of a fork
        return fit and are_apart and not (would_queue or self._has_failed or self._fresh.probe_fault)

    def _wants_spares(self, request: RunRequest) -> bool:
        """They hold their memory from then on, so the runs of a wide round have to fit beside them."""
        is_due, width = request.shortcut and request.shortcut.expects_wide_rounds, self._machine.width
        return bool(
            is_due and not self._has_started and width > 2 and self._has_room_for([request] * width, host_copies=2)
        )

    def _has_room_for(self, requests: Sequence[RunRequest], host_copies: int = 1) -> bool:
        shortcuts = [request.shortcut for request in requests if request.shortcut]
        host_bytes, device_bytes = sum(s.host_bytes for s in shortcuts), sum(s.device_bytes for s in shortcuts)
        return self._machine.has_room_for(_HEADROOM * host_copies * host_bytes, _HEADROOM * device_bytes)

    def _check(self) -> None:
        self._fresh.launcher.budget.check()
        if self._is_wide and self._machine.is_short_of_memory:
            raise ParentFailed

    def _of_those_that_start(self, parents: Sequence[Parent], requests: Sequence[RunRequest]) -> list[Run]:
        """Among many guesses, some will not even import. That is no reason to give up the others' parents."""
        for parent, request in zip(parents, requests, strict=True):
            try:
                parent.wait_until_ready()
            except ParentFailed:
                if not (self._is_wide and request.side.build.is_a_guess):
                    raise
                self._parents.retire(parent)
        ready = [(parent, request) for parent, request in zip(parents, requests, strict=True) if parent.is_open]
        made = iter(self._from(*zip(*ready, strict=True)) if ready else ())
        return [next(made) if parent.is_open else Run(failure=Message("run_lost")) for parent in parents]

    def _from(self, parents: Sequence[Parent], requests: Sequence[RunRequest]) -> list[Run]:
        wants_turns = all(r.shortcut and r.shortcut.stops and r.mode in ("timed", "sampled") for r in requests)
        if wants_turns and len(requests) == 2 and self._can_take_turns:
            if runs := self._in_turns(parents, requests):
                return runs
            self._can_take_turns = False
        if self._fresh.can_overlap(requests) and not any(map(_needs_all_cores, requests)):
            return self._at_once(parents, requests)
        return [self._at_once([parent], [request])[0] for parent, request in zip(parents, requests, strict=True)]

    def _at_once(self, parents: Sequence[Parent], requests: Sequence[RunRequest]) -> list[Run]:
        before, runs, is_gated = self._machine.read(), list[Run](), bool(self._machine.gpus and requests[1:])
        for parent, request in zip(parents, requests, strict=True):
            self._fresh.announce(request)
            parent.start_run(replace(request, is_gated=is_gated), self._fresh.timeout_s(request), turns=None)
        if is_gated:
            ended = {parent.prepared.slot.out: parent.has_answered for parent in parents}
            gate.wait_for_all(ended, self._check, self._fresh.timeout_s(requests[0]))
        for parent, request in zip(parents, requests, strict=True):
            if is_gated:
                gate.let_through(parent.prepared.slot.out, runs)
            parent.wait()
            while not parent.ended:
                parent.give_turn()
            run = parent.result(request, "forked")
            runs.append(run.model_copy(update={"conditions": (before, self._machine.read())}))
            if request.mode == "seeded":
                self._fresh.warm.add(parent.prepared.cache.name)
        return runs

    def _in_turns(self, parents: Sequence[Parent], requests: Sequence[RunRequest]) -> list[Run] | None:
        """A short timed region gives few turns, so the script is run again, for as long as new parents would take.

        Forks that only share their set-up have one turn each, and are run once.
        None if other threads or processes worked meanwhile, since their waits went on while the clock stood still.
        """
        shortcut = requests[0].shortcut
        assert shortcut
        pace, most_passes = (shortcut.turns, requests[0].most_passes) if shortcut.way == "turns" else (_ONE_TURN, 1)
        pace = replace(pace, ask_for_s=0) if requests[0].recorder else pace  # a mean of answers has no region
        passes, turns, before = list[list[Run]](), 0, self._machine.read()
        deadline = time.monotonic() + shortcut.script.start_up_s + 1
        while not passes or (len(passes) < most_passes and turns < _ENOUGH_TURNS and time.monotonic() < deadline):
            for parent, request in zip(parents, requests, strict=True):
                self._fresh.announce(request)
                parent.start_run(request, self._fresh.timeout_s(request), turns=pace)
                if shortcut.needs_all_cores:
                    parent.wait()
            for parent in () if shortcut.needs_all_cores else parents:
                parent.wait()
            turns += _take_turns(parents[:: -1 if len(passes) % 2 else 1])
            passes.append([one.result(request, shortcut.way) for one, request in zip(parents, requests, strict=True)])
            if any(run.capture.others_worked for run in passes[-1]):
                return None
        facts = {"conditions": (before, self._machine.read()), "processes": len(passes)}
        return [passes[0][side].model_copy(update={"values": _median_pass(passes, side), **facts}) for side in (0, 1)]


def _take_turns(parents: Sequence[Parent]) -> int:
    """Both stand at their first clock read. From there, the one with fewer reads goes next, else the other."""
    queue, turns = [parent for parent in parents if not parent.ended], 0
    while queue:
        parent = min(queue, key=lambda waiting: min(waiting.reads, _ALIGNED_READS))
        parent.give_turn()
        queue = [*(other for other in queue if other is not parent), *([] if parent.ended else [parent])]
        turns += 1
    return turns


def _median_pass(passes: Sequence[Sequence[Run]], side: int) -> dict[str, Value]:
    """For each metric, this side's value in the pass whose ratio is the median. Of two, their geometric mean."""
    values = dict(passes[0][side].values)
    for key in values:
        whole = [runs for runs in passes if all(key in run.values and run.values[key].value > 0 for run in runs)]
        whole.sort(key=lambda runs: runs[1].values[key].to(values[key].unit) / runs[0].values[key].to(values[key].unit))
        if middle := [runs[side].values[key] for runs in whole[(len(whole) - 1) // 2 : len(whole) // 2 + 1]]:
            mean = statistics.geometric_mean(value.to(middle[0].unit) for value in middle)
            values[key] = (
                middle[0].model_copy(update={"value": mean}) if len({v.value for v in middle}) > 1 else middle[0]
            )
    return values
