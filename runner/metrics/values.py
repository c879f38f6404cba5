"""One value per metric and run, and which metrics decide."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from runner.formats import units
from runner.formats.job import Better
from runner.formats.report import Role
from runner.formats.stored import Frozen
from runner.metrics.readings import Readings

MOST_METRICS = 2000
_FEW_REPEATS = 12
PROCESS_TIME, DEVICE_TIME, COMPILE_TIME, PEAK_MEMORY = (
    "process time",
    "device time per call",
    "compiler time",
    "peak memory",
)
BUILT_IN = (PROCESS_TIME, DEVICE_TIME, COMPILE_TIME, PEAK_MEMORY)
_CONTROL = re.compile(r"\b(eager|baseline|reference|ref|uncompiled|numpy|cublas|naive|control|(no|without) compile)\b")
_PLAIN_TORCH = re.compile(r"\b(py)?torch\b(?! (compile|inductor))")
_TOOK = r"(\w+ )?(time|latency|took|s|ms|seconds)"
_COMPILING = re.compile(rf"\b(compil(er|ing) {_TOOK}|compilation|cold start|tracing)\b")
_PERHAPS_COMPILING = re.compile(rf"\b((?<!torch )compile {_TOOK}|compile took)\b")
_QUICKEST_COMPILE_US = 100_000
_SIDELINE = re.compile(
    r"\b(warm ?up|first (call|run|iter\w*|step)|load(ing|ed)? (model|time|weights)|model load\w*|time to load|set ?up|"
    r"min|max|minimum|maximum|p 9\d+|user|system|ops)$|\bwarm ?up\b|\btime to load\b"
)


class Value(Frozen):
    name: str
    value: float
    unit: str | None
    better: Better
    sure: bool = True
    coarse: bool = False
    repeats: tuple[float, ...] = ()  # each printed value, where there are few enough to be different things

    def to(self, unit: str | None) -> float:
        return self.value * (units.dimension(self.unit)[1] / units.dimension(unit)[1])


Values = Mapping[str, Value]


def typical(samples: list[float], better: Better) -> float:
    """The median, without the first sample, which is often a warm-up. Of two middle ones, the better."""
    ordered = sorted(samples[1:] if len(samples) > 2 else samples, reverse=better == "higher")
    return ordered[(len(ordered) - 1) // 2]


def summarise(outputs: Iterable[Readings]) -> dict[str, Value]:
    """By a key that ignores numbers in a name wherever the name is unique without them: some change with each run."""
    samples: dict[str, list[tuple[float, units.Meaning, bool]]] = defaultdict(list)
    for readings in outputs:
        for at, reading in enumerate(readings):
            if reading.name in samples or len(samples) < MOST_METRICS:
                samples[reading.name].append((reading.value, reading.meaning, at in readings.coarse))
    masks = {name: re.sub(r"(?<![\w.])\d[\d.,]*", "#", name) for name in samples}
    uses = Counter(masks.values())
    values = {}
    for name, found in samples.items():
        unit, better, sure = found[-1][1]
        scaled = [value * (units.dimension(meaning.unit)[1] / units.dimension(unit)[1]) for value, meaning, _ in found]
        shown = f"{name} (printed)" if name in BUILT_IN else name
        values[masks[name] if uses[masks[name]] == 1 and name == shown else shown] = Value(
            name=shown,
            value=typical(scaled, better),
            unit=unit,
            better=better,
            sure=sure,
            coarse=found[-1][2],
            repeats=tuple(scaled) if 1 < len(scaled) <= _FEW_REPEATS else (),
        )
    return values


def is_about_compiling(value: Value) -> bool:
    """People also write `compile time: 1.2 ms` and `torch.compile time` for the time of the compiled code."""
    words, is_brief = units.plain(value.name), 0 < units.in_us(value.value, value.unit) < _QUICKEST_COMPILE_US
    return bool(_COMPILING.search(words) or (_PERHAPS_COMPILING.search(words) and not is_brief))


def roles(values: Values, *, about_compile_time: bool = False) -> dict[str, Role]:
    """The most direct measures of speed decide. Controls never do, unless nothing else is printed."""
    words = {key: units.plain(value.name.rpartition(" / ")[2] + " " + value.name) for key, value in values.items()}
    controls = {key for key in values if _CONTROL.search(words[key]) and not re.search(r"speed ?up| vs ", words[key])}
    if any(re.search(r"\b(triton|compiled?|inductor|fused)\b", text) for text in words.values()):
        columns = {key: units.plain(value.name.rpartition(" / ")[2]) for key, value in values.items()}
        controls |= {key for key in values if _PLAIN_TORCH.search(columns[key]) and "compile" not in columns[key]}
    controls = {key for key in controls if values[key].unit != "x"}

    def rank(key: str) -> int:
        value = values[key]
        if is_about_compiling(value):
            return -1 if about_compile_time else 4
        if units.dimension(value.unit)[0] == "memory" or (value.unit is None and units.MEMORY.search(words[key])):
            return 6
        if _SIDELINE.search(units.plain(value.name)) or "compression" in words[key]:
            return 5
        if not value.sure:
            return 3
        is_ratio = value.unit in ("x", "%") or re.search(r"speed ?up", words[key])
        return 2 if is_ratio else 0 if value.better == "lower" or value.unit not in ("GB/s", "TFLOPS") else 1

    ranks = {key: rank(key) for key in values if key not in controls}
    if min(ranks.values(), default=9) > 4 and controls:
        ranks, controls = {key: rank(key) for key in values}, set()
    best = min(ranks.values(), default=0)
    return {key: "control" if key in controls else "decides" if ranks[key] == best else "info" for key in values}
