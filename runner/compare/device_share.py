"""How much of a printed time the GPU works for."""

import math
from dataclasses import dataclass

from runner.compare import thresholds
from runner.formats.report import Metric
from runner.formats.units import in_us
from runner.kernels import loops
from runner.kernels.capture import Capture
from runner.kernels.changes import changes_between
from runner.kernels.inventory import short_name
from runner.runs.run import Run


@dataclass(frozen=True)
class DeviceShare:
    before_us: float
    after_us: float
    longest: str  # the kernel
    printed_us: float | None  # None unless it is the time of one round
    rose: bool

    @property
    def is_host_bound(self) -> bool:
        return bool(self.printed_us and max(self.before_us, self.after_us) < thresholds.HOST_BOUND * self.printed_us)

    @property
    def hides_a_rise(self) -> bool:
        """Whether the printed time had room to take up the GPU's extra work."""
        if not (self.rose and self.printed_us):
            return False
        had_room = self.before_us < thresholds.HOST_BOUND * self.printed_us
        return had_room or self.after_us - self.before_us > thresholds.SHOULD_SHOW * self.printed_us


def is_device_bound(profiled: Run, key: str) -> bool:
    """Whether a round's work on the GPU is the printed time, even with the profiler's load on the host."""
    loop, printed = loops.busiest(profiled.capture), profiled.values.get(key)
    if not (loop and printed):
        return False
    return math.isclose(
        sum(loops.work_us(loop).values()), in_us(printed.value, printed.unit), rel_tol=thresholds.DEVICE_BOUND
    )


def device_share(captures: tuple[Capture, Capture], metric: Metric, profiled_us: float) -> DeviceShare | None:
    """`profiled_us` is what the first capture's run printed: no timing, but it tells how many rounds are timed."""
    before, after = map(loops.busiest, captures)
    if not (before and after) or loops.stray_us(captures[0]) > thresholds.HOST_BOUND * profiled_us > 0:
        return None
    old, new = loops.work_us(before), loops.work_us(after)
    is_one_round = 0 < profiled_us < thresholds.ONE_ROUND * before.period_us
    printed_us = in_us(min(metric.before, metric.after), metric.unit) if is_one_round else None
    old_us, new_us = sum(old.values()), sum(new.values())
    rose = new_us > thresholds.RISEN_UNCHANGED * old_us or (
        new_us > thresholds.RISEN * old_us
        and any(change.shown.status != "same" for change in changes_between(*captures))
    )
    return DeviceShare(old_us, new_us, short_name(max(new, key=new.__getitem__)), printed_us, rose)
