"""Compare two builds: cold runs, then pairs until the verdict is settled or the budget is spent."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self

from runner.builds.build import Build
from runner.compare import doubts, statistics
from runner.compare.device_share import DeviceShare, device_share, is_device_bound
from runner.compare.plan import MissingMetric, Plan, plan_for
from runner.compare.statistics import Rule
from runner.compare.trial import Trial, metric_of
from runner.formats.job import Job
from runner.formats.problem import Side
from runner.formats.report import Failure, Metric, Verdict
from runner.formats.units import in_us
from runner.kernels import loops
from runner.kernels.capture import Capture
from runner.metrics.values import BUILT_IN, COMPILE_TIME, DEVICE_TIME, PEAK_MEMORY, PROCESS_TIME, is_about_compiling
from runner.runs.lab import Lab, RunFailed
from runner.runs.run import Run
from templates import say

_COMPILE_ALARM = math.log(1.5)  # two single cold runs differ by less than this on all but the noisiest machines
_FEW_PAIRS = 6


class Failed(Exception):
    def __init__(self, side: Side | Literal["both"], message: str, log: str) -> None:
        super().__init__(message)
        self.failure = Failure(side=side, message=message, log=log)
        self.builds: tuple[Build, ...] = ()

    @classmethod
    def of(cls, failed: RunFailed, builds: tuple[Build, Build]) -> Self:
        return cls("before" if failed.build is builds[0] else "after", str(failed), failed.log)


@dataclass(frozen=True)
class Comparison:
    builds: tuple[Build, Build]
    cold: tuple[Run, Run]
    profiled: tuple[Run, Run] | None
    plan: Plan
    verdict: Verdict
    metrics: dict[str, Metric]
    lead: str  # the key of the metric that the verdict rests on most
    trial: Trial  # the one that the lead came from
    reason: str | None = None
    notes: tuple[str, ...] = ()
    host_bound: bool = False  # nothing was seen, in a benchmark that mostly times the host
    retuned: Trial | None = None  # under the second tuning, which all later runs share

    @property
    def captures(self) -> tuple[Capture, Capture]:
        """The cold runs' code and choices, with the profiled runs' times."""
        profiles = [run.capture.profile for run in self.profiled] if self.profiled else [None, None]
        before, after = (
            cold.capture.model_copy(update={"profile": profile})
            for cold, profile in zip(self.cold, profiles, strict=True)
        )
        return loops.around(before, after, self.plan.handwritten)

    @property
    def device_share(self) -> DeviceShare | None:
        """Only for one printed metric: of several, it is not known which loop gave which."""
        printed = self.profiled[0].values.get(self.lead) if self.profiled else None
        if not printed or self.plan.deciding != [self.lead] or self.lead in BUILT_IN:
            return None
        return device_share(self.captures, self.metrics[self.lead], in_us(printed.value, printed.unit))

    def doubted(self, reason: str) -> "Comparison":
        return replace(self, verdict="inconclusive", reason=reason, host_bound=False)


def profile_both(lab: Lab, builds: tuple[Build, Build], *, per_call: bool) -> tuple[Run, Run] | None:
    try:
        return lab.profiled(builds[0], per_call=per_call), lab.profiled(builds[1], per_call=per_call)
    except RunFailed:
        return None  # the timings stand without it, and the report says that kernel times are missing


@dataclass(frozen=True)
class Comparer:
    lab: Lab
    job: Job
    rule: Rule
    out_of_time: Callable[[], bool]

    def compare(self, builds: tuple[Build, Build]) -> Comparison:
        cold = self._cold_runs(builds)
        try:
            return self._measure(builds, cold)
        except MissingMetric as missing:
            raise Failed(missing.side, str(missing), cold[missing.side == "after"].log) from missing
        except RunFailed as failed:
            raise Failed.of(failed, builds) from failed

    def _cold_runs(self, builds: tuple[Build, Build]) -> tuple[Run, Run]:
        runs, failures = [], []
        for build in builds:
            try:
                runs.append(self.lab.cold(build))
            except RunFailed as failed:
                failures.append(failed)
        if failures:
            side: Side = "before" if failures[0].build is builds[0] else "after"
            first, last = str(failures[0]), str(failures[-1])
            message = first if first == last else say("failed_differently", before=first, after=last)
            raise Failed("both" if len(failures) == 2 else side, message, failures[-1].log)
        return runs[0], runs[1]

    def _measure(self, builds: tuple[Build, Build], cold: tuple[Run, Run]) -> Comparison:
        has_graphs = all(run.capture.modules for run in cold)
        handwritten = {*cold[0].capture.handwritten, *cold[1].capture.handwritten}
        plan = plan_for(cold[0].values, cold[1].values, self.job, handwritten, has_graphs=has_graphs)
        self.lab.times_whole_process = PROCESS_TIME in plan.deciding
        on_gpu = any(run.capture.peak_device_bytes is not None for run in cold)
        profiles_first = on_gpu and plan.kind == "warm"
        profiled = profile_both(self.lab, builds, per_call=plan.per_call) if profiles_first else None
        if profiled:
            plan = replace(plan, device_bound=all(is_device_bound(run, k) for run in profiled for k in plan.deciding))
        extra = self._escalations(plan, cold, profiled)
        family = len(plan.deciding) + sum(decides for _, _, decides in extra)

        glimpses = (metric_of(key, plan.metrics[key], [cold], "info", 1, self.rule) for key in plan.deciding)
        expected = max((abs(math.log(glimpse.ratio)) for glimpse in glimpses if glimpse), default=0)
        main = Trial(self.lab, builds, plan.kind, plan, plan.deciding, expected)
        main.settle(
            family, self.rule, self.out_of_time, _FEW_PAIRS if any(decides for _, _, decides in extra) else None
        )
        metrics = self._metrics(plan, main, cold, family)
        trials = dict.fromkeys(plan.deciding, main)
        for key, kind, decides in extra:
            if metrics[max(plan.deciding, key=lambda k: metrics[k].verdict == "slower")].verdict == "slower":
                break
            trial = Trial(self.lab, builds, kind, plan, [key], 0)
            with suppress(RunFailed):  # the timings stand without it
                trial.settle(family, self.rule, self.out_of_time, _FEW_PAIRS + 2)
            if found := trial.metric(key, "info", family, self.rule):
                is_settled = decides and found.verdict in ("slower", "faster")
                metrics[key] = found.model_copy(update={"role": "decides"}) if is_settled else found
                trials |= {key: trial} if is_settled else {}
        if not any(metrics[key].verdict == "slower" for key in trials):
            main.settle(family, self.rule, self.out_of_time)
            metrics |= {
                k: m for k, m in self._metrics(plan, main, cold, family).items() if m.interval or k not in metrics
            }
        verdict = statistics.overall(metrics[key].verdict for key in trials)
        sign = -1 if verdict == "faster" else 1
        lead = max(trials, key=lambda k: (metrics[k].verdict == verdict, sign * math.log(metrics[k].cost_ratio)))
        if main.kind == "profiled":
            profiled = main.series.pairs[0]
        elif not profiles_first and verdict != "no_change" and plan.kind != "cold" and self._uses_torch(cold):
            profiled = profile_both(self.lab, builds, per_call=plan.per_call)
        if profiled and on_gpu and DEVICE_TIME in plan.metrics and DEVICE_TIME not in metrics:
            once = metric_of(DEVICE_TIME, plan.metrics[DEVICE_TIME], [profiled], "info", 1, self.rule)
            metrics |= {DEVICE_TIME: once} if once else {}
        runs = [run for pair in main.series.pairs for run in pair]
        return self._with_doubts(Comparison(builds, cold, profiled, plan, verdict, metrics, lead, trials[lead]), runs)

    def _with_doubts(self, found: Comparison, timed: list[Run]) -> Comparison:
        plan, metrics, lead, share = found.plan, found.metrics, found.lead, found.device_share
        ratios = found.trial.ratios(lead)
        reason = doubts.about_verdict(found.verdict, plan, metrics, lead, ratios, timed, self.rule, share)
        notes = [*plan.notes, *doubts.worth_knowing(plan, metrics, [*found.cold, *timed, *(found.profiled or ())])]
        host_bound = bool(share and share.is_host_bound and not share.rose)
        if host_bound and found.verdict == "no_change":
            notes.insert(0, say("device_share", share=share))
        is_level = metrics[lead].cost_interval[0] <= 1 and metrics[lead].cost_ratio <= 1 + self.rule.band
        saw_nothing = is_level if found.verdict == "inconclusive" else not reason
        host_bound = host_bound and saw_nothing and found.verdict not in ("slower", "faster")
        return replace(found.doubted(reason) if reason else found, notes=tuple(notes), host_bound=host_bound)

    @staticmethod
    def _uses_torch(cold: tuple[Run, Run]) -> bool:
        return any(run.capture.used_torch for run in cold)

    def _escalations(
        self, plan: Plan, cold: tuple[Run, Run], profiled: tuple[Run, Run] | None
    ) -> list[tuple[str, Literal["cold", "profiled"], bool]]:
        """Metrics that one pair made worth their own series: key, kind of run, and whether the result may decide."""

        def moved(key: str, pair: tuple[Run, Run] | None, threshold: float) -> bool:
            found = pair and key in plan.metrics and metric_of(key, plan.metrics[key], [pair], "info", 1, self.rule)
            return bool(found and abs(math.log(found.ratio)) > threshold)

        found: list[tuple[str, Literal["cold", "profiled"], bool]] = []
        if not self.job.metric and moved(DEVICE_TIME, profiled, math.log1p(self.rule.worthwhile)):
            found.append((DEVICE_TIME, "profiled", True))
        if plan.kind == "warm" and not self.job.metric and moved(COMPILE_TIME, cold, _COMPILE_ALARM):
            is_printed = any(is_about_compiling(value) for key, value in plan.metrics.items() if key != COMPILE_TIME)
            found.append((COMPILE_TIME, "cold", is_printed))
        return found

    def _metrics(self, plan: Plan, main: Trial, cold: tuple[Run, Run], family: int) -> dict[str, Metric]:
        metrics = {}
        for key, role in plan.roles.items():
            if key == PROCESS_TIME and role != "decides":
                continue
            if is_about_compiling(plan.metrics[key]) and main.kind != "cold" and role != "decides":
                found = metric_of(key, plan.metrics[key], [cold], role, 1, self.rule)
            elif role == "decides" or main.kind == "warm" or key in (COMPILE_TIME, PEAK_MEMORY):
                found = main.metric(key, role, family if role == "decides" else 1, self.rule)
            else:
                continue  # what a cold or profiled run prints is no timing
            if found:
                metrics[key] = found
        return metrics
