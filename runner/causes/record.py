"""Make the runs that accounts need, and make them again where the machine disturbed them."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from runner.account.account import Account, Records, account_of, wall_us
from runner.account.peak import account_of_the_peak
from runner.causes import thresholds
from runner.compare.recorded import Subject
from runner.formats.units import factor
from runner.metrics.values import COMPILE_TIME, PROCESS_TIME
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs

Effort = Literal["samples", "once", "all"]  # the last also repeats recordings that were disturbed
Levels = Sequence[float]  # of the metric in the timed runs, for each subject


def _sampled(runs: Runs, subjects: Sequence[Subject]) -> list[Run]:
    return runs.round([subject.request("sampled") for subject in subjects])


def _with(records: Records, subject: Subject, run: Run) -> Records | None:
    """None if the run lacks the region or the metric."""
    sampled, tie = subject.recorded(run), records.tie
    if not sampled or (tie and not tie.spans(run.reads)):
        return None
    return records.model_copy(update={"sampled": sampled})


def levels_us(records: Sequence[Records], levels: Levels) -> list[float]:
    return [(one.tie.seconds(level) if one.tie else level) * 1e6 for one, level in zip(records, levels, strict=True)]


def _errors(records: Sequence[Records], levels: Levels) -> tuple[float, float]:
    """How far a recording lies from the timed runs, as shares of their difference: in its own, and in its levels."""
    due = [0, *levels_us(records, levels)][-2:]
    got = [0, *(wall_us(one, one.sampled) for one in records if one.sampled)][-2:]
    offs = [(mine - theirs) / abs(due[1] - due[0]) for mine, theirs in zip(got, due, strict=True)]
    return abs(offs[1] - offs[0]), abs(offs[0]) + abs(offs[1])


def _least_disturbed(made: Sequence[Sequence[Records]], levels: Levels, *, in_turns: bool) -> Sequence[Records]:
    """Two sides that took turns met the same noise, so they stay together."""
    if in_turns:
        return min(made, key=lambda pair: _errors(pair, levels)[0])
    mixed: list[Sequence[Records]] = list(itertools.product(*zip(*made, strict=True)))
    return min(mixed, key=lambda pair: sum(_errors(pair, levels)))


def records_of(runs: Runs, subjects: Sequence[Subject], levels: Levels, effort: Effort) -> list[Records] | None:
    """None if the metric cannot be tied to a region. Raises RunFailed if the repro does not bear being sampled."""
    first, is_whole = _sampled(runs, subjects), subjects[0].is_whole
    ties = [None if is_whole else one.tie(one.first, run) for one, run in zip(subjects, first, strict=True)]
    blank = [Records(tie=tie, only_compiling=subjects[0].key == COMPILE_TIME) for tie in ties]
    made = [list(filter(None, map(_with, blank, subjects, first)))]
    if len(made[0]) < len(subjects) or not (is_whole or all(ties)):
        return None
    most = 1 if effort != "all" or subjects[0].is_cold else thresholds.MOST_RECORDINGS - (first[0].way == "fresh")
    best: Sequence[Records] = made[0]
    latest = first
    for _ in range(most - 1):
        if _errors(best, levels)[0] <= thresholds.DISTURBED:
            break
        subjects = list(map(Subject.after, subjects, latest, levels))
        latest = _sampled(runs, subjects)
        if len(again := list(filter(None, map(_with, blank, subjects, latest)))) == len(subjects):
            best = _least_disturbed(made := [*made, again], levels, in_turns=first[0].way == "turns")
    if effort == "samples" or subjects[0].is_cold or any(map(_is_mostly_compiling, best)):  # a compiler traces slowly
        return list(best)
    traced = [one.traced(runs, tie, run).traced for one, tie, run in zip(subjects, ties, first, strict=True)]
    found = [records.model_copy(update={"traced": trace}) for records, trace in zip(best, traced, strict=True)]
    return found if all(map(_tie_holds, found)) else None


def _tie_holds(records: Records) -> bool:
    """A number may have moved with a region by chance. Then it does not follow when tracing slows that region."""
    tie, runs = records.tie, [run for run in (records.sampled, records.traced) if run]
    if not tie or tie.is_by_a_count:
        return True
    divisors = [tie.divisor(reads, run.number) for run in runs if tie.spans(reads := run.recordings[0].reads)]
    return max(divisors) < thresholds.SAME_DIVISOR * min(divisors)


def _is_mostly_compiling(records: Records) -> bool:
    account = account_of(records)
    return sum(one.cost for one in account.host if one.kind == "compile") > thresholds.MOST * account.whole


def of_the_process(subjects: Sequence[Subject]) -> list[Subject]:
    """The same sides, with the whole process as their region."""
    key = COMPILE_TIME if subjects[0].key == COMPILE_TIME else PROCESS_TIME
    return [replace(subject, key=key, unit="s", is_whole=True) for subject in subjects]


def peaks_of(runs: Runs, subjects: Sequence[Subject]) -> list[Account] | None:
    try:
        made = runs.round([subject.request("memory") for subject in subjects])
    except RunFailed:
        return None
    found = [one for subject, run in zip(subjects, made, strict=True) if (one := subject.recorded(run))]
    if len(found) < len(subjects):
        return None
    size = factor(subjects[0].unit, "B")
    return [account_of_the_peak(one.model_copy(update={"number": one.number * size})) for one in found]
