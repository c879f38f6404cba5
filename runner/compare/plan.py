"""What decides a comparison, chosen from the cold runs before anything is timed."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from runner.formats.job import Job
from runner.formats.problem import Problem, Side
from runner.formats.report import Role
from runner.formats.units import dimension, plain
from runner.metrics import values
from runner.metrics.values import BUILT_IN, COMPILE_TIME, DEVICE_TIME, PEAK_MEMORY, PROCESS_TIME, Value, Values
from templates import say

RunKind = Literal["warm", "cold", "profiled"]


class MissingMetric(Exception):
    def __init__(self, side: Side, name: str) -> None:
        super().__init__(say("metric_missing", name=name))
        self.side = side


@dataclass(frozen=True)
class Plan:
    metrics: dict[str, Value]  # by key: each one's name, unit and direction
    roles: dict[str, Role]
    kind: RunKind  # of the runs that the deciding metrics come from
    one_sided: tuple[str, ...] = ()  # would have decided, but only one side printed them
    watched: tuple[str, ...] = ()  # printed times that do not decide, but stand in the way of `no_change`
    notes: tuple[str, ...] = ()
    handwritten: tuple[str, ...] = ()  # the kernels that the deciding metrics time, outside any graph
    device_bound: bool = False  # the first profiles showed that the GPU's work fills every deciding time

    @property
    def per_call(self) -> bool:
        """Whether the deciding metrics time compiled graphs."""
        return DEVICE_TIME in self.metrics

    @property
    def deciding(self) -> list[str]:
        return [key for key, role in self.roles.items() if role == "decides"]


def _asked_for(wanted: str, metrics: dict[str, Value]) -> list[str]:
    aliases = {"compile time": COMPILE_TIME, "device time": DEVICE_TIME, "gpu time": DEVICE_TIME, "memory": PEAK_MEMORY}
    words, names = plain(wanted), {key: plain(value.name) for key, value in metrics.items()}
    exact = [key for key in metrics if names[key] == words]
    partial = [key for key in metrics if key not in BUILT_IN and f" {words} " in f" {names[key]} "]
    if found := exact or partial or [key for key in metrics if key == aliases.get(words)]:
        return found
    known = [value.name for value in metrics.values()]
    raise Problem("no_such_metric", wanted=wanted, known=difflib.get_close_matches(wanted, known, n=6, cutoff=0))


def _names_triton(value: Value) -> bool:
    words = plain(value.name)
    return "triton" in words and not re.search("compil|inductor", words)


def plan_for(before: Values, after: Values, job: Job, handwritten: Collection[str], *, has_graphs: bool) -> Plan:
    """`handwritten` are the Triton kernels that the repro launched outside any graph."""
    printed = [{key: value for key, value in side.items() if key not in BUILT_IN} for side in (before, after)]
    # A bare number that is the same on both sides is a result, not a timing.
    results = {key for key, value in printed[0].items() if not value.sure and printed[1].get(key) == value}
    printed = [{key: value for key, value in side.items() if key not in results} for side in printed]
    metrics = {key: value for key, value in printed[0].items() if key in printed[1]}
    either = values.roles(printed[0] | printed[1], about_compile_time=job.about_compile_time)
    one_sided = [key for key, role in either.items() if role == "decides" and key not in metrics]
    if one_sided and not job.metric and not any(either[key] == "decides" for key in metrics):
        side: Side = "after" if one_sided[0] in before else "before"
        raise MissingMetric(side, (printed[0] | printed[1])[one_sided[0]].name)

    roles = {key: either[key] for key in metrics}
    notes = []
    metrics |= {key: before[key] for key in BUILT_IN if key in before and key in after}
    if has_graphs:
        metrics[DEVICE_TIME] = Value(name=DEVICE_TIME, value=1, unit="us", better="lower")
    roles |= {key: "info" for key in metrics if key in BUILT_IN}
    deciding = [key for key in metrics if roles[key] == "decides"]
    compiling = {key for key, value in metrics.items() if values.is_about_compiling(value)}
    timings = [key for key in printed[0] if key in metrics and dimension(metrics[key].unit)[0] == "time"]
    watched = [key for key in timings if roles[key] == "info" and key not in compiling]
    if job.metric:
        deciding, one_sided, watched = _asked_for(job.metric, metrics), [], []
    elif job.about_compile_time and COMPILE_TIME in metrics and compiling.isdisjoint(deciding):
        deciding = [COMPILE_TIME]
    elif not deciding:
        deciding, notes = [PROCESS_TIME], [say("timing_the_process")]
    if zeros := [
        key for key in deciding if 0 in (before.get(key, metrics[key]).value, after.get(key, metrics[key]).value)
    ]:
        if len(zeros) == len(deciding):
            raise Problem("metric_is_zero", name=metrics[zeros[0]].name)
        deciding, one_sided = [key for key in deciding if key not in zeros], [*one_sided, *zeros]
    if job.better:
        metrics |= {key: metrics[key].model_copy(update={"better": job.better, "sure": True}) for key in deciding}
    roles = {
        key: "decides" if key in deciding else "info" if role == "decides" else role for key, role in roles.items()
    }
    is_cold = compiling.issuperset(deciding)
    kind: RunKind = "profiled" if deciding == [DEVICE_TIME] else "cold" if is_cold else "warm"
    names = tuple((printed[0] | printed[1])[key].name for key in one_sided)
    timed = tuple(sorted(handwritten)) if all(_names_triton(metrics[key]) for key in deciding) else ()
    if timed and has_graphs:  # the graphs are a control, so their device time must not decide either
        del metrics[DEVICE_TIME], roles[DEVICE_TIME]
    return Plan(metrics, roles, kind, names, tuple(watched), tuple(notes), timed)
