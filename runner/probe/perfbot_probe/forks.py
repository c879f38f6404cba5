"""Hold the script at a point after its imports, and fork a run from there whenever the runner asks for one.

The runner writes one line for each order, and this process answers with one:

    (none)           ready
    a run, as JSON   paused READS | ended STATUS WALL_NS PEAK_RSS USER_NS SYSTEM_NS
    go               paused READS | ended STATUS WALL_NS PEAK_RSS USER_NS SYSTEM_NS
"""

from __future__ import annotations

import gc
import glob
import json
import mmap
import os
import signal
import sys
from contextlib import suppress

from perfbot_probe import (
    autotune,
    clock,
    fork_point,
    generated,
    gpu_count,
    hooks,
    savings,
    shared_imports,
    teardown,
    timers,
    turns,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_seeded: list[bool] = []


def _fork() -> int:
    """Python reseeds `random` in a child. That is right unless the script has seeded it."""
    random = sys.modules.get("random")
    state = random.getstate() if random and _seeded else None
    pid = hooks.fork()
    if random and state and not pid:
        random.setstate(state)
    return pid


def _become_a_run(order: dict[str, Any], reads: Any) -> None:
    os.setpgid(0, 0)
    hooks.adopt()
    os.environ.update(order["env"])
    shared_imports.redirect("run")
    autotune.read_pins()
    savings.end_unused_compile_workers_at_once()
    if order["compiles_little"]:
        savings.start_compile_workers_on_demand()
    if order["compiles_afresh"]:
        _use_an_empty_cache()
    if order["is_timed"]:
        gc.get_objects()  # touching them copies their pages now, and not in a collection while the clock runs
    teardown.is_wanted = True
    if way := order["turns"]:
        timers.ask_for_s = way["ask_for_s"]
        turns.install(reads, way["turn_s"], max(os.sched_getaffinity(0)) if way["on_one_core"] else None)


def _use_an_empty_cache() -> None:
    """It has the usual one's compiled kernels, which are keyed by their source, but not its graphs."""
    usual, empty = os.environ["TORCHINDUCTOR_CACHE_DIR"], f"{hooks.OUT}/run-cache"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = empty
    for name in glob.glob(f"{glob.escape(usual)}/*/*.so"):
        os.makedirs(os.path.dirname(link := empty + name[len(usual) :]), exist_ok=True)
        os.symlink(name, link)


def _serve(preload: list[str], start_run: Callable[[], None]) -> None:
    """It returns only in a forked run, which then goes on with the script."""
    savings.do_what_every_run_would(preload)
    gpu_count.stop()
    sys.stdout.flush()
    sys.stderr.flush()
    own_events = os.path.getsize(f"{hooks.OUT}/events")
    reads = memoryview(mmap.mmap(-1, 8)).cast("q")
    with open(f"{hooks.OUT}/orders") as orders, open(f"{hooks.OUT}/answers", "w", buffering=1) as answers:
        answers.write("ready\n")
        while (line := orders.readline()).startswith("{"):
            os.truncate(f"{hooks.OUT}/events", own_events)
            order, reads[0], began_s = json.loads(line), 0, clock.now_s()
            if not (pid := _fork()):
                _become_a_run(order, reads)
                return start_run()
            while os.WIFSTOPPED((state := os.wait4(pid, os.WUNTRACED))[1]):
                answers.write(f"paused {reads[0]}\n")
                orders.readline()
                os.killpg(pid, signal.SIGCONT)
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            status, usage = os.waitstatus_to_exitcode(state[1]), state[2]
            wall, user, system = (int(s * 1e9) for s in (clock.now_s() - began_s, usage.ru_utime, usage.ru_stime))
            answers.write(f"ended {status} {wall} {usage.ru_maxrss * 1024} {user} {system}\n")
    os._exit(0)


def install(start_run: Callable[[], None]) -> None:
    with open(f"{hooks.OUT}/parent") as file:
        plan = json.load(file)

    def note_seed(original: Any, *args: Any, **kwargs: Any) -> Any:
        _seeded.append(True)
        return original(*args, **kwargs)

    def at_point(line: int) -> None:
        if line == plan["fork_line"]:
            watch.stop()
            _serve(plan["preload"], start_run)

    def refuse() -> None:
        """This build is not safe to fork where the ends were."""
        os._exit(1)

    hooks.after_import("random", "shortcuts", lambda random: hooks.wrap(random, "seed", note_seed))
    generated.install_early()
    gpu_count.start()
    if plan["stops_clocks"]:
        clock.install()
        timers.install()
    if plan["shared"]:
        shared_imports.serve(plan)
    if plan["fork_line"]:
        (watch := fork_point.Watch(at_point, refuse)).start()
    else:
        _serve([], start_run)
