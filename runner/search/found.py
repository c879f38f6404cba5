"""What the searches of a job have found. Findings are only ever added, so a stopped job loses nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from runner.builds.git import Commit
from runner.compare.comparison import Comparison
from runner.formats.job import Revision
from runner.formats.message import Message
from runner.formats.report import Dependency, Newest, Searched
from runner.search.change import Change
from runner.search.levels import Step, unexplained


@dataclass(frozen=True, eq=False)
class Confirmed:
    """A commit that is slower than its parent. A later finding about the same commit takes its place."""

    commit: Commit
    pr: int | None
    step: Step
    key: str  # of the metric that `step` is in
    change: Change  # the fewest of its hunks that are known to hold the slowdown
    hunk_share: float | None = None  # of the slowdown, that undoing them was measured to remove
    share_left: float = 1  # of the slowdown, at the slow end
    later: Message | None = None  # what became of it between its commit and the slow end
    is_rewritten: bool = False  # the slow end has other lines in the place of its hunks
    at_the_end: Change | None = None  # otherwise those hunks, among the lines that the slow end has around them
    merge: str | None = None  # the commit that brought its branch
    inside: tuple["Confirmed", ...] = ()  # for a merge: the culprits on its branch, as `SearchResults` gathers them

    @property
    def comparison(self) -> Comparison:
        assert self.step.comparison
        return self.step.comparison

    @property
    def size_left(self) -> float:
        """At the slow end, in logs. A merge answers only for what its branch does not explain."""
        own = unexplained(self.step, [(inner.step, 1) for inner in self.inside]) if self.inside else self.step.size.mean
        return own * self.share_left

    def family(self) -> list["Confirmed"]:
        return [self, *(member for inner in self.inside for member in inner.family())]


@dataclass(frozen=True)
class OpenRange:
    good: Revision
    bad: Revision
    reason: Message | None  # None where the job was stopped
    size: int | None = None


@dataclass(frozen=True)
class Refuted:
    """These commits were confirmed for a slowdown that did not hold under a second tuning."""

    commits: frozenset[str]


@dataclass(frozen=True)
class FirstSlow:
    version: str


@dataclass(frozen=True)
class MissedGain:
    """A speed-up that only the fast end's branch has."""

    message: Message


@dataclass(frozen=True)
class Left:
    commits: int  # in the range that is being searched


SearchFinding = (
    Confirmed | Refuted | OpenRange | FirstSlow | MissedGain | Left | Dependency | Newest | Searched | Message
)
Kind = TypeVar("Kind")


class SearchLog(Protocol):
    def add(self, *findings: SearchFinding) -> None: ...

    @property
    def results(self) -> "SearchResults": ...


def amended(log: SearchLog, culprit: Confirmed, **changes: Any) -> Confirmed:
    log.add(newer := replace(log.results.latest(culprit), **changes))
    return newer


@dataclass(frozen=True)
class SearchResults:
    """What some findings come to."""

    findings: Sequence[object]

    def of(self, kind: type[Kind]) -> list[Kind]:
        return [finding for finding in self.findings if isinstance(finding, kind)]

    @property
    def confirmed(self) -> list[Confirmed]:
        """Those of the main line, in the order in which they were found."""
        known: dict[str, Confirmed] = {}
        for finding in self.findings:
            if isinstance(finding, Confirmed):
                known[finding.commit.sha] = finding
            elif isinstance(finding, Refuted):
                known = {sha: one for sha, one in known.items() if sha not in finding.commits}

        def brought_by(merge: str | None) -> tuple[Confirmed, ...]:
            return tuple(replace(one, inside=brought_by(sha)) for sha, one in known.items() if one.merge == merge)

        return list(brought_by(None))

    @property
    def everyone(self) -> list[Confirmed]:
        return [member for confirmed in self.confirmed for member in confirmed.family()]

    @property
    def culprits(self) -> list[Confirmed]:
        """Those that still cost time at the slow end, largest first."""
        return sorted((found for found in self.everyone if found.size_left), key=lambda found: -found.size_left)

    def latest(self, culprit: Confirmed) -> Confirmed:
        return next(one for one in self.everyone if one.commit.sha == culprit.commit.sha)
