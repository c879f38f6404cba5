"""One pass over an output, handing each line to the reader of its form."""

import ast
import json
import re
from contextlib import suppress

from runner.formats import units
from runner.formats.problem import Problem
from runner.formats.text import tidy
from runner.formats.units import Meaning
from runner.metrics import durations, lines, progress, records, tables
from runner.metrics.readings import FEW_REPEATS, MOST_CASES, Readings

LARGEST_OUTPUT = 16 * 2**20
_LONGEST_LINE = 2000  # longer lines are data, not results; JSON is exempt
_MOST_STUDIES = 50_000
_MASK = bytes.maketrans(b"123456789", b"000000000")
_COMPARE_TITLE = re.compile(r"\[-{2,} ?(.*?) ?-{2,}\]")
_TIMER_VALUE = re.compile(r"\s+(?:Median: +)?0[0.,]* [mµun]?s\s*")
_STATEMENT = re.compile(r"`([^`]+)`: (\d+\.\d+) us")
_A_TIME = re.compile(r"0 ?[mµun]?s\b")
_NOT_A_NUMBER = re.compile(r"(?i)(?<![^\s:=])-?(nan|inf)\b ?(\S*)")
_SETTING = re.compile(r"\s*[A-Za-z][\w ]{0,30}[:=] *\S")
_JSON = json.JSONDecoder()
_UNREADABLE = (ValueError, RecursionError, SyntaxError, MemoryError, TypeError)


