"""JSON documents and JSON lines: a value is named by its path, and by the fields that identify its record."""

import re
from collections.abc import Iterator

from runner.measure.output import units
from runner.measure.output.readings import NUMBER
from runner.measure.output.units import COUNTER, JUNK, UNIT, Meaning, plain

_IDENTITY = re.compile(
    r"(.* )?(name|benchmark|model|op|kernel|command|case|test|label|metric|backend|mode|impl|provider|dtype|shapes?"
    r"|size|batch|len|length|threads|dim|[mnk])"
)
_STATISTIC = re.compile(r"mean|median|avg|average|min|max|p \d+|value")
_WITH_UNIT = re.compile(rf"({NUMBER}) ?({UNIT.pattern})", re.IGNORECASE)
_DEEPEST = 12


class Keys(dict[str, tuple[bool, Meaning | None, bool]]):
    """For each key: whether it identifies a record, what its number means, and whether it is a bare statistic."""

    def __missing__(self, key: str) -> tuple[bool, Meaning | None, bool]:
        words = plain(key[:200])
        meaning = units.of_label(key[:200])
        identifies = bool(_IDENTITY.fullmatch(words)) and not meaning and not re.match(COUNTER, words)
        self[key] = found = identifies and not JUNK.search(words), meaning, bool(_STATISTIC.fullmatch(words))
        return found


def values_in(
    value: object, keys: Keys, path: str = "", inherited: Meaning | None = None, depth: int = 0
) -> Iterator[tuple[str, str, Meaning]]:
    """Name, number and meaning of each metric."""
    if depth > _DEEPEST:
        return
    if isinstance(value, list):
        for item in value:
            yield from values_in(item, keys, path, inherited, depth + 1)
    elif isinstance(value, dict):
        names = [
            item[:80] if isinstance(item, str) else f"{key}={str(item)[:80]}"
            for key, item in value.items()
            if keys[key][0] and not isinstance(item, dict)
        ]
        subject = " ".join([path, *names]).strip()
        if isinstance(unit := value.get("unit"), str) and UNIT.fullmatch(unit):
            inherited = units.with_unit(units.canonical(unit), subject)
        elif "stddev" in value and ("rounds" in value or "command" in value):  # pytest-benchmark and hyperfine
            value, inherited = {"median": value.get("median")}, Meaning("s", "lower")
        elif "value" in value and names:
            inherited = inherited or units.of_label(names[-1])
        for key, item in value.items():
            identifies, meaning, is_statistic = keys[key]
            is_nested = isinstance(item, dict) or (isinstance(item, list) and item and isinstance(item[0], dict))
            meaning = meaning or (inherited if is_statistic or (not names and not JUNK.search(plain(key))) else None)
            if is_nested or (meaning and not identifies):
                yield from values_in(item, keys, f"{subject} {key[:80]}".strip(), meaning, depth + 1)
    elif inherited and isinstance(value, int | float) and not isinstance(value, bool):
        is_clock = value > 1e9 and inherited.unit is None and path.endswith("time")
        if not is_clock and abs(value) < 1e300:
            yield path, f"{value:.17e}", inherited
    elif inherited and isinstance(value, str) and (found := _WITH_UNIT.fullmatch(value)):
        meaning = units.with_unit(units.canonical(found[2]), path)
        if meaning:
            yield path, found[1], meaning
