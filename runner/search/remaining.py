"""How much of a confirmed slowdown remains at the slow end. A bisection takes any step up, even one that was fixed."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.builds.git import Repository
from runner.formats.events import Stage
from runner.formats.message import Message
from runner.runs.runs import RunFailed
from runner.search import thresholds
from runner.search.bisect import Broken, Stretch
from runner.search.change import Change
from runner.search.found import Confirmed
from runner.search.levels import Levels, Step, looks_bad
from runner.search.line import Line
from runner.search.recovery import Recovery, recovery_of, undoing
from runner.search.undo import can_undo


@dataclass(frozen=True)
class RemainingSlowdown:
    note: Message | None = None
    recovery: Recovery | None = None
    share: float = 1.0
    at_the_end: Change | None = None  # a commit's hunks, unless the slow end has other lines in their place


_ALL = RemainingSlowdown()


class SlowEndCheck:
    def __init__(self, line: Line, ends: Step) -> None:
        self._line, self._timing, self._ends = line, line.timing, ends
        self._credited: set[int] = set()  # drops that an earlier culprit accounts for

    def of_version(self, found: Stretch) -> RemainingSlowdown:
        if self._has_the_ends_code(found.step):
            return _ALL
        return self._won_back(self._line.label(found.bad), found, found.step) or _ALL

    def of_commit(self, repository: Repository, found: Stretch, culprit: Confirmed) -> RemainingSlowdown:
        """`found` is the culprit's place on the line, or that of the merge that brought it."""
        at_end = culprit.change.at(repository, self._line.commit(self._line.last))
        return replace(self._of_lines(repository, found, culprit, at_end), at_the_end=at_end)

    def _of_lines(
        self, repository: Repository, found: Stretch, culprit: Confirmed, at_end: Change | None
    ) -> RemainingSlowdown:
        line, label, own = self._line, culprit.commit.sha[:7], culprit.step
        if found.bad == line.last:
            return _ALL
        if line.commit(found.bad) != culprit.commit.sha:  # the merge may bring other slowdowns too
            found = replace(found, step=undoing(own.size.mean, own, found.step))
        if at_end:
            return self._of_kept_lines(found, culprit, at_end)
        if not culprit.change.at(repository, line.commit(found.bad)):  # its lines changed before the merge
            return self._won_back(label, found, own) or _ALL
        rewrites = self._rewrites(repository, found, culprit)
        rewritten = RemainingSlowdown(Message("rewritten", culprit=label, by=line.label(rewrites[0])))
        return self._won_back(label, found, own, rewrites) or rewritten

    def _of_kept_lines(self, found: Stretch, culprit: Confirmed, at_end: Change) -> RemainingSlowdown:
        """The lines are still there, but a fix elsewhere may have made them harmless."""
        timing, label, own, end = (
            self._timing,
            culprit.commit.sha[:7],
            culprit.step,
            self._line.build_at(self._line.last),
        )
        if not can_undo(culprit) or timing.code.lasts_to_the_end(culprit.comparison):
            return _ALL
        timing.runs.tell(Stage(Message("undoing", culprit=label, revision=end.revision.label)))
        undone, expected = at_end.undone_in(end), undoing((culprit.hunk_share or 1) * own.size.mean, own, self._ends)
        try:
            if timing.code.differs_in(culprit.comparison) and timing.code.mark(undone) != timing.code.mark(end):
                return _ALL
            if looks_bad(Levels(expected), lambda: timing.cost(undone)) is False:
                return _ALL
        except RunFailed:
            return self._won_back(label, found, own) or _ALL
        if won_back := self._won_back(label, found, own):
            return won_back
        try:
            win = expected.size.mean
            is_idle = timing.compare(undone, end, win, is_hunch=True).size.interval[1] < win / 2
        except RunFailed:
            is_idle = False
        return (
            RemainingSlowdown(Message("not_enough_at_the_end", culprit=label, end=end.revision.label))
            if is_idle
            else _ALL
        )

    def _has_the_ends_code(self, step: Step) -> bool:
        return bool(step.comparison and self._timing.code.is_like_the_ends(step.comparison))

    def _rewrites(self, repository: Repository, found: Stretch, culprit: Confirmed) -> list[int]:
        """The first point that changes the culprit's lines, and any that says that it reverts the commit."""
        line = self._line
        later = range(found.bad + 1, line.last + 1)
        first = bisect.bisect_left(
            later, True, hi=len(later) - 1, key=lambda at: not culprit.change.at(repository, line.commit(at))
        )
        span = f"{line.commit(found.bad)}..{line.commit(line.last)}"
        reverts = {
            c.sha for c in repository.log("--first-parent", "-E", "-i", f"--grep=revert.*{culprit.commit.sha}", span)
        }
        return sorted({later[first], *(at for at in later if line.commit(at) in reverts)})

    def _can_be_all(self, drop: Recovery, found: Stretch, own: Step) -> bool:
        """A drop of a much smaller ratio is the whole fix only if a later slowdown had added to the time."""
        came_with_others = found.step is not own  # in one merge
        if (
            came_with_others
            or drop.slow == found.bad
            or drop.step.size.mean > (1 - thresholds.LEAST_LEFT) * own.size.mean
        ):
            return True
        try:
            return self._line.compare(found.bad, drop.slow, drop.step.size.mean, is_hunch=True).verdict == "slower"
        except Broken:
            return False

    def _won_back(
        self, label: str, found: Stretch, own: Step, rewrites: Sequence[int] = ()
    ) -> RemainingSlowdown | None:
        """`own` is the culprit against its parent."""
        if not (drop := recovery_of(self._line, found, rewrites, self._line.last)) or drop.fast in self._credited:
            return None
        left, ratio = drop.share_left(own, self._ends), math.exp(own.size.mean)
        if not (left or self._can_be_all(drop, found, own)):  # the rest is there, however noisy it is
            left = 1 - drop.step.size.mean / own.size.mean
            if left > 1 - thresholds.LEAST_LEFT:
                return None
        if not drop.is_more_than(own):
            self._credited.add(drop.fast)
        where = {"by": self._line.label(drop.fast), "is_exact": drop.fast - drop.slow == 1}
        time_left = (ratio**left - 1) / (ratio - 1)  # `left` is a share of the logarithm, which no reader expects
        return RemainingSlowdown(Message("won_back", culprit=label, ratio=ratio, left=time_left, **where), drop, left)
