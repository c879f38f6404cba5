"""Where on the repository's main line each wheel of the index was built from. Git tells, so nothing is downloaded."""

import functools
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from packaging.version import Version

from runner.builds.git import Repository
from runner.formats.problem import Problem

_NIGHTLY = re.compile(r"(\d{4})-(\d\d)-(\d\d) nightly release \(([0-9a-f]{40})\)")
_MOST_NIGHTLIES, _MOST_RELEASES = 1000, 40  # years of PyTorch's


@dataclass(frozen=True)
class Published:
    version: str  # without its flavour
    commit: str  # of the main line. A release is tagged on a branch that starts there
    place: int  # of that commit, counted from the first


class MainLine:
    def __init__(self, repository: Repository, available: Callable[[], Collection[Version]]) -> None:
        """`available` asks the index, which is done only for a repository that has tags or nightlies."""
        self._repository, self._available = repository, available
        self._off_the_line: dict[str, int | None] = {}

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        commits = self._repository.text("rev-list", "--first-parent", "--reverse", self._repository.main).split()
        return {commit: place for place, commit in enumerate(commits)}

    def place_of(self, commit: str) -> int | None:
        """A commit on a branch has the place at which that branch left the main line."""
        if commit in self._places:
            return self._places[commit]
        if commit not in self._off_the_line:
            base = self._repository.merge_base(commit, self._repository.main)
            walk = self._repository.text("rev-list", "--first-parent", "-1000", base).split() if base else []
            self._off_the_line[commit] = next((self._places[one] for one in walk if one in self._places), None)
        return self._off_the_line[commit]

    @functools.cached_property
    def nightly_commits(self) -> dict[int, str]:
        """By date. Each commit of the `nightly` branch names in its subject the commit of main that it copies."""
        branch = self._repository.resolve("nightly") or self._repository.resolve("origin/nightly")
        log = self._repository.log(f"-{_MOST_NIGHTLIES}", "--first-parent", branch) if branch else []
        named = filter(None, (_NIGHTLY.match(commit.message) for commit in reversed(log)))
        return {int("".join(match.groups()[:3])): match[4] for match in named}

    @functools.cached_property
    def wheels(self) -> list[Published]:
        """Oldest first, one for each place. A release counts only where the nightlies do not reach."""
        tagged = dict(list(self._repository.releases().items())[-_MOST_RELEASES:])
        try:
            available = {Version(v.public) for v in self._available()} if tagged or self.nightly_commits else set()
        except Problem:
            return []
        by_place: dict[int, Published] = {}
        for version in sorted(available, key=lambda version: (not version.is_devrelease, version)):
            commit = self.nightly_commits.get(version.dev) if version.dev else tagged.get(version)
            if commit and (place := self.place_of(commit)) is not None:
                by_place.setdefault(place, Published(str(version), [*self._places][place], place))
        nightlies = [place for place, wheel in by_place.items() if Version(wheel.version).is_devrelease]
        covered = range(min(nightlies, default=0), max(nightlies, default=0))
        return [by_place[place] for place in sorted(by_place) if place in nightlies or place not in covered]

    def around(self, commit: str) -> list[Published]:
        """The next wheel at or after the commit's place, and the last one before it."""
        if not self.wheels or (place := self.place_of(commit)) is None:
            return []
        later, earlier = [w for w in self.wheels if w.place >= place], [w for w in self.wheels if w.place < place]
        return later[:1] + earlier[-1:]

    def inside(self, good: str, bad: str) -> list[Published]:
        low, high = (self.place_of(end) if self.wheels else None for end in (good, bad))
        return [wheel for wheel in self.wheels if low is not None and high is not None and low < wheel.place < high]
