"""Let Inductor's tuner choose by the kernel's own time.

Its trials also time the host's launch and the copying of mutated arguments, whose noise can outweigh the kernel.
"""

from __future__ import annotations

import sys

from perfbot_probe import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FEATURE = "steady autotuning"
_HEAD_START_CYCLES = 400_000  # the GPU waits about 0.2 ms, in which the host queues the launch and both events


class _Clocked:
    """Stands in for a launcher, and puts each launch between two events."""

    def __init__(self, launcher: Any, cuda: Any) -> None:
        self._launcher, self._wait, self._event = launcher, cuda._sleep, cuda.Event
        self._events: list[tuple[Any, Any]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._launcher, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        start, end = self._event(enable_timing=True), self._event(enable_timing=True)
        self._wait(_HEAD_START_CYCLES)
        start.record()
        result = self._launcher(*args, **kwargs)
        end.record()
        self._events.append((start, end))
        return result

    def best_ms(self) -> float:
        """Of the last launches: the tuner empties the L2 cache before those, and not before its warm-up."""
        self._events[-1][1].synchronize()
        return float(min(start.elapsed_time(end) for start, end in self._events[len(self._events) * 2 // 3 :]))


def _clocked(tuner: Any, launcher: Any) -> _Clocked | None:
    torch = sys.modules["torch"]
    is_watched = torch.autograd.profiler._is_profiler_enabled  # a profile would show the waiting as a kernel
    return _Clocked(launcher, torch.cuda) if tuner.device_props.type == "cuda" and not is_watched else None


def bench(original: Any, tuner: Any, launcher: Any, *args: Any, **kwargs: Any) -> Any:
    is_for_printing = "with_profiler" in kwargs  # TORCHINDUCTOR_PROFILE's report, which chooses nothing
    if is_for_printing or not (clocked := hooks.attempt(_FEATURE, _clocked, tuner, launcher)):
        return original(tuner, launcher, *args, **kwargs)
    if (whole_ms := original(tuner, clocked, *args, **kwargs)) == float("inf"):
        return original(tuner, launcher, *args, **kwargs)  # the tuner files its reason for refusing by the launcher
    return hooks.attempt(_FEATURE, clocked.best_ms) or whole_ms


def install() -> None:
    hooks.wrap_on_import("torch._inductor.runtime.triton_heuristics.CachingAutotuner.bench", _FEATURE, bench)
