"""The repro's loops on the GPU: which kernels belong to the one that it times, and how much of a round they fill."""

from collections.abc import Collection

from runner.kernels.capture import Capture, Loop

# Triton's do_bench empties the L2 cache by zeroing a buffer of ints between two launches.
CACHE_FLUSH = "FillFunctor<int>"


def around(before: Capture, after: Capture, handwritten: Collection[str]) -> tuple[Capture, Capture]:
    """With only what runs in the loops that launch these kernels, if both sides have any: the rest is a control."""
    old, new = _around(before, handwritten), _around(after, handwritten)
    return (old, new) if old and new else (before, after)


def _around(capture: Capture, handwritten: Collection[str]) -> Capture | None:
    loops = tuple(loop for loop in capture.profile.loops if loop.kernel in handwritten) if capture.profile else ()
    if not (capture.profile and loops):
        return None
    names = {name for loop in loops for name in loop.us}
    kernels = tuple(kernel for kernel in capture.profile.kernels if kernel.name in names)
    profile = capture.profile.model_copy(update={"kernels": kernels, "loops": loops})
    if any(f"{name} = async_compile" in module.text for module in capture.modules for name in names):
        return capture.model_copy(update={"profile": profile})
    return Capture(profile=profile, handwritten=capture.handwritten)


def work_us(loop: Loop) -> dict[str, float]:
    return {name: us for name, us in loop.us.items() if CACHE_FLUSH not in name}


def busiest(capture: Capture) -> Loop | None:
    """Where it is not known which loop is timed, this one leaves the host the least."""
    loops = (loop for loop in (capture.profile.loops if capture.profile else ()) if work_us(loop))
    return max(loops, key=lambda loop: sum(work_us(loop).values()), default=None)


def stray_us(capture: Capture) -> float:
    """The time of the kernels that were launched again, but too seldom to show as a loop: it may be the timed one."""
    if not capture.profile or capture.profile.per_call:
        return 0
    looped = {name for loop in capture.profile.loops for name in loop.us}
    strays = (kernel for kernel in capture.profile.kernels if kernel.launches > 1 and kernel.name not in looped)
    return sum(kernel.us for kernel in strays if CACHE_FLUSH not in kernel.name)
