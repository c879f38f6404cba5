"""What became of a confirmed slowdown between its commit and the slow end: it stands, or it was won back."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.builds.git import Repository
from runner.runs.lab import RunFailed
from runner.search.bisect import Stretch, looks_bad
from runner.search.change import Change
from runner.search.levels import Levels, Step
from runner.search.recovery import Recovery, recovery_of, undoing
from runner.search.trials import Gauge, LineTrials
from templates import say


@dataclass(frozen=True)
class Fate:
    note: str | None = None
    recovery: Recovery | None = None
    share_left: float = 1.0


class Fates:
    def __init__(self, gauge: Gauge, trials: LineTrials, ends: Step) -> None:
        self._gauge, self._trials, self._ends = gauge, trials, ends
        self._line, self._last = trials.line, len(trials.line) - 1
        self._spent: set[int] = set()  # drops that an earlier culprit accounts for

    def of_version(self, culprit: Stretch) -> Fate:
        if self._has_the_ends_code(culprit):
            return Fate()
        return self._won_back(self._line[culprit.bad].label, culprit, culprit.step) or Fate()

    def of_commit(self, repository: Repository, culprit: Stretch, change: Change) -> Fate:
        """`culprit` is the commit of `change`, or the merge that brought it."""
        if culprit.bad == self._last:
            return Fate()
        if self._commit(culprit.bad) != change.commit:  # the merge may bring other slowdowns too
            culprit = replace(culprit, step=undoing(change.step.size.mean, change.step, culprit.step))
        if at_end := change.at(repository, self._commit(self._last)):
            return self._of_kept_lines(culprit, at_end)
        if not change.at(repository, self._commit(culprit.bad)):  # they changed before the merge
            return self._won_back(change.label, culprit, change.step) or Fate()
        rewrites = self._rewrites(repository, culprit, change)
        if fate := self._won_back(change.label, culprit, change.step, rewrites):
            return fate
        untried = self._trials.out_of_time()
        if untried and change.is_reverted_at(repository, self._commit(self._last)):
            return Fate(say("reverted", culprit=change.label, ratio=math.exp(change.step.size.mean)), share_left=0)
        return Fate(say("rewritten", culprit=change.label, by=self._line[rewrites[0]].label, untried=untried))

    def _commit(self, point: int) -> str:
        return self._line[point].commit or ""

    def _of_kept_lines(self, culprit: Stretch, at_end: Change) -> Fate:
        """The lines are still there, but a fix elsewhere may have made them harmless."""
        gauge, label, end = self._gauge, at_end.label, self._trials.build_at(self._last)
        if not at_end.can_undo or self._has_the_ends_code(culprit) or self._trials.out_of_time():
            return Fate()
        gauge.comparer.lab.tell(say("undoing", culprit=label, revision=end.revision.label))
        undone = at_end.undone_in(end)
        expected = undoing(at_end.share * at_end.step.size.mean, at_end.step, self._ends)
        try:
            if self._changes_the_code(culprit) and gauge.fingerprint(undone) != gauge.fingerprint(end):
                return Fate()
            if looks_bad(Levels(expected), lambda: gauge.cost(undone)) is False:
                return Fate()
        except RunFailed:
            return self._won_back(label, culprit, at_end.step) or Fate()
        if (fate := self._won_back(label, culprit, at_end.step)) or self._trials.out_of_time():
            return fate or Fate()
        try:
            win = expected.size.mean
            is_idle = gauge.compare(undone, end, win, is_hunch=True).size.interval[1] < win / 2
        except RunFailed:
            is_idle = False
        return Fate(say("not_enough_at_the_end", culprit=label, end=end.revision.label) if is_idle else None)

    def _codes(self, *points: int) -> list[str | None]:
        return [self._trials.known_code(point) for point in points]

    def _changes_the_code(self, culprit: Stretch) -> bool:
        before, after = self._codes(culprit.good, culprit.bad)
        return bool(before and after and before != after)

    def _has_the_ends_code(self, culprit: Stretch) -> bool:
        return self._changes_the_code(culprit) and self._codes(culprit.good, culprit.bad) == self._codes(0, self._last)

    def _rewrites(self, repository: Repository, culprit: Stretch, change: Change) -> list[int]:
        """The first point that changes the culprit's lines, and any that says that it reverts the commit."""
        later = range(culprit.bad + 1, self._last + 1)
        first = bisect.bisect_left(
            later, True, hi=len(later) - 1, key=lambda at: not change.at(repository, self._commit(at))
        )
        span = f"{self._commit(culprit.bad)}..{self._commit(self._last)}"
        mentions = repository.log("--first-parent", "-E", "-i", f"--grep=revert.*{change.commit}", span)
        reverts = {found.sha for found in mentions}
        return sorted({later[first], *(at for at in later if self._commit(at) in reverts)})

    def _won_back(self, label: str, culprit: Stretch, own: Step, rewrites: Sequence[int] = ()) -> Fate | None:
        """`own` is the culprit against its parent."""
        if not (found := recovery_of(self._trials, culprit, rewrites, self._last)) or found.fast in self._spent:
            return None
        if not found.is_more_than(own):
            self._spent.add(found.fast)
        left, ratio = found.share_left(own, self._ends), math.exp(own.size.mean)
        where = {"by": self._line[found.fast].label, "is_exact": found.fast - found.slow == 1}
        return Fate(say("won_back", culprit=label, ratio=ratio, left=left, **where), found, left)
