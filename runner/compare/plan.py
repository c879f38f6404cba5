"""What decides a comparison. It is chosen from each side's first run, before anything is timed."""

import difflib
import re
from dataclasses import dataclass, replace
from typing import Literal

from runner.account.regions import tie
from runner.compare.statistics import Rule
from runner.formats.job import Better
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import Role
from runner.formats.units import plain
from runner.metrics import roles as labels
from runner.metrics.values import BUILT_IN, COMPILE_TIME, DEVICE_TIME, PEAK_MEMORY, PROCESS_TIME, Value, Values
from runner.runs.request import Mode
from runner.runs.run import Run

_MOST_BARE_NUMBERS = 100
_ALIASES = {"compile time": COMPILE_TIME, "device time": DEVICE_TIME, "gpu time": DEVICE_TIME, "memory": PEAK_MEMORY}

Purpose = Literal[
    "main",  # the series that the verdict comes from
    "alarm",  # it can make the verdict `slower` or `faster`, but it cannot hold back `no_change`
    "info",  # it is only shown
    "retuned",  # it repeats a result under a second autotuning
]


@dataclass(frozen=True)
class Asked:
    """What the job says about judging."""

    rule: Rule
    metric: str | None = None
    better: Better | None = None
    about_compile_time: bool = False
    can_fork: bool = False
    memory_decides: bool = False  # a rise of the peak between revisions, as against being only told
    is_for_a_search: bool = False  # among commits, whose confirmation will carry the proof


class MissingMetric(Exception):
    def __init__(self, side: int, run: Run, name: str) -> None:
        self.side, self.message = side, missing_from(run, name)


def missing_from(run: Run, name: str) -> Message:
    if text := run.not_numbers.get(name):
        return Message("printed_no_number", name=name, text=text)
    if unit := next(
        (value.unit or "none" for value in run.values.values() if value.name == name and value.value), None
    ):
        return Message("other_unit", name=name, unit=unit)
    return Message("metric_missing", name=name)


@dataclass(frozen=True)
class Plan:
    metrics: dict[str, Value]  # by key: each one's name, unit and direction
    roles: dict[str, Role]
    mode: Mode  # of the runs that the deciding metrics come from
    rule: Rule
    family: int = 1  # how many metrics could raise an alarm
    purpose: Purpose = "main"
    can_fork: bool = False
    times_from_outside: bool = False  # as `time` and hyperfine do, so the process is spared nothing
    is_one_process: bool = False  # the sides are two labelled timings of one run
    one_sided: tuple[str, ...] = ()  # the names of those that would have decided, had both sides printed them
    guarded: tuple[str, ...] = ()  # the keys of printed speeds that do not decide, but must not get slower unnoticed
    device_bound: bool = False  # the GPU's work fills every deciding time, or nearly so on one side

    @property
    def per_call(self) -> bool:
        """Whether the deciding metrics time compiled graphs."""
        return DEVICE_TIME in self.metrics

    @property
    def deciding(self) -> list[str]:
        return [key for key, role in self.roles.items() if role == "decides"]

    @property
    def scope(self) -> str:
        is_whole = PROCESS_TIME in self.deciding or self.times_from_outside
        return "process" if is_whole and self.mode != "kernels" else ""

    def only(self, key: str) -> "Plan":
        """The plan for a series in which this metric alone decides."""
        return replace(self, roles=_with_deciding(self.roles, [key]), one_sided=(), guarded=())


def _with_deciding(roles: dict[str, Role], deciding: list[str]) -> dict[str, Role]:
    return {key: "decides" if key in deciding else "info" if role == "decides" else role for key, role in roles.items()}


def is_built_in(wanted: str | None) -> bool:
    return plain(wanted or "") in (*_ALIASES, "peak memory", "process time")


def asked_for(wanted: str, metrics: dict[str, Value]) -> list[str]:
    words, names = plain(wanted), {key: plain(value.name) for key, value in metrics.items()}
    exact = [key for key in metrics if names[key] == words]
    partial = [key for key in metrics if key not in BUILT_IN and f" {words} " in f" {names[key]} "]
    if found := exact or partial or [key for key in metrics if key == _ALIASES.get(words)]:
        return found
    known = [value.name for value in metrics.values()]
    raise Problem("no_such_metric", wanted=wanted, known=difflib.get_close_matches(wanted, known, n=6, cutoff=0))


def _names_triton(value: Value) -> bool:
    words = plain(value.name)
    return "triton" in words and not re.search("compil|inductor", words)


