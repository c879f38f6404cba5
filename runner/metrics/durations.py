"""Rewrite the durations that are not printed as a plain number and a unit, such as `1 min 30 s` or `0:02:47`."""

import re
from decimal import Decimal

_SECONDS = {"d": Decimal(86400), "h": Decimal(3600), "m": Decimal(60), "s": Decimal(1), "ms": Decimal("0.001")}
_PART = r"(\d{1,9}(?:[.,]\d{1,9})?) ?(d(?:ays?)?|h(?:ours?|rs?)?|ms|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z/_])"
_IN_PARTS = re.compile(rf"(?<![\w.,:])(?=\d+ ?[dhms]){_PART}(?:(?:,? (?:and )?)?{_PART}){{1,3}}(?!\w)")
# Only after a word for a span of time, since a time of day looks the same.
_ON_A_CLOCK = re.compile(
    r"(?i)(\b(?:elapsed|took|duration|(?:run|total|wall|\w+ing|inference) ?time|time taken"
    r"|(?:finished|done|completed) in|time(?=[:=] *0?\d:))[a-z _]{0,30}(?:\([^()\n]{0,30}\)[a-z ]{0,9}){0,3}[:= ]+)"
    r"(?:(\d{1,3}):)?(\d{1,2}):(\d\d(?:\.\d{1,9})?)(?![\d:])"
)
_UNIT_FIELD = re.compile(r"(?<=\d)[,;]? +(?:time_)?units?(?:=|: ?)(?=[a-zµμA-Z])(\S)")
_TIME_UNIT = r"(?= ?(?:[mµμun]?s|secs?|seconds?)\b)"
_WRAPPED = re.compile(
    rf"\b(?:tensor|(?:np|numpy)\.float\d\d|array|Decimal)\('?([\d.e+-]{{1,30}})[^()\n]{{0,60}}\){_TIME_UNIT}"
)
_AFTER_DOTS = re.compile(rf"(?<=[A-Za-z)] |.[A-Za-z)])\.{{3,80}} ?(?=[\d.]{{1,30}}{_TIME_UNIT})")
_WITHOUT_A_ZERO = re.compile(rf"(?<=[:= ])(?=\.\d{{1,30}}{_TIME_UNIT})")
_IN_HOURS = re.compile(r"(?<![\w.,:])(\d{1,9}(?:\.\d{1,9})?) ?(?:hours?|hrs?)\b")


def _from_parts(found: re.Match[str]) -> str:
    parts = [
        (Decimal(n.replace(",", ".")), _SECONDS["ms" if unit == "ms" else unit[0]])
        for n, unit in re.findall(_PART, found[0])
    ]
    sizes = [size for _, size in parts]
    is_one_duration = sizes == sorted(set(sizes), reverse=True) and all(n == int(n) for n, _ in parts[:-1])
    is_list = sizes[0] == 1 and ", " in found[0]  # `2 s, 300 ms` are two results
    return f"{sum(n * size for n, size in parts):f} s" if is_one_duration and not is_list else found[0]


def _from_clock(found: re.Match[str]) -> str:
    label = re.sub(r" ?\([^()]*:[^()]*\)", "", found[1])  # GNU time explains its format there
    return f"{label}{int(found[2] or 0) * 3600 + int(found[3]) * 60 + Decimal(found[4])} s"


def with_units_attached(text: str) -> str:
    """`time=900 unit=us`, `time=tensor(900.) us` and `time...900 us` all get the form `time=900 us`."""
    text = _UNIT_FIELD.sub(r" \1", text) if "unit" in text else text
    text = _WRAPPED.sub(lambda found: found[1].rstrip("."), text) if re.search(r"\) ?[mµμun]?s", text) else text
    text = _AFTER_DOTS.sub(": ", text) if "..." in text else text
    return _WITHOUT_A_ZERO.sub("0", text) if re.search(r"[:= ]\.\d", text) else text


def in_seconds(text: str) -> str:
    text = _IN_PARTS.sub(_from_parts, text)
    if "hour" in text or "hr" in text:
        text = _IN_HOURS.sub(lambda found: f"{Decimal(found[1]) * 3600:f} s", text)
    return _ON_A_CLOCK.sub(_from_clock, text) if re.search(r":\d\d", text) else text
