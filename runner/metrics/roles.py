"""Which of a run's metrics decide, judged by their labels."""

import re

from runner.formats import units
from runner.formats.report import Role
from runner.metrics import progress
from runner.metrics.values import Value, Values

_CONTROL = re.compile(r"\b(eager|baseline|reference|ref|uncompiled|numpy|cublas|naive|control|(no|without) compile)\b")
_PLAIN_TORCH = re.compile(r"\b(py)?torch\b(?! (compile|inductor))")
_UNDER_TEST = re.compile(r"\b(triton|(?<!no )(?<!without )compiled?|inductor|fused|optimi[sz]ed|ours|custom)\b")
_SAYS_NOTHING = {"time", "latency", "mode", "impl", "implementation", "version", "run", "avg", "mean", "median", "took",
                 "torch", "pytorch", "native", "model", "kernel", "per", "iter", "call", "ms", "us", "s"}  # fmt: skip
_TOOK = r"(\w+ )?(time|latency|took|s|ms|seconds)"
_COMPILING = re.compile(rf"\b(compil(er|ing) {_TOOK}|compilation|cold start|tracing)\b")
_PERHAPS_COMPILING = re.compile(rf"\b((?<!torch )compile {_TOOK}|compile took)\b")
_QUICKEST_COMPILE_US = 100_000
_SIDELINE = re.compile(
    r"\b(warm ?up|first (call|run|iter\w*|step)|load(ing|ed)? (model|time|weights)|model load\w*|time to load|set ?up|"
    r"min|max|minimum|maximum|p 9\d+|user|sys|system|ops)$|\bwarm ?up\b|\btime to load\b"
)


def is_about_compiling(value: Value) -> bool:
    """People also write `compile time: 1.2 ms` and `torch.compile time` for the time of the compiled code."""
    words, is_brief = units.plain(value.name), 0 < units.in_us(value.value, value.unit) < _QUICKEST_COMPILE_US
    return bool(_COMPILING.search(words) or (_PERHAPS_COMPILING.search(words) and not is_brief))


def _words(value: Value) -> str:
    return units.plain(value.name.rpartition(" / ")[2] + " " + value.name)


def has_subject(values: Values) -> bool:
    """Whether some label names the kind of code that a control is printed beside, such as compiled code."""
    return any(_UNDER_TEST.search(_words(value)) and not is_about_compiling(value) for value in values.values())


def _controls(values: Values) -> set[str]:
    """A name alone makes no control. `bert eager` is one beside `bert compiled`, but `control_flow` is not one."""
    words = {key: _words(value) for key, value in values.items() if value.unit != "x"}
    named = {key for key in words if _CONTROL.search(words[key]) and not re.search(r"speed ?up| vs ", words[key])}
    if has_subject(values):
        columns = {key: units.plain(values[key].name.rpartition(" / ")[2]) for key in words}
        named |= {key for key in words if _PLAIN_TORCH.search(columns[key]) and "compile" not in columns[key]}
    known = _SAYS_NOTHING.union(*(_words(value).split() for key, value in values.items() if key not in named))
    return {key for key in named if known.issuperset(_CONTROL.sub("", words[key]).split())}


def rank(value: Value, *, about_compile_time: bool = False) -> int:
    """How directly a metric measures speed. The lowest rank that is printed decides."""
    if is_about_compiling(value):
        return -1 if about_compile_time else 4
    if is_memory(value):
        return 6
    if value.mean_of or _SIDELINE.search(units.plain(value.name)) or "compression" in _words(value):
        return 5
    if progress.SELF_TIME in value.name or units.UNMEASURED.search(units.plain(value.name.rpartition(": ")[2])):
        return 5
    if not value.sure or value.name.endswith(progress.BAR):
        return 3
    is_ratio = value.unit in ("x", "%") or re.search(r"speed ?up", _words(value))
    return 2 if is_ratio else 0 if value.better == "lower" or value.unit not in ("GB/s", "TFLOPS") else 1


def is_memory(value: Value) -> bool:
    return units.dimension(value.unit)[0] == "memory" or (
        value.unit is None and bool(units.MEMORY.search(_words(value)))
    )


def roles(values: Values, *, about_compile_time: bool = False) -> dict[str, Role]:
    """The most direct measures of speed decide. Controls never do, unless nothing else is printed.

    Of equally direct ones, those on stdout go first, since libraries log times of their own to stderr.
    """
    controls = _controls(values)
    ranks = {
        key: (rank(value, about_compile_time=about_compile_time), value.is_logged) for key, value in values.items()
    }
    if all(ranks[key][0] > 4 for key in ranks.keys() - controls):
        controls = set()
    best = min((ranks[key] for key in ranks.keys() - controls), default=None)
    return {key: "control" if key in controls else "decides" if ranks[key] == best else "info" for key in values}
