"""How much of a printed time the GPU works for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from runner.account import device
from runner.account.account import Records, traced_of
from runner.account.regions import Tie
from runner.compare import thresholds
from runner.formats.report import Metric


@dataclass(frozen=True)
class DeviceWork:
    """In one round of a side's timed region."""

    us: dict[str, float]  # by kernel
    tie: Tie

    @classmethod
    def of(cls, records: Records) -> "DeviceWork | None":
        if not (records.tie and records.traced and (traced := traced_of(records)) and traced.is_whole):
            return None
        us: Counter[str] = Counter()
        for charge in device.work_of(traced, device.launches_of(traced)):
            us[charge.name] += charge.cost  # type: ignore[assignment]
        return cls(dict(us), records.tie) if us else None

    @property
    def busy_us(self) -> float:
        return sum(self.us.values())


@dataclass(frozen=True)
class DeviceShare:
    before_us: float
    after_us: float
    longest: str  # the kernel
    printed_us: float
    rose: bool

    @property
    def is_host_bound(self) -> bool:
        return max(self.before_us, self.after_us) < thresholds.HOST_BOUND * self.printed_us

    @property
    def hides_a_rise(self) -> bool:
        """Whether the printed time had room to take up the GPU's extra work."""
        had_room = self.before_us < thresholds.HOST_BOUND * self.printed_us
        return self.rose and (had_room or self.after_us - self.before_us > thresholds.SHOULD_SHOW * self.printed_us)


def device_share(work: Sequence[DeviceWork], metric: Metric, *, has_other_code: bool) -> DeviceShare:
    before, after = work
    printed_us = min(map(before.tie.seconds, (metric.before, metric.after))) * 1e6
    is_changed = has_other_code or before.us.keys() != after.us.keys()
    rose = after.busy_us > (thresholds.RISEN if is_changed else thresholds.RISEN_UNCHANGED) * before.busy_us
    return DeviceShare(before.busy_us, after.busy_us, max(after.us, key=after.us.__getitem__), printed_us, rose)
