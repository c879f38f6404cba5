"""Take turns with the other side, a few milliseconds at a time, so that a change in the machine's speed hits both.

From the script's first look at a clock, this process stops itself after each turn. Its clocks stand still until it is
continued, so the script times its own region, in place, and prints its own labels.
"""

from __future__ import annotations

import atexit
import os
import signal
import sys

from perfbot_probe import clock, hooks
from perfbot_probe.bystanders import Bystanders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(reads: Any, turn_s: float, core: int | None) -> None:
    """`reads[0]` is memory that the parent sees. A script on one thread shares `core` with the other side.

    A turn is `turn_s` of CPU time, so a process that sleeps keeps its turn.
    """
    pid, bystanders = os.getpid(), Bystanders()
    if turn_s:  # with 0, it never stops after its first read, and has to be as quick as a run by itself
        bystanders.watch_for_new_ones()

    def end_turn() -> None:
        cuda = hooks.cuda_if_started()
        if not (cuda and cuda.is_current_stream_capturing()):
            if cuda:
                cuda.synchronize()  # its work on the GPU belongs to this turn
            began_s = clock.now_s()
            bystanders.look()
            os.killpg(0, signal.SIGSTOP)
            clock.stopped_s += clock.now_s() - began_s

    def on_timer(number: int, frame: Any) -> None:
        eval_frame = sys.modules.get("torch._C._dynamo.eval_frame")
        callback = eval_frame.set_eval_frame(None) if eval_frame else None
        if not clock.is_busy:
            clock.is_busy = True
            end_turn()
            clock.is_busy = False
        signal.setitimer(signal.ITIMER_PROF, turn_s)
        if eval_frame:
            eval_frame.set_eval_frame(callback)

    def on_read(*_: Any) -> None:
        reads[0] += 1
        if reads[0] == 1 and os.getpid() == pid:
            if core is not None:
                os.sched_setaffinity(0, {core})
            end_turn()
            signal.setitimer(signal.ITIMER_PROF, turn_s)

    signal.signal(signal.SIGPROF, on_timer)
    signal.siginterrupt(signal.SIGPROF, False)
    atexit.register(signal.signal, signal.SIGPROF, signal.SIG_IGN)  # Python would restore the default, which kills
    clock.on_read.append(on_read)
    hooks.hide_from_dynamo(on_timer)
