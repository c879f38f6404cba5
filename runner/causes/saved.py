"""Captures from disk: a generated module, a pasted kernel, or a folder of modules with their profile and choices."""

import json
import re
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from runner.causes.finding import Finding
from runner.causes.kernels import timed_cause, untimed_cause
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import Diff
from runner.formats.text import decode, tidy
from runner.kernels.capture import Capture, Choice, KernelTime, Module, Profile, Tuning
from runner.kernels.changes import changes_between
from runner.kernels.kernel import Kernel
from runner.kernels.modules import kernels_of

_LARGEST_FILE = 64 * 2**20
_CACHE_FLUSH = "FillFunctor<int>"  # Triton's do_bench empties the L2 cache by zeroing a buffer of ints
_RARE = 0.05  # of the busiest kernel's launches; rarer ones belong to the script's set-up


class _Launches(BaseModel):
    name: str
    launches: int
    median_us: float


def _text(path: Path) -> str:
    if path.stat().st_size > _LARGEST_FILE:
        raise Problem("file_too_large", path=path, limit=_LARGEST_FILE)
    return tidy(decode(path.read_bytes(), path))


def _per_call(rows: list[_Launches], kernels: list[Kernel]) -> Profile:
    """A profile of the whole process holds set-up and the benchmark's own kernels too. A call's kernels are those
    that ran a whole number of times per call."""
    static = {name: kernel.launches for kernel in kernels for name in (re.sub(r"_\d+$", "", kernel.name), kernel.name)}
    counts = [row.launches / static[row.name] for row in rows if static.get(row.name)]
    if not counts:
        rows = [row for row in rows if _CACHE_FLUSH not in row.name]
        least = max(3, _RARE * max((row.launches for row in rows), default=0))
        times = [KernelTime(name=r.name, us=r.median_us, launches=r.launches) for r in rows if r.launches >= least]
        return Profile(per_call=False, kernels=tuple(times))
    calls, has_libraries, times = min(counts), any(kernel.language == "library" for kernel in kernels), []
    for row in rows:
        each = static.get(row.name) or round(row.launches / calls)
        is_whole = has_libraries and abs(row.launches - each * calls) < 1 and _CACHE_FLUSH not in row.name
        if each and (row.name in static or is_whole):
            times.append(KernelTime(name=row.name, us=row.median_us * each, launches=each))
    return Profile(kernels=tuple(times))


def load(path: Path) -> Capture:
    paths = sorted(path.glob("*.py")) if path.is_dir() else [path]
    modules = [Module(key=file.name, text=_text(file)) for file in paths]
    choices, profile = path / "autotune.json", path / "profile.json"
    try:
        chosen = TypeAdapter(dict[str, Choice]).validate_python(json.loads(_text(choices))) if choices.exists() else {}
        rows = TypeAdapter(list[_Launches]).validate_python(json.loads(_text(profile))) if profile.exists() else []
    except (ValidationError, ValueError) as error:
        raise Problem("bad_capture", path=path, error=str(error)) from error
    if not rows and not any(
        re.search(r"@triton\.jit|async_compile|extern \"C\"|extern_kernels", m.text) for m in modules
    ):
        raise Problem("no_kernels", path=path)
    tunings = {name: Tuning(choice=choice) for name, choice in chosen.items()}
    return Capture(
        modules=tuple(modules),
        tunings={module.key: tunings for module in modules},
        profile=_per_call(rows, [kernel for module in modules for kernel in kernels_of(module)]) if rows else None,
    )


def diff(before: Capture, after: Capture) -> Diff:
    changes = changes_between(before, after)
    cause = untimed_cause(changes)
    if before.profile and after.profile:
        at_no_cost = cause and Finding("unknown", Message("cause_no_cost"))
        cause = timed_cause(changes, per_call=after.profile.per_call) or at_no_cost
    return Diff(kernels=tuple(change.shown for change in changes), cause=cause.as_cause() if cause else None)
