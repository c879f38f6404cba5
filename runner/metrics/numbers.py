"""Every number in an output that could be a timing, whatever stands beside it. The run's clock reads tell which are."""

import re
from collections import Counter

from runner.formats import units
from runner.metrics.values import Value

_NUMBER = re.compile(
    r"(?<![\w.])(?:(\d+):(\d\d):(?=\d\d\.))?(\d+\.\d+(?:e[-+]?\d+)?|\d+e-\d+|\d+(?= ?[mµμun]?s(?:ec\w*)?\b))(?!\.?\d)"
    r"(?: ?([mµμun]?s(?:ec\w*)?|(?:milli|micro|nano)seconds?)\b)?"
)
_MOST_CHARACTERS, _MOST_NUMBERS, _MOST_IN_A_LINE = 50_000, 120, 8


def _name(line: str, found: list[re.Match[str]], at: int) -> str:
    """The words since the last number, or else those up to the next. Later numbers keep a line's leading count."""
    before = line[found[at - 1].end() if at else 0 : found[at].start()]
    after = line[found[at].end() : found[at + 1].start() if found[at + 1 :] else None]
    leads = re.search(r"\w", line[: found[0].start()])
    return " ".join((before if leads else after).split()).strip(" ,;:=|\t").removeprefix("(").rstrip(" (")[:80]


def numbers_in(text: str) -> dict[str, Value]:
    """By a key that gives the number's place: the form of its line, which such line it is, and where in it."""
    values: dict[str, Value] = {}
    seen: Counter[str] = Counter()
    for line in text[:_MOST_CHARACTERS].split("\n"):
        if not 0 < len(found := list(_NUMBER.finditer(line[:500]))) <= _MOST_IN_A_LINE or "tensor(" in line:
            continue
        seen[form := " ".join(re.sub(r"[\d.]+", "#", _NUMBER.sub("#", line[:500])).split())] += 1
        for at, number in enumerate(found if len(values) < _MOST_NUMBERS else ()):
            digits, _, power = number[3].partition("e")
            if abs(int(power[:5] or 0)) < 30:
                values[f"{form}/{seen[form]}/{at}"] = Value(
                    name=_name(line, found, at),
                    value=3600 * int(number[1] or 0) + 60 * int(number[2] or 0) + float(number[3]),
                    unit=units.canonical(number[4]) if number[4] else "s" if number[1] else None,
                    better="lower",
                    sure=False,
                    step=10.0 ** (int(power or 0) - len(digits.partition(".")[2])),
                )
    return values
