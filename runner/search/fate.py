"""What became of a confirmed slowdown between its commit and the slow end: it stands, or it was won back."""

import bisect
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from runner.builds.git import Repository
from runner.measure.lab import RunFailed
from runner.search.bisect import Stretch, looks_bad
from runner.search.culprit import Change
from runner.search.levels import Levels, Step
from runner.search.recovery import Recovery, recovery_of, spread
from runner.search.trials import Gauge, LineTrials
from templates import say


@dataclass(frozen=True)
class Fate:
    note: str | None = None
    recovery: Recovery | None = None
    share_left: float = 1.0


def least_win(slowdown: Step, size: float, ends: Step) -> float:
    """What undoing `size` of a slowdown wins at the slow end, in logs, whether it adds to the time or multiplies it."""
    added = -math.expm1(-size) * math.exp(statistics.median(slowdown.after) - statistics.median(ends.after))
    return min(size, -math.log1p(-added)) if added < 1 else size


class Fates:
    def __init__(self, gauge: Gauge, trials: LineTrials, ends: Step) -> None:
        self._gauge, self._trials, self._ends = gauge, trials, ends
        self._line, self._last = trials.line, len(trials.line) - 1

    def of_version(self, culprit: Stretch) -> Fate:
        if self._has_the_ends_code(culprit):
            return Fate()
        return self._won_back(self._line[culprit.bad].label, culprit) or Fate()

    def of_commit(self, repository: Repository, culprit: Stretch, change: Change) -> Fate:
        if culprit.bad == self._last:
            return Fate()
        label = change.commit[:7]
        if at_end := change.at(repository, self._line[-1].commit or ""):
            return self._of_kept_lines(label, culprit, at_end)
        rewrites = self._rewrites(repository, culprit, change)
        reverts = [at for at in rewrites if change.is_reverted_at(repository, self._line[at].commit or "")]
        return self._won_back(label, culprit, rewrites, reverts) or Fate(
            say("rewritten", culprit=label, by=self._line[rewrites[0]].label, untried=self._trials.out_of_time())
        )

    def _of_kept_lines(self, label: str, culprit: Stretch, at_end: Change) -> Fate:
        """The lines are still there, but a fix elsewhere may have made them harmless."""
        gauge, end = self._gauge, self._trials.build_at(self._last)
        if not at_end.can_undo or self._has_the_ends_code(culprit) or self._trials.out_of_time():
            return Fate()
        undone, win = at_end.undone_in(end), least_win(culprit.step, at_end.size, self._ends)
        gauge.comparer.lab.tell(say("undoing", culprit=label, revision=end.revision.label))
        expected = Step("slower", [cost - win for cost in self._ends.after], self._ends.after)
        try:
            if self._changes_the_code(culprit) and gauge.fingerprint(undone) != gauge.fingerprint(end):
                return Fate()
            if looks_bad(Levels(expected), lambda: gauge.cost(undone)) is False:
                return Fate()
        except RunFailed:
            return self._won_back(label, culprit) or Fate()
        if (fate := self._won_back(label, culprit)) or self._trials.out_of_time():
            return fate or Fate()
        try:
            is_idle = gauge.compare(undone, end, win, is_hunch=True).size.interval[1] < win / 2
        except RunFailed:
            is_idle = False
        return Fate(say("not_enough_at_the_end", culprit=label, end=end.revision.label) if is_idle else None)

    def _codes(self, culprit: Stretch) -> list[str | None]:
        return [self._trials.known_code(point) for point in (culprit.good, culprit.bad)]

    def _changes_the_code(self, culprit: Stretch) -> bool:
        before, after = self._codes(culprit)
        return bool(before and after and before != after)

    def _has_the_ends_code(self, culprit: Stretch) -> bool:
        whole = Stretch(0, self._last, self._ends)
        return self._changes_the_code(culprit) and self._codes(culprit) == self._codes(whole)

    def _rewrites(self, repository: Repository, culprit: Stretch, change: Change) -> list[int]:
        """The first point that changes the culprit's lines, and any that says that it reverts the commit."""
        later = range(culprit.bad + 1, self._last + 1)
        first = bisect.bisect_left(
            later, True, hi=len(later) - 1, key=lambda at: not change.at(repository, self._line[at].commit or "")
        )
        span = f"{self._line[culprit.bad].commit}..{self._line[-1].commit}"
        mentions = repository.log("--first-parent", "-E", "-i", f"--grep=revert.*{change.commit}", span)
        reverts = {found.sha for found in mentions}
        return sorted({later[first], *(at for at in later if self._line[at].commit in reverts)})

    def _won_back(
        self, label: str, culprit: Stretch, rewrites: Sequence[int] = (), reverts: Sequence[int] = ()
    ) -> Fate | None:
        if not (found := recovery_of(self._trials, culprit, rewrites, spread(culprit.bad, self._last))):
            return None
        # On top of another slowdown, a whole revert wins back a smaller ratio than the commit lost.
        left = 0 if found.fast in reverts else found.share_left(culprit.step, self._ends)
        ratio, by = math.exp(culprit.step.size.mean), self._line[found.fast].label
        return Fate(say("won_back", culprit=label, ratio=ratio, by=by, left=left), found, left)
