"""For a kernel's author: a script that runs just the slow kernel. It is offered only if it shows the slowdown."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace

from runner.compare.recorded import Subject
from runner.formats.job import Variant
from runner.formats.report import KernelScript
from runner.kernels.capture import KernelLaunch
from runner.kernels.script import SIDES, SlowKernel, script_of
from runner.runs.request import RunRequest
from runner.runs.runs import Runs

_LONGEST = 20_000
_LEAST_CHANGE, _LEAST_SHARE = math.log(1.05), 0.5  # the second is of the kernel's slowdown in the account, in logs


def _launch_of(runs: Runs, subject: Subject, name: str, grid: Sequence[int]) -> KernelLaunch | None:
    """The latest one with the grid that the account saw, since a repro may go on to other sizes."""
    launches = runs.once(RunRequest(subject.side, "launches", subject.tuning, scope=name)).capture.launches
    return next((one for one in reversed(launches) if (*one.grid, 1, 1)[:3] == tuple(grid)), None)


def script_for(runs: Runs, subjects: Sequence[Subject], kernel: SlowKernel) -> KernelScript | None:
    launches = [_launch_of(runs, *own) for own in zip(subjects, kernel.names, kernel.grids, strict=True)]
    if not all(launches) or len(text := script_of(list(filter(None, launches)))) > _LONGEST:
        return None
    command = f'printf %s {shlex.quote(text)} > "$HOME/kernel.py" && python "$HOME/kernel.py"'
    side = replace(subjects[1].side, variant=Variant(label=kernel.names[1], command=command), picks=None, cases=())
    printed = {value.name: value for value in runs.once(RunRequest(side, "seeded")).values.values()}
    if not all(name in printed and printed[name].unit == "ms" and printed[name].value > 0 for name in SIDES):
        return None
    before_us, after_us = (printed[name].to("us") for name in SIDES)
    if math.log(after_us / before_us) < max(_LEAST_CHANGE, _LEAST_SHARE * math.log(kernel.ratio)):
        return None
    return KernelScript(kernel=kernel.names[1], text=text, before_us=before_us, after_us=after_us)
