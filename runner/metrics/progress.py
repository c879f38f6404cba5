"""Timings that tools print beside a script's own: tqdm's progress bars, and the rows of torch's profiler."""

import re
from collections.abc import Iterator, Sequence

BAR, SELF_TIME = "(progress bar)", "(self"
_BAR = re.compile(
    r"(?:^|(?<=\]))([^|\[\]]{0,80}?):? *(?:\d+%\|[^\[]{0,200}|\d+it )\[[^\]]{0,30}?, *(\d+\.\d+)(it/s|s/it)"
)
_PREPARING = re.compile(r"(?i)load|fetch|\bmap\b|extract|split|resolv")
_DURATION = re.compile(r"(\d+\.\d+)(us|ms|s)")


def last_rate(line: str) -> tuple[str, str, str] | None:
    """A bar's name, rate and unit as it was last drawn. A bar for loading something is left out."""
    label, number, unit = (_BAR.findall(line) or [("", "", "")])[-1]
    name = " ".join((re.sub(r"[\d/]+", "", label).strip(), BAR)).strip()
    return (name, number, unit) if number and not _PREPARING.search(label) else None


def self_times(columns: Sequence[str], cells: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """The name, number and unit of each time in a row that an operator spent by itself."""
    for column, cell in zip(columns, cells, strict=False):
        if len(columns) == len(cells) and re.fullmatch(r"Self \w+", column) and (found := _DURATION.fullmatch(cell)):
            yield f"{cells[0]} {SELF_TIME} {column[5:]})", found[1], found[2]
