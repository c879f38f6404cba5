"""The runs that are recorded for an account: how they are asked for, and what is kept of them."""

import math
from dataclasses import dataclass, replace

from runner.account.account import Recorded, Records
from runner.account.regions import Tie, tie, window_of
from runner.compare import thresholds
from runner.compare.agreement import faults_more
from runner.formats.units import factor
from runner.metrics.values import BUILT_IN, Value
from runner.runs.request import Mode, Recorder, RunRequest, Shortcut, Side
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs

_TRACED_FOR_S, _TIMES_AS_LONG = 10, 2  # the limit of tracing, beyond twice the region's own time


@dataclass(frozen=True)
class Subject:
    """One side, and the metric of it that is to be accounted for."""

    side: Side
    first: Run
    key: str
    unit: str | None
    tuning: int = 0
    shortcut: Shortcut | None = None  # of its timed runs
    is_cold: bool = False
    is_whole: bool = False
    system_s: float | None = None  # at the median of its timed runs, if they were forks on a CPU
    parent: int | None = None  # below 0, since a series counts its parents upwards

    def after(self, run: Run, level: float) -> "Subject":
        """For the next recording. It leaves a parent whose heap made this one miss the level of the timed runs."""
        if self.system_s is None or run.way == "fresh" or not (value := self.value(run)):
            return self
        less, more = sorted((self.system_s, run.system_s))
        is_unlucky = abs(math.log(value.value / level)) > thresholds.SAME_VALUE and faults_more(more, than=less)
        return replace(self, parent=(self.parent or 0) - 1) if is_unlucky else self

    def value(self, run: Run) -> Value | None:
        if not (found := run.values.get(self.key)) or found.value <= 0:
            return None
        scale = 1 if found.unit == self.unit else factor(found.unit, self.unit)
        return found.model_copy(update={"value": found.value * scale, "step": found.step * scale, "unit": self.unit})

    def recorded(self, run: Run) -> Recorded | None:
        value = self.value(run)
        if not (value and run.recordings):
            return None
        return Recorded(number=value.value, recordings=run.recordings, compiles=run.capture.compiles)

    def tie(self, *runs: Run) -> Tie | None:
        """Each further run rules out regions that fit by chance. The last one is enough if they disagree."""
        seen = [(run.reads, value) for run in runs if (value := self.value(run)) and run.reads.sites]
        printed = len(self.side.cases) or max(len(self.first.numbers), len(self.first.values.keys() - {*BUILT_IN}))
        return (tie(seen, printed) or tie(seen[-1:], printed)) if seen and runs[-1].reads.sites else None

    def request(self, mode: Mode) -> RunRequest:
        on_gpu, has_reads = self.first.capture.peak_device_bytes is not None, bool(self.first.reads.sites)
        recorder = Recorder(on_gpu, self.is_cold, self.is_whole, rare_clocks=not (has_reads or self.is_whole))
        needs_its_start = self.is_whole or self.is_cold or (mode == "memory" and not on_gpu)
        shortcut = self.shortcut if has_reads and not needs_its_start else None
        if shortcut:
            shortcut = replace(shortcut, watches_clocks=True)
        scope, parent = "process" if self.is_whole else "", self.parent if shortcut else None
        return RunRequest(self.side, mode, self.tuning, scope, recorder, shortcut=shortcut, parent=parent)

    def traced(self, runs: Runs, found: Tie | None, like: Run) -> Records:
        """`like` is a run with that tie. The account does without a trace that fails."""
        request, span_s = self.request("traced"), self.first.capture.script.timed_s
        assert request.recorder
        if found and found.region in self.first.reads.regions:  # so that a trace made for the verdict serves again
            like = self.first
        window = window_of(found, like.reads) if found else None
        recorder = replace(request.recorder, window=window, limit_s=round(_TRACED_FOR_S + _TIMES_AS_LONG * span_s))
        try:
            return Records(tie=found, traced=self.recorded(runs.once(replace(request, recorder=recorder))))
        except RunFailed:
            return Records(tie=found)
