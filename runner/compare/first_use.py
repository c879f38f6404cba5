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
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs

_LONGEST_S = 5  # of a region that a first call's cost could dominate. Starting cuSOLVER takes a second or two
# How many times as quick as the quickest timed run. Processes on a busy CPU differ twofold by chance.
_DROP, _DROP_ON_A_GPU = 3, 1.5
_OTHER_GAP = 1 / 3  # of the larger of two gaps between the sides, in logs


def _may_hold_a_first_call(subject: Subject) -> bool:
    """A least time or a median leaves it out."""
    tie, reads = subject.tie(subject.first), subject.first.reads
    return bool(
        tie and tie.statistic in ("mean", "total") and sum(span.seconds for span in tie.spans(reads)) < _LONGEST_S
    )


def _script_of(first: Run, files: Mapping[str, str]) -> str | None:
    """The file that leads to its first clock read, if that is the repro's own."""
    return next((file for lines in first.reads.lines[:1] for file, _ in lines[:1] if file in files), None)


def _can_run_twice(first: Run, script: str, text: str) -> bool:
    """A second pass would find the first one's files and settings."""
    lines = [line for file, line in first.reads.lines[0] if file == script]
    return not (first.wrote_files or changes_a_setting_midway(text, lines))


def _rehearsed(runs: Runs, found: Comparison) -> Comparison:
    made = runs.round([RunRequest(side, "rehearsed") for side in found.sides])
    is_whole = all(key in run.values for run in made for key in found.plan.deciding)
    return replace(found, rehearsed=tuple(made) if is_whole else ())


def with_a_rehearsal(runs: Runs, found: Comparison, files: Mapping[str, str]) -> Comparison:
    """`files` are the repro's. The timings stand without this run. Compiling is told of as a flaw of its own."""
    scripts = [(run, script) for run in found.first if (script := _script_of(run, files))]
    if not (found.compares_variants and found.plan.mode == "timed" and scripts[1:]):
        return found
    subjects = (subject for key in found.deciding for subject in subjects_of(found, key))
    if any(run.capture.script.timed_compile_s for run in found.first) or not any(map(_may_hold_a_first_call, subjects)):
        return found
    with suppress(RunFailed, Stopped):
        if all(_can_run_twice(run, script, files[script]) for run, script in scripts):
            once = _rehearsed(runs, found)
            # One run may have been quick by luck, so what it suggests is judged on another.
            return _rehearsed(runs, found) if any(first_uses(once)) else once
    return replace(found, rehearsed=())


def first_uses(found: Comparison) -> Iterator[FirstUse]:
    """The deciding metrics that tell another story once the script has run: of both sides, or of the gap."""
    if not (rehearsed := found.rehearsed):
        return
    least = math.log(_DROP_ON_A_GPU if found.on_gpu else _DROP)
    for key in found.plan.deciding:
        like = found.plan.metrics[key]
        again = [one for run in rehearsed if (one := cost(run, key, like)) is not None]
        quickest = [min(costs) for costs in zip(*found.series[0].costs(key), strict=True)]
        if len(again) < 2 or not quickest:
            continue
        drops = [timed - second for timed, second in zip(quickest, again, strict=True)]
        ways = tuple(side.label for side, drop in zip(found.sides, drops, strict=True) if drop > least)
        widest = max(abs(quickest[1] - quickest[0]), abs(again[1] - again[0]))
        if min(drops) > math.log(_DROP) or (ways and abs(drops[1] - drops[0]) > _OTHER_GAP * widest):
            before, after = (run.values[key].to(like.unit) for run in rehearsed)
            yield FirstUse(metric=like.name, variants=ways, unit=like.unit, before=before, after=after)
