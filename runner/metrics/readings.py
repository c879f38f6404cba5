"""The numbers found in one output, and the decisions that only the whole output can settle: names and separators."""

import functools
import math
import operator
import re
from array import array
from collections.abc import Callable, Iterator
from itertools import compress
from typing import Literal, NamedTuple

from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.units import Meaning, dimension

MOST_VALUES = 2_000_000
FEW_REPEATS = 12  # up to this many values under one label may be different things, such as a loop over shapes
MOST_CASES = 48  # in a longer output, the words behind a number are no setting, but a status or the name of an input
NUMBER = (
    r"-?(?:\d{1,3}(?:[,'’_]\d{3})+(?:\.\d+)?(?!\d|,\d)|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:\.\d{3}){2,}(?!\d)"
    r"|\d+(?:[.,]\d+)?)(?:[eE][-+]?\d+)?"
)
SPACED_NUMBER = r"\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?!\d)"
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2},\d{3}")


Comma = Literal["decimal", "open"]  # the second may as well separate thousands


class PrintedNumber(NamedTuple):
    name: str
    value: float
    meaning: Meaning


def _last_place(written: str, value: float) -> int:
    decimals = written.partition(".")[2]
    if decimals.isdigit() and "." not in decimals:
        return -min(len(decimals), 300)
    digits = re.sub(r"\D", "", re.split("[eE]", written)[0]).lstrip("0")
    return max(round(math.log10(value / float(digits[:300]))), -300) if value else 0


class Readings:
    """Kept in columns, since ten megabytes of output can hold a million numbers."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.sections: list[str] = []
        self.settings: dict[int, str] = {}  # by place: the words behind a number
        self.meanings: list[Meaning] = []
        self.values = array("d")
        self.last_places = array("h")  # the power of ten that each value's last printed digit stands for
        self.warnings: list[Message] = []
        self.not_numbers: dict[str, str] = {}  # labels that had `nan` or `inf` in place of their value
        self.limits: set[str] = set()  # those that kept a part of the output from being read
        self.commas: dict[str, Comma] = {}  # by name
        self._ambiguous: list[int] = []
        self._with_comma: list[int] = []
        self._decimal_marks: set[str] = set()

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[PrintedNumber]:
        return map(PrintedNumber, self.names, self.values, self.meanings)

    def add(self, name: str, section: str, written: str, meaning: Meaning) -> None:
        try:
            value = float(written)
            if "." in written:
                self._decimal_marks.add(".")
        except ValueError:
            value = self._with_separators(written, meaning)
        if not 0 <= value < math.inf:
            return
        if len(self.names) >= MOST_VALUES:
            raise Problem("too_many_values", limit=MOST_VALUES)
        self.names.append(name)
        self.sections.append(section)
        self.meanings.append(meaning)
        self.values.append(value)
        self.last_places.append(_last_place(written, value))

    def _with_separators(self, written: str, meaning: Meaning) -> float:
        text = re.sub("[ '’_]", "", written)
        if _AMBIGUOUS.fullmatch(text) and text == written and meaning.unit != "x":
            self._ambiguous.append(len(self.names))
            return float(text.replace(",", ""))
        mark = max(".,", key=text.rfind)
        if text.count(mark) != 1:
            mark = "," if "." in text else "."
        if text.strip("0123456789"):
            self._decimal_marks.add(mark)
            self._with_comma += [len(self.names)] * (mark == "," and "," in text)
        try:
            return float(text.replace("," if mark == "." else ".", "").replace(",", "."))
        except ValueError:
            return -1

    def finish(self) -> None:
        self._settle_names()
        self._settle_commas()

    def _settle_commas(self) -> None:
        """`1,234` is read as the output's other numbers are written."""
        known = {self.names[at] for at in self._with_comma if at < len(self)}
        self.commas = dict.fromkeys(known, "decimal")
        for at in self._ambiguous:
            if self._decimal_marks == {","} or self.names[at] in known:
                self.values[at] /= 1000
                self.last_places[at] = -3
            else:
                self.commas[self.names[at]] = "open"
        if "open" in self.commas.values() and self._decimal_marks != {"."}:
            self.warnings.append(Message("ambiguous_comma", value=f"{self.values[self._ambiguous[0]]:,.0f}"))

    def _settle_names(self) -> None:
        """A name gets its heading, its settings or its dimension only where it would otherwise stand for two things."""
        kinds = {meaning: dimension(meaning.unit)[0] for meaning in set(self.meanings)}
        settings = [self.settings.get(at, "") for at in range(len(self))] if len(self) <= MOST_CASES else []
        for traits in filter(any, (self.sections, settings)):
            self._tell_apart(traits, lambda name, trait: ": ".join(filter(None, (trait, name))))
        if len(set(kinds.values())) > 1 or "" in self.names:
            dimensions = list(map(kinds.__getitem__, self.meanings))
            self._tell_apart(dimensions, lambda name, kind: f"{name} ({kind})" if name else kind)

    def _tell_apart(self, traits: list[str], joined: Callable[[str, str], str]) -> None:
        last = dict(zip(self.names, traits, strict=True))
        shared = {*compress(self.names, map(operator.ne, map(last.get, self.names), traits)), ""}
        once = functools.lru_cache(maxsize=4096)(lambda name, trait: joined(name, trait) if name in shared else name)
        if len(shared) > 1 or "" in last:
            self.names = list(map(once, self.names, traits))
