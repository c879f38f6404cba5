"""Check that a commit's Python works on a wheel's native code, apart from anything that the repro does."""

import shlex

from runner.builds.build import Build
from runner.builds.nearest_wheel import Fit, FitCheck
from runner.formats.events import Stage
from runner.formats.job import Variant
from runner.formats.message import Message
from runner.runs.request import RunRequest, Side
from runner.runs.runs import RunFailed, Runs

_IMPORTED = "perfbot: imported"
_NO_HEADER = "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS=0 "  # one kernel does not repay precompiling it
_TINY_COMPILE = (
    "torch.compile(lambda x: x * 2 + 1)(torch.ones(8, device='cuda' if torch.cuda.is_available() else 'cpu'))"
)


def check_fit(runs: Runs, build: Build, package: str) -> FitCheck:
    """`package` is the name to import."""
    lines = [f"import {package}", f"print({_IMPORTED!r}, flush=True)", *([_TINY_COMPILE] if package == "torch" else [])]
    request = RunRequest(
        Side(build, Variant(command=_NO_HEADER + shlex.join(["python", "-c", "\n".join(lines)]))), "seeded"
    )
    if not runs.has_first(request.side):
        runs.tell(Stage(Message("checking_fit", revision=build.revision.label, wheel=build.wheel)))
    try:
        runs.once(request)
    except RunFailed as failed:
        error = str(failed.message.facts.get("error") or failed.log.rpartition("\n")[2])
        return FitCheck(Fit.IMPORTS if _IMPORTED in failed.log.split("\n") else Fit.NONE, error)
    return FitCheck(Fit.WORKS)
