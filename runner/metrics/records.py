"""JSON documents and JSON lines: a value is named by its path, and by the fields that identify its record."""

import functools
import re
from typing import Any, NamedTuple

from runner.formats import units
from runner.formats.units import COUNTER, JUNK, UNIT, Meaning, plain
from runner.metrics.readings import NUMBER, Readings

_IDENTITY = re.compile(
    r"(.* )?(name|benchmark|model|op|kernel|command|case|test|label|metric|backend|mode|impl|provider|dtype|shapes?"
    r"|size|batch|len|length|threads|dim|[mnk])"
)
_STATISTIC = re.compile(r"mean|median|avg|average|min|max|p \d+|value")
_WITH_UNIT = re.compile(rf"({NUMBER}) ?({UNIT.pattern})", re.IGNORECASE)
_DEEPEST = 12


class _Key(NamedTuple):
    identifies: bool  # its record
    meaning: Meaning | None
    is_statistic: bool
    is_junk: bool
    names_a_unit: bool


@functools.lru_cache(maxsize=4096)
def _key(key: str) -> _Key:
    words, meaning = plain(key[:200]), units.of_label(key[:200])
    is_junk = bool(JUNK.search(words))
    identifies = bool(_IDENTITY.fullmatch(words)) and not (meaning or is_junk or re.match(COUNTER, words))
    return _Key(
        identifies, meaning, bool(_STATISTIC.fullmatch(words)), is_junk, bool(units.NAMES_A_UNIT.fullmatch(key))
    )


def add_values(found: Readings, value: Any, path: str = "", inherited: Meaning | None = None, depth: int = 0) -> None:
    kind = type(value)
    if kind is float or kind is int:
        is_clock = value > 1e9 and inherited and inherited.unit is None and path.endswith("time")
        if inherited and not is_clock and abs(value) < 1e300:
            found.add(path, "", repr(value), inherited)
    elif kind is str:
        written = _WITH_UNIT.fullmatch(value)
        unit = units.canonical(written[2]) if written else ""
        if written and (inherited or not units.is_junk(path, unit)) and (meaning := units.with_unit(unit, path)):
            found.add(path, "", written[1], meaning)
    elif kind is dict and depth < _DEEPEST:
        _add_record(found, value, path, inherited, depth)
    elif kind is list and depth < _DEEPEST:
        for item in value:
            add_values(found, item, path, inherited, depth + 1)


def _add_record(found: Readings, record: dict[str, Any], path: str, inherited: Meaning | None, depth: int) -> None:
    name, subject = None, path
    for key, item in record.items():
        if _key(key).identifies and type(item) is not dict:
            name = item[:80] if type(item) is str else f"{key}={str(item)[:80]}"
            subject = f"{subject} {name}"
    subject = subject.strip()
    own = next((str(item) for key, item in record.items() if _key(key).names_a_unit), "")
    if UNIT.fullmatch(own):
        inherited = units.with_unit(units.canonical(own), subject)
    elif "stddev" in record and ("rounds" in record or "command" in record):  # pytest-benchmark and hyperfine
        record, inherited = {"median": record.get("median")}, Meaning("s", "lower")
    elif "value" in record and name is not None:
        inherited = inherited or units.of_label(name)
    for key, item in record.items():
        identifies, meaning, is_statistic, is_junk, _ = _key(key)
        if (inherited and not meaning and (is_statistic or (name is None and not is_junk))) or (
            inherited and meaning and not meaning.unit and meaning.better == inherited.better
        ):
            meaning = inherited
        kind = type(item)
        if (
            ((meaning or kind is str) and not identifies)
            or kind is dict
            or (kind is list and item and type(item[0]) is dict)
        ):
            add_values(found, item, f"{subject} {key[:80]}".strip(), meaning, depth + 1)
