"""How likely each commit is, before anything is run on it. Hints order the search and never decide it."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from runner.builds.layout import is_native
from runner.kernels.capture import Function
from runner.search import thresholds

Touched = Mapping[str, Collection[str]]  # file -> the functions edited in it
# A commit's score, by the most telling thing that it edits.
_GROWN_FUNCTION, _EXECUTED_FUNCTION, _TOP_OF_EXECUTED_FILE, _IDLE_FUNCTION, _OTHER = 300, 30, 5, 1, 0.1


@dataclass(frozen=True)
class Hints:
    used: Collection[str] = ()  # the files that the repro imported or opened
    profile: Sequence[Function] = ()  # the functions that it executed
    grown: Collection[tuple[str, str]] = ()  # the file and the name of those that it lost time in
    lines: Collection[tuple[str, int]] = ()  # of the slow side, that lost it
    suspects: Collection[str] = ()  # commits that the thread blames, or that last touched those lines
    blames_python: bool = False  # the time was lost outside the generated code

    @functools.cached_property
    def executed(self) -> dict[str, set[str]]:
        """The names of the executed functions and their classes, by file."""
        found: dict[str, set[str]] = {}
        for function in self.profile:
            found.setdefault(function.file, set()).update(function.name.split("."))
        return found

    def _score(self, touched: Touched) -> float:
        scores = [_OTHER]
        for file, functions in touched.items():
            if any((file, name) in self.grown for name in functions):
                scores.append(_GROWN_FUNCTION)
            elif file in self.executed:
                is_executed = any(name in self.executed[file] for name in functions)
                scores.append(
                    _EXECUTED_FUNCTION if is_executed else _IDLE_FUNCTION if functions else _TOP_OF_EXECUTED_FILE
                )
        return max(scores)

    def _reach(self, touched: Touched, *, runs_native_changes: bool) -> float:
        """Whether a commit can have changed anything that ran."""
        if any(map(is_native, touched)) and runs_native_changes:
            return 1
        if all(map(is_native, touched)):
            return thresholds.NEVER_BUILT
        return 1 if not self.used or any(file in self.used for file in touched) else thresholds.UNUSED_FILES

    def weights(self, commits: Mapping[str, Touched], *, runs_native_changes: bool) -> list[float]:
        reaches = [self._reach(touched, runs_native_changes=runs_native_changes) for touched in commits.values()]
        scores = [self._score(touched) * reach for touched, reach in zip(commits.values(), reaches, strict=True)]
        bonus = sum(scores) / max(sum(commit in self.suspects for commit in commits), 1)
        scores = [score + bonus * (commit in self.suspects) for commit, score in zip(commits, scores, strict=True)]
        hinted, even = (1 - thresholds.UNHINTED) / sum(scores), thresholds.UNHINTED / sum(reaches)
        return [score * hinted + reach * even for score, reach in zip(scores, reaches, strict=True)]