class _Reader:
    def __init__(self) -> None:
        self.found, self.bare = Readings(), Readings()
        self._studies: dict[str, lines.Study] = {}
        self._section = self._title = self._group = ""
        self._header: tuple[str, str] | None = None
        self._table: tables.Table | None = None
        self._no_tables: set[tuple[str, str]] = set()
        self._compare_start: int | None = None
        self._timer: list[str] | None = None
        self._profile: list[str] | None = None  # the columns of the profiler's table
        self._series: dict[str, tuple[int, str]] = {}  # by name: its last counter, and its section
        self._timeits = 0
        self._rates: dict[str, tuple[str, str]] = {}  # of progress bars

    def take(self, piece: str) -> None:
        masks = piece.encode().translate(_MASK).decode().split("\n")
        known: dict[str, lines.Study] = {}  # forms read since the last line that could have changed what they mean
        for line, masked in zip(piece.split("\n"), masks, strict=True):
            if study := known.get(masked):
                self._add_finds(line, study)
            elif masked and not masked.isspace():
                self._line(line, masked)
                study = self._studies.get(masked)
                if study and study.finds and masked[-1] != "}" and self._is_between_reports():
                    known[masked] = study
                elif known:
                    known.clear()

    def readings(self) -> Readings:
        """Numbers with no unit and no telling label count only where there are no others. Progress bars come last."""
        found = self.found if len(self.found) else self.bare
        if (
            1 < found.names.count("") == len(found) <= FEW_REPEATS
            and found is self.bare
            and len(set(found.sections)) == 1
        ):
            found.names = [f"number {place + 1}" for place in range(len(found))]
        for name, (number, unit) in [] if len(found) else list(self._rates.items())[-FEW_REPEATS:]:
            found.add(name, "", number, Meaning(unit, "higher" if unit == "it/s" else "lower"))
        found.not_numbers, found.limits = self.found.not_numbers, self.found.limits
        found.finish()
        return found

    def _is_between_reports(self) -> bool:
        in_torchs = self._profile is not None or self._timer is not None or self._compare_start is not None
        return not (self._table or self._header or in_torchs)

    def _line(self, line: str, masked: str) -> None:
        if masked[-1] == "}" and self._is_record(line):
            return
        if len(line) > _LONGEST_LINE:
            if _A_TIME.search(masked):
                self.found.limits.add("line_length")
            return
        if ("it/s" in line or "s/it" in line) and (rate := progress.last_rate(line)):
            self._rates[rate[0]] = rate[1:]
        if lost := _NOT_A_NUMBER.search(line):
            self._note_not_a_number(lost)
        if self._table and (row := self._table.row(masked)):
            if not (self._header and self._opens_table(line, masked)):  # a line between two rows may head a new table
                self._header = None
                self._add_row(line, row)
        elif not self._is_special(line, masked):
            self._ordinary(line, masked)

    def _note_not_a_number(self, lost: re.Match[str]) -> None:
        """The line is studied with a number in that place, to learn whether it would have been a metric."""
        line = lost.string[: lost.start()] + "0.0" + lost.string[lost.end(1) :]
        for find in lines.study(line.encode().translate(_MASK).decode()).finds:
            if find.value.start == lost.start() and len(self.found.not_numbers) < _MOST_STUDIES:
                self.found.not_numbers[lines.text_of(line, find.name) or "time"] = lost[1]

    def _is_record(self, line: str) -> bool:
        text = line[line.find("{") :]
        try:
            is_python = text.startswith("{'") and len(text) < _LONGEST_LINE
            record, end = (ast.literal_eval(text), len(text)) if is_python else _JSON.raw_decode(text)
            if end == len(text):
                records.add_values(self.found, record)
        except _UNREADABLE:
            return False
        return end == len(text)

    def _is_special(self, line: str, masked: str) -> bool:
        """perfbot's own clocks, and the parts of torch's reports that span lines."""
        if timed := _STATEMENT.fullmatch(line):
            self.found.add(timed[1], self._section, timed[2], Meaning("us", "lower"))
        elif self._timer is not None:
            if _TIMER_VALUE.fullmatch(masked):
                *_, number, unit = line.split()
                name = " ".join(self._timer).partition("setup:")[0].strip()[:120]
                self.found.add(name, self._section, number, Meaning(units.canonical(unit), "lower"))
            self._timer = (
                None if _TIMER_VALUE.fullmatch(masked) or len(self._timer) > 60 else [*self._timer, line.strip()]
            )
        elif "Measurement object at" in line:
            self._timer = []
        elif "Self CPU" in line or self._profile is not None:
            is_inside = "time total" not in line and ("Self CPU" in line or "%" in line or "---" in line)
            cells = re.split(r" {2,}", line.strip())
            self._profile = None if not is_inside else cells if "Self CPU" in line else self._profile
            for name, number, unit in progress.self_times(self._profile or [], cells):
                self.found.add(name, self._section, number, Meaning(unit, "lower"))
            return is_inside
        elif masked[0] == "[" and (title := _COMPARE_TITLE.fullmatch(line.strip())):
            self._section, self._table, self._header = title[1], None, None
            self._compare_start = len(self.found) if self._compare_start is None else self._compare_start
        elif self._compare_start is None:
            return False
        elif group := re.match(r"(\d+ threads): -", line):
            self._group = group[1]
        elif footer := re.match(r"Times are in \w+ \((\w+)\)", line):
            start, meaning = self._compare_start, Meaning(units.canonical(footer[1]), "lower")
            self.found.meanings[start:] = [meaning] * (len(self.found) - start)
            self._compare_start, self._table, self._group = None, None, ""
        else:
            return False
        return True

    def _add_row(self, line: str, row: tables.PrintedRow) -> None:
        name = " ".join([self._group, *[prefix + line[span].removesuffix(".0") for prefix, span in row.name]]).strip()
        for column, span, meaning in row.cells:
            self.found.add(f"{name} / {column}" if name else column, self._section, line[span], meaning)

    def _opens_table(self, line: str, masked: str) -> bool:
        if not self._header or "0" not in masked or (self._header[1], masked) in self._no_tables:
            return False
        table = tables.open_table(*self._header, masked, self._title, is_compare=self._compare_start is not None)
        if not (table and (row := table.row(masked))):
            if len(self._no_tables) < _MOST_STUDIES:
                self._no_tables.add((self._header[1], masked))
            return False
        self._table, self._header = table, None
        self._section = self._section if self._compare_start is not None else self._title.strip("-=: ")
        self._add_row(line, row)
        return True

    def _ordinary(self, line: str, masked: str) -> None:
        if (study := self._studies.get(masked)) is None:
            if tables.RULE.fullmatch(masked):
                return
            if len(self._studies) > _MOST_STUDIES:
                self._studies.clear()
            study = self._studies[masked] = lines.study(masked)
        if self._header and self._opens_table(line, masked):
            return
        if study.finds:
            self._header = None
            self._add_finds(line, study)
        elif study.bare:
            self.bare.add(
                lines.text_of(line, study.heading or ()),
                self._section,
                line[study.bare],
                Meaning(None, "lower", sure=False),
            )
        elif self._compare_start is not None:
            self._header = self._header or (line, masked)
        else:
            if self._header and tables.is_row_without_results(self._header[1], masked):
                return
            self._title = self._header[0].strip() if self._header and len(self._header[0]) < 100 else ""
            self._header = line, masked
            self._table = self._table if self._table and self._table.fits(masked) else None
            if study.heading and not self._table:
                # Settings that stand in a row, such as `Backend: sdpa` and `Shape: 1x880`, head a result together.
                heading, continues = (
                    lines.text_of(line, study.heading),
                    _SETTING.match(self._title) and _SETTING.match(line),
                )
                self._section = f"{self._section}, {heading}"[-200:] if continues else heading

    def _add_finds(self, line: str, study: lines.Study) -> None:
        if study.is_cut:
            self.found.limits.add("numbers_in_a_line")
        count = int(line[study.counter].replace(",", "")) if study.counter else None
        for find in study.finds:
            name = lines.text_of(line, find.name) if find.fixed_name is None else find.fixed_name
            section = self._section
            if name == "per loop":  # each %timeit is a statement of its own
                self._timeits += 1
                name = f"timeit {self._timeits}"
            elif count is not None:  # a series goes on for as long as its counter rises, whatever is printed between
                last, started_in = self._series.get(name, (count, section))
                section = started_in if count > last else section
                self._series[name] = count, section
            self.found.add(name, section, line[find.value], find.meaning)
            if study.settings and len(self.found) <= MOST_CASES:
                self.found.settings[len(self.found) - 1] = lines.text_of(line, study.settings)


def read(text: str) -> Readings:
    if len(text) > LARGEST_OUTPUT:
        raise Problem("output_too_large", limit=LARGEST_OUTPUT)
    reader, text = _Reader(), tidy(text)
    if not _is_document(text, reader):
        start = 0
        while start < len(text):  # in pieces, to keep no second copy of the whole
            end = text.find("\n", start + 2**18) + 1 or len(text)
            reader.take(durations.in_seconds(durations.with_units_attached(text[start:end])))
            start = end
    return reader.readings()


def _is_document(text: str, reader: _Reader) -> bool:
    """JSON that spans lines: the whole output, or its end."""
    start = re.match(r"\s*+(?=[{\[])", text) or re.search(r"\n(?=[{\[]\n)", text)
    with suppress(*_UNREADABLE):
        if start:
            records.add_values(reader.found, json.loads(text[start.end() :]))
            return not text[: start.end()].strip()
    return False
