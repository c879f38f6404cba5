"""What the searches of a job have found. It is added to as they go, so that a stopped job loses nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field

from runner.builds.git import Commit
from runner.compare.comparison import Comparison
from runner.formats.job import Revision
from runner.formats.message import Message
from runner.formats.report import Dependency, Newest, Searched
from runner.search.change import Change
from runner.search.levels import Step, unexplained


@dataclass(eq=False)
class Confirmed:
    """A commit that is slower than its parent."""

    commit: Commit
    pr: int | None
    step: Step
    key: str  # of the metric that `step` is in
    change: Change  # the fewest of its hunks that are known to hold the slowdown
    hunk_share: float | None = None  # of the slowdown, that undoing them was measured to remove
    share_left: float = 1  # of the slowdown, at the slow end
    later: Message | None = None  # what became of it between its commit and the slow end
    inside: list["Confirmed"] = field(default_factory=list)  # for a merge: the culprits on its branch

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


@dataclass
class SearchResults:
    on_change: Callable[[], None] = lambda: None
    confirmed: list[Confirmed] = field(default_factory=list)
    ranges: list[OpenRange] = field(default_factory=list)
    dependencies: list[Dependency] = field(default_factory=list)
    first_slow_version: str | None = None
    newest: list[Newest] = field(default_factory=list)
    searches: list[Searched] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)
    missed_gains: list[Message] = field(default_factory=list)  # that only the fast end's branch has
    commits_left: int = 0  # in the range that is being searched

    @property
    def everyone(self) -> list[Confirmed]:
        return [member for confirmed in self.confirmed for member in confirmed.family()]

    @property
    def culprits(self) -> list[Confirmed]:
        """Those that still cost time at the slow end, largest first."""
        return sorted((found for found in self.everyone if found.size_left), key=lambda found: -found.size_left)
