"""Spare a forked run the work that lies outside its timed region and is the same in every run."""

from __future__ import annotations

import importlib
import os
import sys
from contextlib import contextmanager, suppress

from perfbot_probe import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

_CACHE_KEYS = (("torch._inductor.codecache", "torch_key"), ("triton.runtime.cache", "triton_key"))


class _NeedsTheGpu(BaseException):
    """No Exception, so that a module cannot catch it and remember that there is no GPU."""


def _refuse(*_: Any) -> None:
    raise _NeedsTheGpu


@contextmanager
def _without_starting_cuda() -> Iterator[None]:
    """A module that would start it is left for the run to import."""
    native: Any = sys.modules.get("torch._C")
    if real := getattr(native, "_cuda_init", None):
        native._cuda_init = _refuse
    try:
        yield
    finally:
        if real:
            native._cuda_init = real


def do_what_every_run_would(preload: Iterable[str]) -> None:
    """Import what torch would import when the script first compiles. The parent calls this once, before it forks."""
    with _without_starting_cuda():
        for name in preload:
            with suppress(Exception, _NeedsTheGpu):
                importlib.import_module(name)
    for module, hash_of_the_library in _CACHE_KEYS:
        with suppress(Exception):
            getattr(sys.modules[module], hash_of_the_library)()


def _start_of_the_workers() -> Any:
    """A future that is done once Inductor's workers are ready. None if it has not asked for them."""
    compiler = getattr(sys.modules.get("torch._inductor.async_compile"), "AsyncCompile", None)
    return getattr(compiler, "_ready_future", None)


def start_compile_workers_on_demand() -> None:
    """Inductor starts its workers even if all is cached, and then waits at exit until they have imported torch.

    Only one side may need them, so a timed run waits until they have started, and is not timed beside that.
    """

    def once_code_is_generated(original: Any, *args: Any, **kwargs: Any) -> Any:
        answer = hooks.has_generated_code() and original(*args, **kwargs)
        starting = _start_of_the_workers()
        if starting and os.environ["PB_MODE"] == "timed":
            starting.exception()
        return answer

    def hook(async_compile: Any) -> None:
        for name in {"warm_pool", "use_process_pool"} & set(vars(async_compile.AsyncCompile)):
            hooks.wrap(async_compile.AsyncCompile, name, once_code_is_generated)

    hooks.after_import("torch._inductor.async_compile", "shortcuts", hook)


def end_unused_compile_workers_at_once() -> None:
    """A short compile is over before its workers have imported torch, and its exit would wait seconds for them."""

    def without_waiting(original: Any, pool: Any) -> Any:
        starting = _start_of_the_workers()
        if starting and not starting.done():  # until then, they are given no kernel
            wait, kill = pool.process.wait, pool.process.kill
            pool.process.wait = lambda *_, **__: kill() or wait()  # any sooner, they could not be told to end
        return original(pool)

    hooks.wrap_on_import(
        "torch._inductor.compile_worker.subproc_pool.SubprocPool.shutdown", "shortcuts", without_waiting
    )
