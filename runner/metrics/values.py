"""One value for each metric of a run."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from runner.formats import units
from runner.formats.job import Better
from runner.formats.stored import Frozen
from runner.metrics.readings import FEW_REPEATS, Comma, Readings

MOST_METRICS = 2000
PROCESS_TIME, DEVICE_TIME, COMPILE_TIME, PEAK_MEMORY = (
    "process time",
    "device time per call",
    "compiler time",
    "peak memory",
)
BUILT_IN = (PROCESS_TIME, DEVICE_TIME, COMPILE_TIME, PEAK_MEMORY)
_SIZE = re.compile(
    r"(?i)(?<![\w.])((?!block)(?:[a-z]+[ _-])?"
    r"(?:batch(?:[ _-]?size)?|bs|size|shape|seq[ _-]?len(?:gth)?|dim|numel|dtype))"
    r" ?[:=] ?(\d+(?:x\d+)*(?![.\d]| ?[kmg]i?b)|[(\[][\d, ]+[)\]]|(?:torch\.)?b?(?:float|fp|f|int)\d+)"
)


class Value(Frozen):
    name: str
    value: float
    unit: str | None
    better: Better
    sure: bool = True  # False where the direction is only assumed
    step: float = 0  # between two values that can be printed with this many digits
    repeats: tuple[float, ...] = ()  # the first few values, where the label was printed more than once
    is_logged: bool = False  # it was printed on stderr
    mean_of: str | None = None  # the key of the metric whose many values this is the mean of
    comma: Comma | None = None

    def with_decimal_comma(self) -> "Value":
        if self.comma != "open":
            return self
        smaller = {"value": self.value / 1e3, "step": self.step / 1e3, "repeats": tuple(r / 1e3 for r in self.repeats)}
        return self.model_copy(update={**smaller, "comma": "decimal"})

    def is_comparable_with(self, other: "Value") -> bool:
        return units.dimension(self.unit)[0] == units.dimension(other.unit)[0]

    def to(self, unit: str | None) -> float:
        return self.value if unit == self.unit else self.value * units.factor(self.unit, unit)


Values = Mapping[str, Value]


VERSION = re.compile(r"(?<![\w.])v?\d+\.\d+\.\d+(?:\.?[a-z]+\d+)?(?:\+\w+)?|\+(?:cu|cpu|rocm|git)\w*")
_VERSION_OR_NUMBER = re.compile(rf"{VERSION.pattern}[.,]*|(?<![\w.])\d[\d.,]*")


class _Sample(NamedTuple):
    value: float
    meaning: units.Meaning
    last_place: int


def typical(samples: list[float], better: Better) -> float:
    """The median, without the first sample, which is often a warm-up. Of two middle ones, the better."""
    ordered = sorted(samples[1:] if len(samples) > 2 else samples, reverse=better == "higher")
    return ordered[(len(ordered) - 1) // 2]


def summarise(outputs: Iterable[Readings]) -> dict[str, Value]:
    """The key of a metric leaves out the numbers in its name, if it is unique without them: some change every run.

    A printed version is left out in the same way, since it differs between the sides.
    """
    samples: dict[str, list[_Sample]] = defaultdict(list)
    commas: dict[str, Comma] = {}
    for readings in outputs:
        commas |= readings.commas
        for (name, value, meaning), last_place in zip(readings, readings.last_places, strict=True):
            if name in samples or len(samples) < MOST_METRICS:
                samples[name].append(_Sample(value, meaning, last_place))
            else:
                readings.limits.add("metrics")
    masks = {name: _VERSION_OR_NUMBER.sub("#", name) for name in samples}
    uses = Counter(masks.values())
    values: dict[str, Value] = {}
    for name, found in samples.items():
        shown = f"{name} (printed)" if name in BUILT_IN else name
        key = masks[name] if uses[masks[name]] == 1 and name == shown else shown
        values |= _summary(key, shown, found, commas.get(name))
    return values


def _summary(key: str, name: str, samples: list[_Sample], comma: Comma | None) -> dict[str, Value]:
    """The typical value. A long series also gives its mean, since a median hides a slowdown of every fourth step."""
    if samples[-1].meaning.unit == "s/it":  # tqdm turns its rate over as it crosses 1
        seconds = max(samples[-1].value, 1)
        step = 10.0 ** samples[-1].last_place / seconds**2
        return {key: Value(name=name, value=1 / seconds, unit="it/s", better="higher", step=step)}
    unit, better, sure = samples[-1].meaning
    scaled = [sample.value * units.factor(sample.meaning.unit, unit) for sample in samples]
    step = min(10.0**sample.last_place * units.factor(sample.meaning.unit, unit) for sample in samples[-FEW_REPEATS:])
    repeats = tuple(scaled[:FEW_REPEATS]) if len(scaled) > 1 else ()
    level = typical(scaled, better)
    value = Value(name=name, value=level, unit=unit, better=better, sure=sure, step=step, repeats=repeats, comma=comma)
    if len(scaled) <= FEW_REPEATS:
        return {key: value}
    mean = statistics.fmean(scaled[1:]) if better == "lower" else statistics.harmonic_mean(scaled[1:])
    facts = {"name": f"{name} (mean)", "value": mean, "repeats": (), "mean_of": key}
    return {key: value, f"{key} (mean)": value.model_copy(update=facts)}


def sizes_in(text: str) -> dict[str, str]:
    """What the start of an output says about the size of the work, such as `batch_size=32`."""
    sizes: dict[str, str] = {}
    for found in _SIZE.finditer(text[:20_000]):
        sizes.setdefault(units.plain(found[1]), found[0])
    return sizes
