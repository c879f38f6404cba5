"""`perfbot metrics`."""

import functools
import json
import sys
from pathlib import Path

from runner.formats.problem import Problem
from runner.formats.text import decode
from runner.formats.units import Meaning
from runner.metrics.read import LARGEST_OUTPUT, read
from runner.metrics.readings import Readings
from templates import number, say

_BATCH = 10_000


def _as_json(found: Readings, warnings: list[str]) -> None:
    """In pieces, since a million metrics would not fit in memory as one document."""
    rest = functools.cache(lambda meaning: f'"unit": {json.dumps(meaning.unit)}, "better": "{meaning.better}"}}')
    quoted = json.encoder.encode_basestring_ascii
    sys.stdout.write('{"metrics": [')
    for start in range(0, len(found), _BATCH):
        part = slice(start, start + _BATCH)
        rows: zip[tuple[str, float, Meaning]] = zip(
            found.names[part], found.values[part], found.meanings[part], strict=True
        )
        lines = [f'\n{{"name": {quoted(name)}, "value": {value!r}, {rest(meaning)}' for name, value, meaning in rows]
        sys.stdout.write(("," if start else "") + ",".join(lines))
    print(f'\n], "warnings": {json.dumps(warnings)}}}')


def metrics(path: Path, *, as_json: bool) -> None:
    with sys.stdin.buffer if str(path) == "-" else open(path, "rb") as file:
        data = file.read(2 * LARGEST_OUTPUT + 1)  # UTF-16 takes two bytes a character
    if len(data) > 2 * LARGEST_OUTPUT:
        raise Problem("output_too_large", limit=LARGEST_OUTPUT)
    found = read(decode(data, path))
    warnings = [*map(str, found.warnings), *(say("limit_reached", limit=limit) for limit in sorted(found.limits))]
    warnings += [say("printed_no_number", name=name, text=text) for name, text in found.not_numbers.items()]
    warnings += [] if len(found) else [say("no_metrics")]
    for warning in warnings:
        print(f"perfbot: {warning}", file=sys.stderr)
    if as_json:
        _as_json(found, warnings)
        return
    from runner.metrics.roles import roles
    from runner.metrics.values import summarise

    values = summarise([found])
    role = roles(values)
    width = max((len(value.name) for value in values.values()), default=0)
    for key, value in values.items():
        print(
            f"{value.name:{min(width, 70)}}  {number(value.value):>14} {value.unit or '':9} {value.better} is"
            f" better  ({role[key]})"
        )
