"""Without a graph, kernels are timed per launch. That misses one which is as quick as ever, but launched more often."""

from dataclasses import dataclass

from runner.causes import thresholds
from runner.kernels.capture import KernelTime, Profile
from runner.kernels.inventory import short_name, steady_kernels


@dataclass(frozen=True)
class Relaunched:
    name: str
    factor: float  # of its launches in a round
    us: float  # per launch
    share: float  # of the slowdown


def _share_a_loop(one: KernelTime, other: KernelTime) -> bool:
    starts, ends = zip(one.during_us, other.during_us, strict=True)
    return min(ends) - max(starts) >= thresholds.ONE_LOOP * (max(ends) - min(starts))


def relaunched(quick: Profile, slow: Profile, slowdown: float) -> list[Relaunched]:
    """The kernels whose extra launches account for a slowdown by this ratio, the costliest first."""
    before = {kernel.name: kernel.launches for kernel in quick.kernels}
    common = [
        kernel for kernel in steady_kernels(slow) if kernel.name in before and kernel.us and any(kernel.during_us)
    ]
    found = []
    for kernel in common:
        ratios = [other.launches / before[other.name] for other in common if _share_a_loop(kernel, other)]
        rounds = 1 if 1 in ratios else min(1, *ratios)  # a loop that runs for a fixed time makes fewer when slower
        if (factor := kernel.launches / before[kernel.name] / rounds) >= thresholds.MORE_OFTEN:
            busy = kernel.us * kernel.launches / (kernel.during_us[1] - kernel.during_us[0])
            share = busy * (1 - 1 / factor) / (1 - 1 / slowdown)
            found.append(Relaunched(short_name(kernel.name), factor, kernel.us, share))
    return sorted(found, key=lambda more: -more.share) if sum(more.share for more in found) >= thresholds.HALF else []
