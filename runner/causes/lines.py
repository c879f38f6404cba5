"""Which line of one side is which of the other's, and which lines run more often than they did."""

import difflib
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from runner.account.account import Account
from runner.account.charge import Charge
from runner.account.recording import CodePlace, Line, line_of
from runner.causes import thresholds


def _places(account: Account) -> dict[Line, CodePlace]:
    seen = (place for charge in (*account.host, *account.device) for place in charge.path if place.role == "own")
    return {line_of(place): place for place in (*(account.counts or ()), *seen)}


def _edits(before: dict[Line, CodePlace], after: dict[Line, CodePlace]) -> dict[Line, Line]:
    """From a line that is gone to the new one in its function that is most like it."""
    new: dict[tuple[str, str], list[Line]] = defaultdict(list)
    for line in after.keys() - before.keys():
        new[line[:2]].append(line)
    likeness = [
        (difflib.SequenceMatcher(None, old[2], now[2]).ratio() + 0.5 * (before[old].line == after[now].line), old, now)
        for old in before.keys() - after.keys()
        for now in sorted(new[old[:2]])[: thresholds.MOST_EDITS]
    ]
    found: dict[Line, Line] = {}
    for ratio, old, now in sorted(likeness, reverse=True):
        if ratio >= thresholds.LIKE_TEXT and old not in found and now not in found.values():
            found[old] = now
    return found


def _counts_by_text(account: Account) -> dict[Line, float]:
    by_number: dict[tuple[Line, int], float] = defaultdict(float)  # a line's comprehension is part of it
    for place, count in (account.counts or {}).items():
        at = line_of(place), place.line
        by_number[at] = max(by_number[at], count)
    found: dict[Line, float] = defaultdict(float)
    for (line, _), count in by_number.items():
        found[line] += count
    return found


def _differ(*counts: float) -> bool:
    return max(counts) > thresholds.MORE_OFTEN * min(counts)


def _work(line: Line | None) -> Counter[str]:
    """The calls and the arithmetic in a line's text."""
    return Counter(re.findall(r"[\w.]+\(|(?<= )[-+*/@%]{1,2}(?= )", line[2] if line else ""))


def _pieces(wholes: Mapping[Line, Line | None], loose: set[Line], counts: Mapping[Line, float]) -> dict[Line, Line]:
    """From a `loose` line to the one that it was cut from. Each of the `wholes` comes with what remains of it."""
    by_function: dict[tuple[str, str], list[tuple[Line, Counter[str]]]] = defaultdict(list)
    for line in sorted(loose):
        by_function[line[:2]].append((line, _work(line)))
    found: dict[Line, Line] = {}
    for whole, remains in sorted(wholes.items()):
        missing = _work(whole) - _work(remains)
        for line, work in by_function[whole[:2]][: thresholds.MOST_EDITS]:
            is_as_often = not _differ(*(counts.get(one, 0) for one in (line, whole, remains or whole)))
            if work and work <= missing and is_as_often and line not in found:
                found[line], missing = whole, missing - work
    return found


def _rewrites(
    before: dict[Line, CodePlace], after: dict[Line, CodePlace], counts: Mapping[Line, float]
) -> tuple[dict[Line, Line], dict[Line, Line]]:
    """For each side, the line of the after side that a line counts as. One that was split or joined is one line."""
    successors, gone, new = _edits(before, after), before.keys() - after.keys(), after.keys() - before.keys()
    split = _pieces({line: successors.get(line) for line in gone}, new - {*successors.values()}, counts)
    joined_up = {piece: successors.setdefault(whole, piece) for piece, whole in split.items()}
    predecessors = {now: old for old, now in successors.items()}
    wholes = {line: predecessors.get(line) for line in new - split.keys()}
    return successors | _pieces(wholes, gone - successors.keys(), counts), joined_up


def _copies(before: dict[Line, CodePlace], after: dict[Line, CodePlace]) -> dict[Line, Line]:
    """From a line of one script to the same line in the other's."""
    files = {line[0] for line in before} & {line[0] for line in after}
    new = {line[1:]: line for line in after if line[0] not in files}
    return {old: new[old[1:]] for old in before if old[0] not in files and old[1:] in new}


class Lines:
    def __init__(self, accounts: tuple[Account, Account], *, are_versions: bool) -> None:
        """Only two versions of one program have edits. Two variants at most have copies of each other's lines."""
        self._places, self._are_versions = [_places(account) for account in accounts], are_versions
        (before, after), by_text = self._places, [_counts_by_text(account) for account in accounts]
        self._keys = _rewrites(before, after, by_text[0] | by_text[1]) if are_versions else (_copies(before, after), {})
        self._functions = [{line[:2] for line in places} for places in self._places]
        self._has_counts = all(account.counts is not None or not account.host for account in accounts)
        self._counts: list[dict[Line, float]] = [defaultdict(float), defaultdict(float)]
        for keys, counts, own in zip(self._keys, self._counts, by_text, strict=True):
            for line, count in own.items():
                key = keys.get(line, line)
                counts[key] = max(counts[key], count)
        self._most_counts = [max(counts.values(), default=0) for counts in self._counts]
        self._loops = {
            (side, place.file, place.line): place
            for side, places in enumerate(self._places)
            for place in places.values()
            if place.loop == place.line
        }
        self.is_recounted = functools.cache(self._is_recounted)

    def key(self, side: int, place: CodePlace) -> Line:
        return self._keys[side].get(line_of(place), line_of(place))

    def counts(self, key: Line) -> tuple[float | None, float | None]:
        """How often it runs in a round."""
        before, after = (counts.get(key) or None if self._has_counts else None for counts in self._counts)
        return before, after

    def is_edited(self, key: Line) -> bool:
        return self._are_versions and (
            key in self._keys[0].values() or (key in self._places[0]) != (key in self._places[1])
        )

    def _is_recounted(self, key: Line) -> bool:
        return _differ(*(count or 0 for count in self.counts(key)))

    def spot(self, side: int, charge: Charge) -> CodePlace | None:
        """The charge's own line, or the loop that makes that line run more often than the line before the loop."""
        if not (place := charge.place) or not self.is_recounted(key := self.key(side, place)):
            return place
        loop = self._loops.get((side, place.file, place.loop))
        # Another variant has lines of its own, and where one of them runs as often, the looping explains nothing.
        matched = 0 if self._are_versions else thresholds.MORE_OFTEN * self._most_counts[1 - side]
        is_hot = (self.counts(key)[side] or 0) > max(thresholds.IN_A_LOOP, matched)
        return loop if loop and is_hot and self.is_recounted(self.key(side, loop)) else place

    def origin(self, side: int, charge: Charge) -> CodePlace | None:
        """The outermost line that runs more often, or that calls a function which the other side does not."""
        path = [place for place in charge.path if place.role == "own"]
        for at, place in enumerate(path if self._are_versions else ()):
            if at and line_of(place)[:2] not in self._functions[1 - side]:
                return path[at - 1]
            if self.is_recounted(self.key(side, place)):
                return place
        return charge.place
