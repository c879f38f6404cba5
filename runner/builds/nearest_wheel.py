"""Overlay each commit on the nearest wheel that it fits.

A commit's Python needs the names that its own native code defines, and those change from one day to the next.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from runner.builds.build import Build, Recipe
from runner.builds.git import Repository
from runner.builds.layout import is_native
from runner.builds.main_line import MainLine, Published
from runner.builds.overlay import Overlay
from runner.formats.job import Revision
from runner.formats.problem import Problem

# Older Python lacks three to six times fewer names on newer native code than the other way round.
_COST_OF_AN_EARLIER_WHEEL = 3


class Fit(IntEnum):
    NONE = 0
    IMPORTS = 1
    WORKS = 2  # for torch, it also compiles


@dataclass(frozen=True)
class FitCheck:
    fit: Fit
    error: str = ""


class NearestWheel(Recipe):
    runs_native_changes = False

    def __init__(
        self,
        repository: Repository,
        line: MainLine,
        overlay_on: Callable[[str | None], Overlay],
        check: Callable[[Build], FitCheck],
        tried_first: Sequence[str | None],
    ) -> None:
        """A wheel is named by its version. None stands for whatever the measured environment has installed."""
        self._repository, self.line, self._check, self._tried_first = repository, line, check, tried_first
        self._overlay_on = functools.cache(overlay_on)
        self._unavailable: set[str | None] = set()

    def _distance(self, wheel: Published, commit: str) -> int:
        native = sum(map(is_native, self._repository.changed(wheel.commit, commit)))
        return native * (_COST_OF_AN_EARLIER_WHEEL if wheel.place < (self.line.place_of(commit) or 0) else 1)

    def candidates(self, *commits: str) -> Iterator[Overlay]:
        """The likeliest first. A wheel is fetched only when it is reached."""

        def versions() -> Iterator[str | None]:
            yield from self._tried_first
            near = dict.fromkeys(wheel for commit in reversed(commits) for wheel in self.line.around(commit))
            by_distance = sorted(near, key=lambda wheel: sum(self._distance(wheel, commit) for commit in commits))
            yield from (
                version for version in (*(w.version for w in by_distance), None) if version not in self._tried_first
            )

        for version in versions():
            try:
                yield from [] if version in self._unavailable else [self._overlay_on(version)]
            except Problem:
                self._unavailable.add(version)

    def _fit(self, overlay: Overlay, revision: Revision) -> FitCheck:
        """What runs on its own native code needs no check."""
        build = overlay.make(revision)
        return FitCheck(Fit.WORKS) if build.exact and build.wheel else self._check(build)

    def one_for(self, *revisions: Revision) -> Overlay:
        """The nearest wheel that all of them work on, else one that they import on."""
        tried: list[tuple[FitCheck, Overlay]] = []
        for overlay in self.candidates(*(revision.commit or "" for revision in revisions)):
            checks = (self._fit(overlay, revision) for revision in sorted(revisions, key=overlay.native_changes)[::-1])
            if not (misfit := next((check for check in checks if check.fit < Fit.WORKS), None)):
                return overlay
            tried.append((misfit, overlay))
        best, overlay = max(tried, key=lambda pair: pair[0].fit)
        if best.fit and all(self._fit(overlay, revision).fit for revision in revisions):
            return overlay
        wheels = [overlay.wheel for _, overlay in tried if overlay.wheel]
        raise Problem("does_not_fit", labels=[r.label for r in revisions], wheels=wheels, error=best.error)

    def make(self, revision: Revision) -> Build:
        return self.one_for(revision).make(revision)

    def for_both(self, before: Revision, after: Revision) -> Recipe:
        try:
            return self.one_for(before, after)
        except Problem:
            return self
