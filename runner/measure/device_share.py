"""How much of a printed time the GPU works for."""

from dataclasses import dataclass

from runner.kernels import loops
from runner.kernels.capture import Capture
from runner.kernels.inventory import short_name
from runner.measure.output.units import in_us
from runner.report import Metric

_HOST_BOUND = 0.5  # of the printed time, spent on the device
_ONE_ROUND = 2  # periods; a longer printed time is the sum of several rounds, or of another loop
_MOVED = 1.05  # an unchanged kernel's time repeats to about 1%


@dataclass(frozen=True)
class DeviceShare:
    before_us: float
    after_us: float
    longest: str  # the kernel
    printed_us: float | None  # None unless it is the time of one round

    @property
    def is_host_bound(self) -> bool:
        return bool(self.printed_us and max(self.before_us, self.after_us) < _HOST_BOUND * self.printed_us)

    @property
    def rose(self) -> bool:
        return self.after_us > _MOVED * self.before_us


def device_share(captures: tuple[Capture, Capture], metric: Metric, profiled_us: float) -> DeviceShare | None:
    """`profiled_us` is what the first capture's run printed: no timing, but it tells how many rounds are timed."""
    before, after = map(loops.busiest, captures)
    if not (before and after):
        return None
    old, new = loops.work_us(before), loops.work_us(after)
    is_one_round = 0 < profiled_us < _ONE_ROUND * before.period_us
    printed_us = in_us(min(metric.before, metric.after), metric.unit) if is_one_round else None
    return DeviceShare(sum(old.values()), sum(new.values()), short_name(max(new, key=new.__getitem__)), printed_us)