def _printed(first: tuple[Run, Run]) -> list[Values]:
    """A bare number is a time or a rate if the script's clock reads show it, and a result if both sides print it."""
    before, after = ({key: value for key, value in run.values.items() if key not in BUILT_IN} for run in first)
    for key in [key for key, value in before.items() if not value.sure and key in after][:_MOST_BARE_NUMBERS]:
        sides = [(run.reads, run.values[key]) for run in first]
        if found := tie(sides[: 1 if first[0].reads == first[1].reads else 2]):
            shown = {"sure": True, "better": "higher" if found.is_rate else "lower"}
            before[key], after[key] = (side[key].model_copy(update=shown) for side in (before, after))
    has_units = any(value.unit for value in before.values())  # then a tool's setting, such as `min_time=1`, is none
    doubtful = (key for key, value in before.items() if not value.sure or (has_units and not value.unit))
    results = {key for key in doubtful if after.get(key) == before[key]}
    return [{key: value for key, value in side.items() if key not in results} for side in (before, after)]


def _deciding(first: tuple[Run, Run], metrics: dict[str, Value], roles: dict[str, Role], asked: Asked) -> list[str]:
    """`roles` covers what either side printed, and `metrics` what both did."""
    if asked.metric:
        return asked_for(asked.metric, metrics)
    wanted = [key for key, role in roles.items() if role == "decides"]
    deciding = [key for key in wanted if key in metrics]
    if wanted and not deciding:
        side = int(wanted[0] in first[0].values)
        raise MissingMetric(side, first[side], first[1 - side].values[wanted[0]].name)
    if (
        asked.about_compile_time
        and COMPILE_TIME in metrics
        and not any(labels.is_about_compiling(metrics[key]) for key in deciding)
    ):
        return [COMPILE_TIME]
    for side, run in enumerate(first):
        if run.not_numbers and not deciding:
            raise MissingMetric(side, run, next(iter(run.not_numbers)))
    return deciding or [PROCESS_TIME]


def plan_for(first: tuple[Run, Run], asked: Asked) -> Plan:
    before, after = _printed(first)
    either = {**after, **before}
    roles = labels.roles(either, about_compile_time=asked.about_compile_time)
    if not asked.better:  # nothing has shown that such a number is a time or a rate
        roles |= {key: "info" for key, value in either.items() if not value.sure}
    metrics = {
        key: value
        for key, value in {**first[0].values, **before}.items()
        if (key in after and value.is_comparable_with(after[key])) or (key in BUILT_IN and key in first[1].values)
    }
    if has_graphs := all(run.capture.modules for run in first):
        metrics[DEVICE_TIME] = Value(name=DEVICE_TIME, value=1, unit="us", better="lower")
    chosen = _deciding(first, metrics, roles, asked)
    if not (deciding := [key for key in chosen if all(run.values.get(key, metrics[key]).value for run in first)]):
        raise Problem("metric_is_zero", name=metrics[chosen[0]].name)
    if asked.better:
        metrics |= {key: metrics[key].model_copy(update={"better": asked.better, "sure": True}) for key in deciding}
    times_handwritten = any(run.capture.handwritten for run in first) and all(
        _names_triton(metrics[k]) for k in deciding
    )
    if times_handwritten and has_graphs:  # the graphs are a control, so their device time must not decide either
        del metrics[DEVICE_TIME]
    one_sided = [either[key].name for key, role in roles.items() if role == "decides" and key not in deciding]
    one_sided += [name for run in first for name in run.not_numbers]
    is_cold = all(labels.is_about_compiling(metrics[key]) for key in deciding)
    return Plan(
        metrics=metrics,
        roles=_with_deciding({key: roles.get(key, "info") for key in metrics}, deciding),
        mode="kernels" if deciding == [DEVICE_TIME] else "cold" if is_cold else "timed",
        rule=asked.rule,
        family=len(deciding),
        can_fork=asked.can_fork,
        times_from_outside=not asked.can_fork and not any(run.reads.sites for run in first),
        one_sided=() if asked.metric or deciding == [COMPILE_TIME] else tuple(dict.fromkeys(one_sided)),
        guarded=() if asked.metric else _guarded({key: metrics[key] for key in metrics if key in roles}, roles),
    )


def _guarded(printed: Values, roles: dict[str, Role]) -> tuple[str, ...]:
    """A control may move on its own only beside a label that names the code under test. So may a ratio to it."""
    trusted = labels.has_subject(printed)
    return tuple(
        key
        for key, value in printed.items()
        if (roles[key] == "info" or (roles[key] == "control" and not trusted))
        and not (labels.is_about_compiling(value) or labels.is_memory(value) or value.unit in ("x", "%"))
        and not (value.mean_of and roles.get(value.mean_of) == "control")
    )
