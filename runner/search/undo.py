"""Narrow a confirmed commit to the fewest hunks whose undoing restores the speed."""

import statistics
from collections.abc import Sequence

from runner.formats.events import Stage
from runner.formats.message import Message
from runner.runs.runs import RunFailed
from runner.search import hunks
from runner.search.change import Change
from runner.search.found import Confirmed, SearchLog, amended
from runner.search.hints import Hints
from runner.search.hunks import Edit
from runner.search.levels import Levels, looks_bad
from runner.search.timing import TimingSignal

_MOST_ROUNDS, _MOST_ALONE = 2, 3  # of untimed runs side by side, and of hunks that are then timed one by one


def can_undo(culprit: Confirmed) -> bool:
    """Whether hunks can be undone without compiling."""
    return bool(culprit.change.edits) and culprit.comparison.sides[1].build.kind in ("checkout", "overlay")


def _guesses(change: Change, hints: Hints) -> list[list[Edit]]:
    """Ever larger sets of hunks that may hold the slowdown: by the lines that lost time, by what ran, and by file."""
    used = [edit for edit in change.edits if edit.file in hints.used]
    around: dict[Edit, set[str]] = {}
    for file in {edit.file for edit in used}:
        edits = [edit for edit in used if edit.file == file]
        around |= zip(edits, hunks.functions_around(change.texts[file], edits), strict=True)
    ran = [edit for edit in used if not around[edit] or around[edit] & hints.executed.get(edit.file, set())]
    grown_files = {file for file, _ in hints.grown}
    at_fault = [e for e in used if any(file == e.file and e.start < line <= e.end for file, line in hints.lines)]
    guesses = [at_fault, [edit for edit in ran if edit.file in grown_files], ran if hints.profile else [], used]
    return [
        guess for at, guess in enumerate(guesses) if 0 < len(guess) < len(change.edits) and guess not in guesses[:at]
    ]


def _by_their_code(culprit: Confirmed, guesses: Sequence[Sequence[Edit]], timing: TimingSignal) -> list[list[Edit]]:
    """Undo each hunk by itself, side by side and untimed. One that leaves the generated code as it is has no part."""
    edits = max((guess for guess in guesses if len(guess) <= _MOST_ROUNDS * timing.runs.width), key=len, default=())
    if min(len(edits), timing.runs.width) <= _MOST_ALONE or not timing.code.differs_in(culprit.comparison):
        return []
    good, bad = map(timing.code.of, culprit.comparison.first)
    builds = [culprit.change.only([edit]).undone_in(culprit.comparison.sides[1].build) for edit in edits]
    marks = dict(zip(edits, timing.code.marks(builds), strict=True))
    working = sorted((edit for edit in edits if marks[edit] not in (bad, None)), key=lambda edit: marks[edit] != good)
    changing = [edit for edit in edits if marks[edit] != bad]
    return [*([edit] for edit in working[:_MOST_ALONE]), *([changing] if 1 < len(changing) < len(edits) else [])]


def narrow_to_hunks(culprit: Confirmed, timing: TimingSignal, hints: Hints, log: SearchLog) -> None:
    """Each set that works is noted at once, so that a stopped job keeps the best one so far."""
    whole, build, levels = culprit.change, culprit.comparison.sides[1].build, Levels(culprit.step)
    if not can_undo(culprit) or (whole.is_whole and len(whole.edits) == 1):
        return
    timing.runs.tell(Stage(Message("undoing_hunks", culprit=build.revision.label)))

    def restores(edits: Sequence[Edit]) -> bool:
        undone, costs = whole.only(edits).undone_in(build), list[float]()

        def measure() -> float:
            costs.append(timing.cost(undone))
            return costs[-1]

        try:
            if looks_bad(levels, measure, most=2 if levels.is_clear else 5) is not False:
                return False
        except RunFailed:
            return False
        share = min((levels.bad - statistics.median(costs)) / levels.gap, 1)
        amended(log, culprit, change=whole.only(edits), hunk_share=share if levels.is_clear else None)
        return True

    guesses = _guesses(whole, hints)
    kept = next(filter(restores, [*_by_their_code(culprit, [*guesses, whole.edits], timing), *guesses]), whole.edits)
    files = hunks.fewest(
        list(dict.fromkeys(edit.file for edit in kept)), lambda some: restores([e for e in kept if e.file in some])
    )
    hunks.fewest([edit for edit in kept if edit.file in files], restores)
    culprit = log.results.latest(culprit)
    if culprit.change is not whole and culprit.hunk_share is None:  # a run or two cannot tell a small change from noise
        try:
            undoing = timing.compare(culprit.change.undone_in(build), build, levels.gap)
        except RunFailed:
            undoing = None
        if undoing and undoing.verdict == "slower":
            amended(log, culprit, hunk_share=min(undoing.size.mean / culprit.step.size.mean, 1))
        else:
            amended(log, culprit, change=whole)
