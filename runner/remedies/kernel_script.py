"""For a kernel's author: a script that runs just the slow kernel. It is offered only if it shows the slowdown."""

import itertools
import math
import shlex
from collections.abc import Sequence
from dataclasses import replace

from runner.compare.recorded import Subject
from runner.formats.job import Variant
from runner.formats.problem import SIDES
from runner.formats.report import KernelScript
from runner.kernels.capture import KernelLaunch
from runner.kernels.script import SlowKernel, script_of
from runner.runs.request import RunRequest, Side
from runner.runs.runs import Runs

_LONGEST = 20_000
_LEAST_CHANGE, _USUAL_WARPS = math.log(1.05), "4"
_ALIKE = 2  # the script's slowdown, in logs, may be this many times as large or as small as that in the account


def _launches_like(runs: Runs, subject: Subject, name: str, grid: Sequence[int], warps: int) -> list[KernelLaunch]:
    """Those that fit what the account saw, the latest first. A repro may go on to other sizes."""
    request = RunRequest(subject.side, "launches", subject.tuning, scope=name, shortcut=subject.shortcut)
    return [
        one
        for one in reversed(runs.once(request).capture.launches)
        if (*one.grid, 1, 1)[:3] == tuple(grid) and one.arguments.get("num_warps", _USUAL_WARPS) == str(warps)
    ]


def _likeness(pair: Sequence[KernelLaunch]) -> int:
    return len({*pair[0].inputs.values()} & {*pair[1].inputs.values()})


def script_for(runs: Runs, subjects: Sequence[Subject], kernel: SlowKernel) -> KernelScript | None:
    launches = (
        _launches_like(runs, *own) for own in zip(subjects, kernel.names, kernel.grids, kernel.warps, strict=True)
    )
    pair = max(itertools.product(*launches), key=_likeness, default=None)
    if not pair or len(text := script_of(pair)) > _LONGEST:
        return None
    command = f'printf %s {shlex.quote(text)} > "$PB_OUT/kernel.py" && python "$PB_OUT/kernel.py"'
    side = Side(replace(subjects[1].side.build, is_a_guess=True), Variant(label=kernel.names[1], command=command))
    printed = {value.name: value for value in runs.once(RunRequest(side, "seeded")).values.values()}
    if not all(name in printed and printed[name].unit == "ms" and printed[name].value > 0 for name in SIDES):
        return None
    before_us, after_us = (printed[name].to("us") for name in SIDES)
    shown, expected = math.log(after_us / before_us), math.log(kernel.ratio)
    if not max(_LEAST_CHANGE, expected / _ALIKE) <= shown <= expected * _ALIKE + _LEAST_CHANGE:
        return None
    return KernelScript(kernel=kernel.names[1], text=text, before_us=before_us, after_us=after_us)
