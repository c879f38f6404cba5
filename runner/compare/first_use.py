"""Find out whether a printed time is mostly what a process pays once, as when it first loads a library or a kernel."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from runner.compare.comparison import Comparison
from runner.compare.measure import subjects_of
from runner.compare.recorded import Subject
from runner.compare.series import cost
from runner.formats.problem import Stopped
from runner.formats.report import FirstUse
from runner.repros.settings import changes_a_setting_midway
from runner.runs.request import RunRequest
from runner.runs.runs import RunFailed, Runs

_LONGEST_S = 5  # of a region that a first call's cost could dominate. Starting cuSOLVER takes a second or two
# How many times as quick as the quickest timed run. Processes on a busy CPU differ twofold by chance.
_DROP, _DROP_ON_A_GPU = 3, 1.5


def _may_hold_a_first_call(subject: Subject) -> bool:
    """A least time or a median leaves it out."""
    tie, reads = subject.tie(subject.first), subject.first.reads
    return bool(
        tie and tie.statistic in ("mean", "total") and sum(span.seconds for span in tie.spans(reads)) < _LONGEST_S
    )


def _can_run_twice(subject: Subject, files: Mapping[str, str]) -> bool:
    """A second pass would inherit the first one's settings. Compiling is told of as a flaw of its own."""
    first = subject.first
    lines = first.reads.lines[0] if first.reads.lines else ()
    if not lines or (script := lines[0][0]) not in files or first.wrote_files or first.capture.script.timed_compile_s:
        return False
    return not changes_a_setting_midway(files[script], [line for file, line in lines if file == script])


def with_a_rehearsal(runs: Runs, found: Comparison, files: Mapping[str, str]) -> Comparison:
    """`files` are the repro's. The timings stand without this run."""
    subjects = [one for key in found.deciding for one in subjects_of(found, key)]
    if found.plan.mode != "timed" or not (found.compares_variants and any(map(_may_hold_a_first_call, subjects))):
        return found
    with suppress(RunFailed, Stopped):
        if all(_can_run_twice(subject, files) for subject in subjects[:2]):
            before, after = runs.round([RunRequest(side, "rehearsed") for side in found.sides])
            return replace(found, rehearsed=(before, after))
    return found


def first_uses(found: Comparison) -> Iterator[FirstUse]:
    """The deciding metrics in which a side became far quicker once the script had run."""
    least = math.log(_DROP_ON_A_GPU if found.on_gpu else _DROP)
    for key, series in found.deciding.items() if found.rehearsed else ():
        like, rehearsed = series.plan.metrics[key], found.rehearsed or ()
        costs = [cost(run, key, like) for run in rehearsed]
        quickest = map(min, zip(*series.costs(key), strict=True))
        drops = [timed - again for timed, again in zip(quickest, costs, strict=False) if again is not None]
        if drops[1:] and max(drops) > least:
            before, after = (run.values[key].to(like.unit) for run in rehearsed)
            ways = tuple(side.label for side, drop in zip(found.sides, drops, strict=True) if drop > least)
            yield FirstUse(metric=like.name, variants=ways, unit=like.unit, before=before, after=after)
