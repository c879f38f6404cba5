"""Turn samples of the stack into charges. Together they make the time that the region took on the host."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from runner.account.charge import Charge, merged, path_of
from runner.account.recording import CodePlace, Recording, short_path
from runner.account.regions import ClockSpan
from runner.formats.accounts import Kind

# The ends of the files whose functions start a compile, and the start of those functions' names.
_COMPILERS = (
    ("torch/_dynamo/convert_frame.py", ("CatchErrorsWrapper", "ConvertFrame", "_compile")),
    ("torch/_inductor/compile_fx.py", ("compile_fx", "_compile_fx")),
    ("torch/_inductor/runtime/triton_heuristics.py", ("CachingAutotuner.autotune", "CachingAutotuner.precompile")),
    ("triton/compiler/compiler.py", ("compile",)),
    ("triton/runtime/autotuner.py", ("Autotuner._bench",)),
)
_HARNESSES = ("timeit", "torch/utils/benchmark/", "triton/testing.py", "pytest_benchmark/", "asv_runner/")
_MARKS: dict[str, Kind] = {
    "import": "import",
    "thread": "thread",
    "child": "child",
    "wait": "wait",
    "collector": "collector",
}


def _kind_at(place: CodePlace) -> Kind | None:
    is_a_compiler = any(place.file.endswith(file) and place.function.startswith(names) for file, names in _COMPILERS)
    return "compile" if is_a_compiler else _MARKS.get(place.role)


def _library_functions(stack: Sequence[CodePlace]) -> tuple[str, ...]:
    last_own = max((at for at, place in enumerate(stack) if place.role == "own"), default=-1)
    below = (place for place in stack[last_own + 1 :] if place.role == "library")
    files = ((short_path(place.file), place.function) for place in below)
    return tuple(f"{function} ({file})" for file, function in files if not any(part in file for part in _HARNESSES))


def charge_of(stack: Sequence[CodePlace], cost: float) -> Charge:
    """What is outermost gives the kind, so an import or a wait inside the compiler counts as compiling."""
    mark = next(filter(_kind_at, stack), None)
    kind = (mark and _kind_at(mark)) or "python"
    path = tuple(place for place in path_of(stack) if place.role == "own" or kind == "import")
    charge = Charge(kind, "", path, cost, inside=_library_functions(stack))
    if mark and kind == "child":
        return replace(charge, facts={"command": mark.function} if mark.function else {})
    return replace(charge, facts={"thread": mark.function}) if mark and kind == "thread" else charge


def within(spans: Sequence[ClockSpan] | None) -> Callable[[int], bool]:
    """Whether what came after a number of reads lies in a span. None stands for the whole process."""
    inside = {read for span in spans or () for read in range(span.start + 1, span.end + 1)}
    return lambda read: spans is None or read in inside


def imported(recordings: Sequence[Recording], spans: Sequence[ClockSpan] | None) -> frozenset[str]:
    is_inside = within(spans)
    return frozenset(name for one in recordings for name, read in one.imports.items() if is_inside(read))


def seconds_by_node(recording: Recording, spans: Sequence[ClockSpan] | None) -> dict[int, float]:
    is_inside = within(spans)
    found: dict[int, float] = defaultdict(float)
    for read, node, seconds in recording.samples:
        if seconds > 0 and is_inside(read):
            found[node] += seconds
    return found


def shared_out(recording: Recording, weights: dict[int, float], whole_us: float) -> list[Charge]:
    """Each node gets its share of a time that the recording's own clock measured."""
    whole = sum(weights.values())
    return merged(charge_of(recording.stack(node), whole_us * part / whole) for node, part in weights.items() if part)
