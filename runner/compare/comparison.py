"""A comparison of two sides: all its runs, and everything that follows from them. Nothing here starts a run."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.compare import evidence, thresholds
from runner.compare.device_share import DeviceShare, DeviceWork, device_share
from runner.compare.objections import HiddenByTheHost, NotRetuned, Objection, TooNoisy, measured_verdict, verdict_of
from runner.compare.plan import Plan
from runner.compare.series import Pair, Series
from runner.formats.report import Metric, Suite, Verdict
from runner.kernels.capture import Capture
from runner.kernels.fingerprint import run_the_same_kernels, tuned_kernels_differ
from runner.metrics.roles import is_about_compiling
from runner.metrics.values import COMPILE_TIME, DEVICE_TIME, PEAK_MEMORY, PROCESS_TIME
from runner.runs.request import Side
from runner.runs.run import Run


@dataclass(frozen=True)
class Comparison:
    first: Pair  # each side's first run, with the code that it generated
    series: tuple[Series, ...]  # the main one comes first
    profiled: Pair | None = None  # with the kernels of each call of a graph timed
    device_work: tuple[DeviceWork, ...] = ()  # of each side, where one printed metric decides
    about_builds: tuple[Objection, ...] = ()  # objections that the runs themselves cannot show
    # Each side on a second pass of its script. It is empty if that could not be made.
    rehearsed: tuple[Run, ...] | None = None
    suite: Suite | None = None
    is_a_glance: bool = False  # it has too few pairs for a verdict, and enough to start a search

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.series[0].sides

    @property
    def compares_variants(self) -> bool:
        return self.sides[0].variant != self.sides[1].variant

    @property
    def plan(self) -> Plan:
        return self.series[0].plan

    @property
    def swapped(self) -> "Comparison":
        series = tuple(one.swapped for one in self.series)
        profiled, rehearsed = self.profiled and self.profiled[::-1], self.rehearsed and self.rehearsed[::-1]
        return Comparison(self.first[::-1], series, profiled, self.device_work[::-1], self.about_builds, rehearsed)

    def of_a_case(self, key: str) -> "Comparison":
        return replace(self, series=(replace(self.series[0], plan=self.plan.only(key)),))

    def with_series(self, series: Series) -> "Comparison":
        return replace(self, series=(*self.series, series))

    def with_objections(self, *objections: Objection) -> "Comparison":
        return replace(self, about_builds=(*self.about_builds, *objections))

    @functools.cached_property
    def verdict_before_objections(self) -> Verdict:
        return measured_verdict(self.series)

    @functools.cached_property
    def verdict(self) -> Verdict:
        return verdict_of(self.series, self.objections)

    @property
    def is_provisionally_slower(self) -> bool:
        """Whether it is slower, or would be but for a second tuning that is still to come."""
        return verdict_of(self.series, [o for o in self.objections if not isinstance(o, NotRetuned)]) == "slower"

    @functools.cached_property
    def deciding(self) -> dict[str, Series]:
        """The key of each metric that the verdict rests on, and the series that it comes from."""
        alarms = [one for one in self.series if one.plan.purpose == "alarm" and one.verdict in ("slower", "faster")]
        return {key: one for one in (self.series[0], *alarms) for key in one.plan.deciding if key in one.metrics}

    @functools.cached_property
    def metrics(self) -> dict[str, Metric]:
        """What a cold or a profiled run prints is no timing, and a warm run's compile time is none either."""
        first, profiled = (self._metrics_of([pair] if pair else []) for pair in (self.first, self.profiled))
        found = {key: self._source_of(key, first, profiled).get(key) for key in self.plan.roles}
        for aside in (one for one in self.series[1:] if one.plan.purpose != "retuned"):
            if metric := aside.metrics.get(key := aside.plan.deciding[0]):
                found[key] = metric if key in self.deciding else metric.model_copy(update={"role": "info"})
        return {key: metric for key, metric in found.items() if metric}

    def _metrics_of(self, pairs: Sequence[Pair]) -> dict[str, Metric]:
        return Series(self.sides, self.plan, pairs=tuple(pairs)).metrics if pairs else {}

    def _source_of(self, key: str, first: dict[str, Metric], profiled: dict[str, Metric]) -> dict[str, Metric]:
        """The metrics of the runs that can tell of this one."""
        main, plan = self.series[0], self.plan
        if key == PEAK_MEMORY:  # a fork shares its parent's memory
            is_shared = main.way != "fresh" and not self.on_gpu and self.first[0].way == self.first[1].way
            return first if is_shared or self.suite else main.metrics
        if plan.roles[key] == "decides" or (plan.mode, key) == ("cold", COMPILE_TIME):
            return main.metrics
        if is_about_compiling(plan.metrics[key]) and plan.mode != "cold":
            return first
        if key == PROCESS_TIME and plan.mode != "kernels":
            return self._metrics_of(main.fresh_pairs if main.way != "fresh" else main.pairs)
        if key == DEVICE_TIME and self.on_gpu:
            return profiled
        return self._printed(key, first) if plan.mode == "timed" else {}

    def _printed(self, key: str, first: dict[str, Metric]) -> dict[str, Metric]:
        """A mean is shown only where it tells more than the typical value."""
        metric = self.series[0].metrics.get(key) or (first.get(key) if self.suite else None)
        return {key: metric} if metric and (not self.plan.metrics[key].mean_of or metric.verdict == "slower") else {}

    @functools.cached_property
    def lead(self) -> str:
        """The key of the metric that the verdict rests on most."""
        sign = -1 if self.verdict_before_objections == "faster" else 1

        def weight(key: str) -> tuple[bool, float]:
            return self.metrics[key].verdict == self.verdict_before_objections, sign * math.log(
                self.metrics[key].cost_ratio
            )

        return max(self.deciding, key=weight, default=self.plan.deciding[0])

    @property
    def size(self) -> float:
        """The leading metric's change in logs. It is positive for a slowdown."""
        return math.log(self.metrics[self.lead].cost_ratio) if self.deciding else 0

    @property
    def process_moved_alone(self) -> bool:
        """Whether the whole process changed by much more than what the repro times, or in the other direction."""
        if not (whole := self.metrics.get(PROCESS_TIME)) or not self.deciding:
            return False
        size = math.log(whole.ratio)
        beyond = max(size - max(self.size, 0), min(self.size, 0) - size)
        return beyond > thresholds.PROCESS_ALARM and abs(whole.after - whole.before) > thresholds.PROCESS_ALARM_S

    @property
    def on_gpu(self) -> bool:
        return any(run.capture.peak_device_bytes is not None for run in self.first)

    @property
    def has_its_own_peak(self) -> bool:
        """A first run's peak on the host is often that of the compiler, which one side may find in a cache."""
        peak = self.metrics.get(PEAK_MEMORY)
        return bool(self.on_gpu or (peak and peak.interval)) or not any(run.capture.compile_s for run in self.first)

    @functools.cached_property
    def captures(self) -> tuple[Capture, Capture]:
        """The first runs' code and choices, with the profiled runs' times."""
        profiles = [run.capture.profile for run in self.profiled] if self.profiled else [None, None]
        before, after = (
            run.capture.model_copy(update={"profile": profile})
            for run, profile in zip(self.first, profiles, strict=True)
        )
        return before, after

    @functools.cached_property
    def device_share(self) -> DeviceShare | None:
        if not (self.device_work and self.deciding and self.plan.deciding == [self.lead]):
            return None
        has_other_code = not run_the_same_kernels(*self.captures)
        return device_share(self.device_work, self.metrics[self.lead], has_other_code=has_other_code)

    @property
    def is_host_bound(self) -> bool:
        """Whether nothing was seen, in a benchmark that mostly times the host."""
        if not ((share := self.device_share) and share.is_host_bound and not share.rose):
            return False
        lead = self.metrics[self.lead]
        is_level = lead.cost_interval[0] <= 1 and lead.cost_ratio <= 1 + self.plan.rule.band
        return self.verdict == "no_change" or (is_level and [type(found) for found in self.reasons] == [TooNoisy])

    @property
    def moved_cases(self) -> list[str]:
        """The benchmarks of a suite that moved: the slower first, and of those the largest."""
        moved = [key for key in self.sides[0].cases if self.metrics[key].verdict in ("slower", "faster")]
        sizes = {key: math.log(self.metrics[key].cost_ratio) for key in moved}
        return sorted(moved, key=lambda key: (sizes[key] < 0, -abs(sizes[key])))

    @property
    def may_be_tuning_luck(self) -> bool:
        """The tuner may pick a slower configuration by chance. It caches that choice, so more runs repeat the error."""
        if (
            self.verdict_before_objections == "inconclusive"
            or self.plan.is_one_process
            or abs(self.size) >= thresholds.TUNING_LUCK
        ):
            return False
        return self.deciding[self.lead].plan.mode != "cold" and (
            tuned_kernels_differ(*self.captures) or any(capture.tuned_templates for capture in self.captures)
        )

    @property
    def awaits_second_tuning(self) -> bool:
        return [type(found) for found in self.reasons] == [NotRetuned]

    @functools.cached_property
    def objections(self) -> tuple[Objection, ...]:
        found = [*self.about_builds, *evidence.about_the_work(self.first, self.series[0])]
        found += evidence.about_stopping(self.series)
        if self.deciding:
            found += evidence.about_the_numbers(self.deciding[self.lead], self.lead, self.metrics, self.device_share)
            found += evidence.about_other_numbers(self.series[0], self.lead, self.metrics)
        if self.may_be_tuning_luck:
            found += evidence.about_tuning(self.series, self.verdict_before_objections, self.metrics, self.lead)
        share, device = self.device_share, self.metrics.get(DEVICE_TIME)
        if share and share.hides_a_rise and not (device and device.verdict == "no_change"):
            found.append(HiddenByTheHost(self.metrics[self.lead].name, share))
        return tuple(found)

    @property
    def reasons(self) -> list[Objection]:
        """The objections that make it inconclusive. Numbers that say nothing are held against `no_change`."""
        claim = "no_change" if self.verdict_before_objections == "inconclusive" else self.verdict_before_objections
        return [objection for objection in self.objections if claim in objection.refutes]
