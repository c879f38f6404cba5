"""Turn what a visitor types into conditions on the tickets: a number, an address, a date, a commit or words."""

import calendar
import re
from contextlib import suppress
from datetime import date

import sqlalchemy as sa
from dateutil import parser

from bot.search_terms import folded
from bot.tables import tickets

DAY_S = 86400
_THREAD = re.compile(r"(?:.*?([\w.-]+/[\w.-]+))?(?:#|/(?:issues|pull)/)(\d{1,9})(?:[/#?].*)?")
_COMMIT = re.compile(r"(?:.*/commits?/)?([0-9a-f]{7,64})")
_MONTH = f"(?:{'|'.join(calendar.month_abbr[1:]).lower()})[a-z]*\\.?"
_DATE = re.compile(
    rf"\b(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|(?:\d\d? {_MONTH}|{_MONTH} \d\d?),? \d{{4}})\b"
)
Condition = sa.ColumnElement[bool]


def start_of(day: date) -> int:
    return calendar.timegm(day.timetuple())


def _has(word: str) -> Condition:
    return tickets.c.words.contains(word, autoescape=True)


def _on(written: str) -> Condition:
    """`3/4/2026` finds both days that it can mean."""
    starts = set()
    for is_day_first in (False, not written[:4].isdigit()):
        with suppress(ValueError):
            starts.add(start_of(parser.parse(written, dayfirst=is_day_first).date()))
    return sa.or_(_has(written), *(tickets.c.created.between(start, start + DAY_S) for start in starts))


def _matches(word: str) -> Condition:
    if thread := _THREAD.fullmatch(word):
        return sa.and_(tickets.c.number == int(thread[2]), tickets.c.repo == thread[1] if thread[1] else sa.true())
    if re.fullmatch(r"[0-9]{1,6}", word):
        return _has(word) | (tickets.c.number == int(word))
    if commit := _COMMIT.fullmatch(word):
        return _has(word) | tickets.c.commits.contains(f" {commit[1]}")
    return _has(word)


def conditions_for(query: str) -> list[Condition]:
    parts = _DATE.split(folded(query))
    return [*map(_on, parts[1::2]), *map(_matches, " ".join(parts[::2]).split())]
