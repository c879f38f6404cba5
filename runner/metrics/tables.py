"""Tables: a header, and rows that split the same way. A cell is named by its row and its column."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from runner.formats import units
from runner.formats.units import COUNTER, JUNK, PARAMETER, UNIT, Meaning, plain
from runner.metrics.readings import NUMBER, SPACED_NUMBER

Splitter = Callable[[str], list[slice]]
RULE = re.compile(
    r"[-=+|:_~,;–— \t\u2500-\u257f]+|\s*\\(?:hline|\w+rule|begin|end).*|\s*(?:</?t\w+>\s*)+|\{\|.*|\|[+}].*"
)
_CELL = re.compile(
    rf"\**({SPACED_NUMBER}|{NUMBER})(?: ?(?:±|\+/-) ?{NUMBER})?(?: ?({UNIT.pattern}))?\**", re.IGNORECASE
)
# pytest-benchmark's ratios and torch.utils.benchmark's warnings follow a value; markup surrounds one.
_ASIDE = re.compile(
    r"(?<=0) \((?:>?0[0,]*[.,]0+|! *0+%|± ?0[0.,]*%?|inf)\)|(?:align|style)=\"[^\"]{0,40}\" ?\|(?!\|)|\\\\\s*$"
)
_HTML_CELL = re.compile(r"<t[dh][^>]{0,80}>\s*([^<]*?)\s*</t[dh]>")
_NO_RESULT = re.compile(
    r"(?i)(?:^|[\s|,;(\[])(?:oom|nan|n/a|inf|error|failed|skipped|[mµun]s)[)\]]?\s*(?:$|[|,;]|\s\s)"
)
_STATISTICS = ("value", "result", "mean", "median", "avg")
_MOST_COLUMNS = 200


def _between(delimiter: str) -> Splitter:
    pattern = re.compile(delimiter)

    def split(line: str) -> list[slice]:
        hidden = (
            re.sub(r'"[^"]*"', lambda quoted: " " + "q" * (len(quoted[0]) - 2) + " ", line) if '"' in line else line
        )
        edges = [0, *(at for found in pattern.finditer(hidden) for at in found.span()), len(line)]
        cells = []
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            text = hidden[start:end]
            cells.append(slice(start + len(text) - len(text.lstrip()), max(start + len(text.rstrip()), start)))
        return cells if len(cells) > 1 else []

    return split


def _matching(pattern: str, group: int = 0) -> Splitter:
    compiled = re.compile(pattern)
    return lambda line: [slice(*found.span(group)) for found in compiled.finditer(line)]


_wide = _matching(r"\S+(?: \S+)*")
_narrow = _matching(r"(?:[(\[][^()\[\]]{0,80}[)\]]|\S)+(?: \([^()]{0,20}\))?")
_delimited = [_between(delimiter) for delimiter in (r"\|\|?|!!|^!|[│┃║]", r"\t", r"&", r";", r",")]
_html = _matching(_HTML_CELL.pattern, 1)
_SPLITTERS = [(_html, _html), *((split, split) for split in _delimited[:4]), (_wide, _wide), (_wide, _narrow)]
_SPLITTERS += [(_delimited[4], _delimited[4]), (_narrow, _narrow)]


@dataclass(frozen=True, slots=True)
class PrintedRow:
    name: tuple[tuple[str, slice], ...]  # a prefix such as "batch=", and the cell
    cells: tuple[tuple[str, slice, Meaning], ...]  # column, value


def _without_asides(masked: str) -> str:
    return _ASIDE.sub(lambda aside: " " * len(aside[0]), masked)


class Table:
    def __init__(self, columns: list[str], split: Splitter, default: Meaning | None, *, every_column: bool) -> None:
        """`default` is what the title says that the numbers are; `every_column`, that no column is a parameter."""
        self._columns, self._split, self._every_column = columns, split, every_column
        self._default = units.of_label(columns[0]) if re.search(r"\(time in \w+\)", columns[0]) else default
        self._rows: dict[str, PrintedRow | None] = {}

    def row(self, masked: str) -> PrintedRow | None:
        if masked not in self._rows:
            if len(self._rows) > 20_000:
                self._rows.clear()
            self._rows[masked] = self._study(_without_asides(masked))
        return self._rows[masked]

    def fits(self, masked: str) -> bool:
        """Whether a line could be a row, such as one that says OOM where its numbers should be."""
        return len(self._split(_without_asides(masked))) == len(self._columns)

    def _meaning(self, column: str, cell: re.Match[str], label: str, unit: str | None) -> Meaning | None:
        """`unit` is the one that the row gives in a column of its own."""
        words, own = plain(column), units.of_label(column)
        if unit and not cell[2] and (not own.unit if own else words in _STATISTICS):
            return units.with_unit(unit, f"{column} {label}")
        if cell[2]:
            unit = units.canonical(cell[2])
            return None if units.is_junk(column, unit) else units.with_unit(unit, f"{column} {label}")
        if not own and units.is_junk(column, "s" if self._every_column else None):
            return None
        if self._every_column:
            return self._default
        if own:
            return own
        if words == "ops":
            return Meaning("ops/s", "higher")
        if not words or PARAMETER.search(words.replace("p ", "")):
            return None
        if self._default and not cell[1].isdigit() and not re.search(r"[.,]0$", cell[1]):
            return self._default
        return units.of_label(label) if label and words in _STATISTICS else None

    def _study(self, masked: str) -> PrintedRow | None:
        spans = self._split(masked)
        if len(spans) != len(self._columns):
            return None
        name: list[tuple[str, slice]] = []
        cells: list[tuple[str, slice, Meaning]] = []
        named = (
            masked[span]
            for column, span in zip(self._columns, spans, strict=True)
            if units.NAMES_A_UNIT.fullmatch(column)
        )
        unit = next((units.canonical(text) for text in named if UNIT.fullmatch(text)), None)
        for column, span in zip(self._columns, spans, strict=True):
            if unit and units.NAMES_A_UNIT.fullmatch(column):
                continue
            number = _CELL.fullmatch(masked[span])
            label = " ".join(masked[part] for _, part in name)
            if number and (meaning := self._meaning(column, number, label, unit)):
                cells.append((column, slice(span.start + number.start(1), span.start + number.end(1)), meaning))
            elif masked[span] and not cells and _names_a_row(column, is_number=bool(number)):
                name.append((f"{column}=" if number and column else "", span))
        if self._split in (_narrow, *_delimited[3:]) and re.search(r"[:=] |=0", masked):  # a labelled line
            return None
        return PrintedRow(tuple(name), tuple(cells)) if cells else None


def _names_a_row(column: str, *, is_number: bool) -> bool:
    words = plain(column)
    if is_number:
        return bool(words) and not JUNK.search(words) and not re.fullmatch(COUNTER, words)
    return "time in" in words or not (JUNK.search(words) or units.of_label(column) or words in ("date", "dev"))


def is_row_without_results(masked_header: str, masked: str) -> bool:
    """Whether this line, below a possible header, is a first row that failed or a row of units."""
    return bool(_NO_RESULT.search(masked)) and any(
        len(split(masked_header)) == len(split(masked)) > 1 for split in (*_delimited, _wide)
    )


def open_table(header: str, masked_header: str, masked_row: str, title: str, *, is_compare: bool) -> Table | None:
    """The table that starts with these two lines, if they are one."""
    masked_header, row = _without_asides(masked_header), _without_asides(masked_row)
    if re.search(r"[:=] ?0", masked_header) and not is_compare:  # a labelled line
        return None
    for split_header, split_row in _SPLITTERS:
        spans = split_header(masked_header)
        if not spans or len(spans) > _MOST_COLUMNS or (extra := len(split_row(row)) - len(spans)) not in (0, 1):
            continue
        has_index = bool(extra) and split_row in (_wide, _narrow) and bool(re.match(r"0+ ", row))  # as pandas prints
        columns = [""] * has_index + [header[span].replace("\\_", "_") for span in spans]
        if len(columns) < 2 or (not is_compare and any(_CELL.fullmatch(masked_header[span]) for span in spans)):
            continue
        default = units.of_label(title) if title else None
        if is_compare:
            default = Meaning("us", "lower")
        elif has_index and not default and title.endswith(":"):  # Triton's perf_report, whose unit is only in its plot
            default = Meaning(None, "higher" if "perf" in title.lower() else "lower", sure=False)
        table = Table(columns, split_row, default, every_column=is_compare)
        if table.row(masked_row):
            return table
    return None
