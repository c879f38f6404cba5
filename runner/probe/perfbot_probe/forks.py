"""Hold the script at a point after its imports, and fork a run from there whenever the runner asks for one.

The runner writes one line for each order, and this process answers with one:

    (none)           ready
    a run, as JSON   paused READS | ended STATUS WALL_NS PEAK_RSS
    go               paused READS | ended STATUS WALL_NS PEAK_RSS
"""

from __future__ import annotations

import functools
import gc
import glob
import json
import mmap
import os
import signal
import sys
import warnings
from contextlib import suppress

from perfbot_probe import autotune, clock, generated, hooks, savings, script, timers, turns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_GC_THRESHOLDS = gc.get_threshold()
_seeded: list[bool] = []


def _fork() -> int:
    """Python reseeds `random` in a child. That is right unless the script has seeded it."""
    random = sys.modules.get("random")
    state = random.getstate() if random and _seeded else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of threads that libraries started while they loaded
        pid = os.fork()
    if random and state and not pid:
        random.setstate(state)
    return pid


def _become_a_run(order: dict[str, Any], reads: Any) -> None:
    os.setpgid(0, 0)
    hooks.adopt()
    os.environ.update(order["env"])
    for number, name in ((1, "run-stdout"), (2, "run-stderr")):
        os.dup2(file := os.open(f"{hooks.OUT}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), number)
        os.close(file)
    autotune.read_pins()
    if order["compiles_little"]:
        savings.start_compile_workers_on_demand()
    if order["compiles_afresh"]:
        _use_an_empty_cache()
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


@functools.cache
def _collect_garbage_once() -> None:
    """A run in turns thaws the parent's objects, and must not pay for the collections that the imports skipped."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def _serve(preload: list[str], start_run: Callable[[], None]) -> None:
    """It returns only in a forked run, which then goes on with the script."""
    savings.do_what_every_run_would(preload)
    sys.stdout.flush()
    sys.stderr.flush()
    gc.freeze()  # a collection in a fork would copy every page of the parent
    gc.set_threshold(*_GC_THRESHOLDS)
    own_events = os.path.getsize(f"{hooks.OUT}/events")
    reads = memoryview(mmap.mmap(-1, 8)).cast("q")
    with open(f"{hooks.OUT}/orders") as orders, open(f"{hooks.OUT}/answers", "w", buffering=1) as answers:
        answers.write("ready\n")
        while line := orders.readline():
            os.truncate(f"{hooks.OUT}/events", own_events)
            if (order := json.loads(line))["turns"]:
                _collect_garbage_once()
            reads[0], began_s = 0, clock.now_s()
            if not (pid := _fork()):
                _become_a_run(order, reads)
                return start_run()
            while os.WIFSTOPPED((state := os.wait4(pid, os.WUNTRACED))[1]):
                answers.write(f"paused {reads[0]}\n")
                orders.readline()
                os.killpg(pid, signal.SIGCONT)
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            wall_ns = int((clock.now_s() - began_s) * 1e9)
            answers.write(f"ended {os.waitstatus_to_exitcode(state[1])} {wall_ns} {state[2].ru_maxrss * 1024}\n")
    os._exit(0)


def install(start_run: Callable[[], None]) -> None:
    with open(f"{hooks.OUT}/parent") as file:
        plan = json.load(file)

    def note_seed(original: Any, *args: Any, **kwargs: Any) -> Any:
        _seeded.append(True)
        return original(*args, **kwargs)

    def after_import(line: int) -> bool:
        if line == plan["fork_line"]:
            _serve(plan["preload"], start_run)
        return bool(line == plan["fork_line"])

    hooks.after_import("random", "shortcuts", lambda random: hooks.wrap(random, "seed", note_seed))
    generated.install_early()
    gc.set_threshold(0)  # collections take a quarter of the time that importing torch takes
    if plan["stops_clocks"]:
        clock.install()
        timers.install()
    if plan["fork_line"]:
        script.watch_imports(lambda: None, after_import)
    else:
        _serve([], start_run)
