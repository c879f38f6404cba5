"""Measure a repro that has nothing to be compared with, and show where its time or its memory goes."""

import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from runner.causes.explain import explain_alone
from runner.causes.finding import Explanation
from runner.compare.plan import Asked, Plan, plan_for
from runner.compare.recorded import Subject
from runner.formats.job import Job, Measure
from runner.formats.problem import Stopped
from runner.formats.report import Measurement
from runner.metrics.roles import is_about_compiling
from runner.metrics.values import DEVICE_TIME, PROCESS_TIME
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
    explanation: Explanation = field(default_factory=Explanation)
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
    first, question = runs.once(RunRequest(side, "first")), job.question
    timed = runs.round([RunRequest(side, "timed")])
    plan = plan_for((first, first.model_copy(update={"values": first.values | timed[0].values})), asked)
    files: dict[str, tuple[str, ...]] = (
        dict.fromkeys(sorted(first.used | first.sought), ()) if isinstance(question, Measure) else {}
    )
    found = OneSide(side, plan, first, timed := [first] if plan.mode == "cold" else timed, executed=files)
    with suppress(Stopped):
        while len(timed) < _RUNS:
            timed += runs.round([RunRequest(side, plan.mode, scope=plan.scope)])
        with suppress(RunFailed), runs.budget.stage("cause"):  # the timings stand without it
            if job.tunes or not isinstance(question, Measure):
                found = replace(found, explanation=_where_it_goes(runs, found))
            elif question.lists_code:
                found = replace(found, executed=_executed(runs, side, first))
    return found


def _executed(runs: Runs, side: Side, first: Run) -> dict[str, tuple[str, ...]]:
    """For each file of the repository that the repro used, the names of the functions that it called."""
    names: dict[str, set[str]] = {file: set() for file in first.used | first.sought}
    for function in runs.once(RunRequest(side, "counted", scope="process")).capture.functions:
        names.get(function.file, set()).add(function.name.rpartition(".")[2])
    return {file: tuple(sorted(filter(str.isidentifier, names[file]))) for file in sorted(names)}


def _where_it_goes(runs: Runs, found: OneSide) -> Explanation:
    key, lead = found.plan.deciding[0], found.measurements[0]
    subject = Subject(found.side, found.first, key, lead.unit, is_cold=found.plan.mode == "cold")
    return explain_alone(runs, subject, lead.after)
