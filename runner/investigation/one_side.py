"""Measure a repro that has nothing to be compared with, and show where its time or its memory goes."""

import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from runner.causes import breakdown, thresholds
from runner.causes.explain import Explanation
from runner.causes.finding import Finding
from runner.causes.operators import timed_operators
from runner.compare.plan import Asked, Plan, plan_for
from runner.formats.job import Job
from runner.formats.message import Message
from runner.formats.problem import Stopped
from runner.formats.report import Measurement
from runner.metrics.roles import is_about_compiling, is_memory
from runner.metrics.values import DEVICE_TIME, PEAK_MEMORY, PROCESS_TIME
from runner.runs.request import RunRequest, Side
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs

_RUNS = 3


@dataclass(frozen=True)
class OneSide:
    side: Side
    plan: Plan
    first: Run
    timed: Sequence[Run]
    explanation: Explanation = field(default_factory=lambda: Explanation(()))
    executed: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        found = []
        for key, like in self.plan.metrics.items():
            is_cold_only = is_about_compiling(like) and self.plan.mode != "cold"
            values = [
                run.values[key].to(like.unit)
                for run in ([self.first] if is_cold_only else self.timed)
                if key in run.values
            ]
            role, is_guarded = self.plan.roles[key], key in self.plan.guarded and like.sure and not like.mean_of
            if values and key != DEVICE_TIME and (role == "decides" or key != PROCESS_TIME):
                facts = {"name": like.name, "unit": like.unit, "better": like.better, "role": role, "values": values}
                found.append(
                    Measurement.model_validate({"after": statistics.median(values), "is_guarded": is_guarded, **facts})
                )
        return tuple(sorted(found, key=lambda measurement: measurement.role != "decides"))


def measure_alone(runs: Runs, side: Side, asked: Asked, job: Job) -> OneSide:
    """A job that is stopped after two runs still gets their values."""
    first = runs.once(RunRequest(side, "first"))
    timed = runs.round([RunRequest(side, "timed")])
    plan = plan_for((first, first.model_copy(update={"values": first.values | timed[0].values})), asked)
    files: dict[str, tuple[str, ...]] = (
        dict.fromkeys(sorted(first.used | first.sought), ()) if job.only_measures else {}
    )
    found = OneSide(side, plan, first, timed := [first] if plan.mode == "cold" else timed, executed=files)
    with suppress(Stopped):
        while len(timed) < _RUNS:
            timed += runs.round([RunRequest(side, plan.mode, scope=plan.scope)])
        with suppress(RunFailed), runs.budget.stage("cause"):  # the timings stand without it
            if job.lists_code:
                found = replace(found, executed=_executed(runs, side, first))
            if not job.only_measures:
                found = replace(found, explanation=_where_it_goes(runs, side, plan, first))
    return found


def _executed(runs: Runs, side: Side, first: Run) -> dict[str, tuple[str, ...]]:
    """For each file of the repository that the repro used, the names of the functions that it called."""
    names: dict[str, set[str]] = {file: set() for file in first.used | first.sought}
    for function in runs.once(RunRequest(side, "functions", scope="process")).capture.functions:
        names.get(function.file, set()).add(function.name.rpartition(".")[2])
    return {file: tuple(sorted(filter(str.isidentifier, names[file]))) for file in sorted(names)}


def _where_it_goes(runs: Runs, side: Side, plan: Plan, first: Run) -> Explanation:
    capture, lead = first.capture, plan.metrics[plan.deciding[0]]
    is_mostly_compiling = capture.script.timed_compile_s > thresholds.HALF * capture.script.timed_s
    if capture.compile_s and (plan.mode == "cold" or is_mostly_compiling):
        found = breakdown.of_compiling(capture, runs.once(RunRequest(side, "functions", scope="compile")).capture)
        return Explanation((), _with_dynamo_events(found, first))
    regions = runs.once(RunRequest(side, "operators")).capture.regions if capture.used_torch else ()
    operators, of_memory = timed_operators(regions), is_memory(lead) or plan.deciding == [PEAK_MEMORY]
    if (parts := breakdown.by_operator(operators, of_memory=of_memory)) and (
        of_memory or breakdown.host_share(operators) < thresholds.HALF
    ):
        found = Finding("kernels", Message("goes_to_operators", parts=breakdown.largest(parts), of_memory=of_memory))
    else:
        functions = runs.once(RunRequest(side, "functions", scope=plan.scope or "script")).capture
        if not (parts := breakdown.by_function(functions)):
            return Explanation(())
        found = Finding("host", Message("goes_to_functions", parts=breakdown.largest(parts)))
    return Explanation(tuple(breakdown.listed((), operators)), _with_dynamo_events(found, first))


def _with_dynamo_events(found: Finding, first: Run) -> Finding:
    return replace(found, message=Message("sentences", parts=[found.message, *breakdown.dynamo_events(first.capture)]))
