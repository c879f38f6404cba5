"""Take a slowdown between two revisions down to its culprits: by versions, along the main line, and into merges."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from runner.builds.build import Recipe
from runner.builds.git import Commit, Repository
from runner.formats.events import Narrowed
from runner.formats.job import Revision, Span
from runner.formats.message import Message
from runner.formats.problem import Stopped
from runner.runs.runs import RunFailed
from runner.search import recovery, thresholds
from runner.search.bisect import Bisection, Stretch
from runner.search.change import change_of
from runner.search.found import Confirmed, Left, MissedGain, OpenRange, SearchLog, amended
from runner.search.hints import Hints
from runner.search.levels import Levels, Step
from runner.search.line import Line
from runner.search.marks import CountSignal, ExactSignal
from runner.search.remaining import RemainingSlowdown, SlowEndCheck
from runner.search.timing import TimingSignal
from runner.search.undo import narrow_to_hunks


@dataclass(frozen=True)
class CulpritSearch:
    timing: TimingSignal
    hints: Hints
    found: SearchLog
    explain: Callable[[Confirmed], Hints]  # called for each culprit before its hunks are tried
    goes_deeper: bool = True  # than a commit of the main line: into a merged branch, and to hunks
    only_by_marks: bool = False
    is_tentative: bool = False  # the ends are not settled, so it gives up at the first commit that proves innocent

    @functools.cached_property
    def _by_code(self) -> tuple[ExactSignal | None, Hints]:
        """The generated code, if it can lead the search, and the hints with whatever trying it has added."""
        functions = None if self.hints.blames_python else self.timing.code.functions_if_usable()
        return (None, self.hints) if functions is None else (self.timing.code, replace(self.hints, profile=functions))

    @functools.cached_property
    def _by_counts(self) -> ExactSignal | None:
        plan, compiles = (
            self.timing.ends.deciding[self.timing.key].plan,
            all(run.capture.compile_s for run in self.timing.ends.first),
        )
        scope = "compile" if plan.mode == "cold" and compiles else "calls" if plan.per_call else plan.scope or "script"
        signal = CountSignal(self.timing.runs, self.timing.ends, replace(self.timing.code.like, scope=scope))
        return None if signal.functions_if_usable() is None else signal

    def _signals(self, weights: Sequence[float], ends: Step) -> Iterator[ExactSignal | None]:
        """The cheapest first. Counts are worth their runs where neither one timed run nor the hints would do."""
        if len(weights) >= thresholds.LONG_ENOUGH_FOR_MARKS:
            yield self._by_code[0]
        is_easy = Levels(ends).gap > thresholds.NOISY_GAP * Levels(ends).noise and self.timing.ends.plan.mode != "cold"
        if len(weights) >= thresholds.LONG_ENOUGH_FOR_COUNTS and not (
            is_easy or self.only_by_marks or max(weights) > thresholds.WEAK_HINT * sum(weights)
        ):
            yield self._by_counts

    def among_wheels(self, line: Line, ends: Step) -> list[tuple[Span, Step]]:
        """The neighbours on a line of versions, or of the commits that wheels were built from, that have a slowdown."""
        if line.last == 1:
            return [(Span(before=line.revisions[0], after=line.revisions[1]), ends)]
        check, spans = SlowEndCheck(line, ends), []

        def follow_up(found: Stretch) -> list[RemainingSlowdown]:
            if (remaining := check.of_version(found)).share:
                spans.append((Span(before=line.revisions[found.good], after=line.revisions[found.bad]), found.step))
            self.found.add(*filter(None, [remaining.note]))
            return [remaining]

        self._search(line, [float(line.size(at, at + 1)) for at in range(line.last)], ends, lambda _: None, follow_up)
        return spans

    def among_commits(
        self, repository: Repository, recipe: Recipe, span: Span, ends: Step, merge: Confirmed | None = None
    ) -> None:
        """`merge` is the commit whose branch this is."""
        commits = repository.between(span.before.commit or "", span.after.commit or "")
        if not commits or not commits[0].parents:
            reason = Message("open_shallow" if repository.is_shallow() else "open_unrelated")
            self.found.add(OpenRange(span.before, span.after, reason))
            return
        shas = commits[0].parents[0], *(commit.sha for commit in commits)
        line = Line([Revision(commit=sha, pins=span.after.pins) for sha in shas], recipe, self.timing)
        if line.commit(0) != span.before.commit:  # the good end lies on a branch, so the line starts where that left it
            has_a_gain = self._gain_on_the_branch(repository, recipe, line.revisions[0], span.before, ends)
            if not (rebased := self._slower(recipe, Span(before=line.revisions[0], after=span.after), ends)):
                if not has_a_gain:
                    self.found.add(OpenRange(span.before, span.after, Message("open_off_line")))
                return
            ends = rebased
        check, new = SlowEndCheck(line, ends), dict[int, Confirmed]()

        def record(found: Stretch) -> None:
            commit = commits[found.good]
            # A branch may have merged the main line, whose slowdowns its own merge did not bring.
            is_foreign = merge and repository.is_ancestor(
                [commit.sha, *commit.parents[1:]][-1], merge.commit.parents[0]
            )
            wheels = [side.build.wheel for side in found.step.comparison.sides] if found.step.comparison else []
            if len(set(wheels)) > 1:
                facts = {"commit": commit.sha[:7], "ratio": math.exp(found.step.size.mean), "wheels": wheels}
                reason = Message("open_no_common_wheel", **facts)
                self.found.add(OpenRange(line.revisions[found.good], line.revisions[found.bad], reason, 1))
            elif not is_foreign and commit.sha not in (known.commit.sha for known in self.found.results.everyone):
                new[found.bad] = self._confirmed(repository, commit, found.step, line, merge)
                self.found.add(new[found.bad])
                told = Message("confirmed", commit=commit, ratio=math.exp(found.step.size.mean))
                self.timing.runs.tell(Narrowed(told))

        def follow_up(found: Stretch) -> list[RemainingSlowdown]:
            if found.bad not in new:
                return [RemainingSlowdown()]
            self._look_closer(repository, recipe, new[found.bad])
            culprit = self.found.results.latest(new[found.bad])
            members = [member for member in culprit.family() if member.size_left] if culprit.inside else [culprit]
            return [self._at_slow_end(repository, check, found, member) for member in members]

        self._search(line, self._weights(repository, recipe, commits), ends, record, follow_up)

    def _gain_on_the_branch(
        self, repository: Repository, recipe: Recipe, fork: Revision, good: Revision, ends: Step
    ) -> bool:
        """Look for a speed-up that the fast end has, and that the slow end never got."""
        commits = repository.between(fork.commit or "", good.commit or "")
        if not (commits and (gain := self._slower(recipe, Span(before=good, after=fork), ends))):
            return False
        line = Line([fork, *(Revision(commit=commit.sha, pins=good.pins) for commit in commits)], recipe, self.timing)
        drop = recovery.narrowed(line, recovery.Recovery(0, line.last, gain))
        commit = commits[drop.slow] if drop.fast - drop.slow == 1 else None
        facts = {"good": good.label, "fork": fork.label, "ratio": math.exp(gain.size.mean), "commit": commit}
        self.found.add(MissedGain(Message("missed_gain", **facts)))
        return True

    def _search(
        self,
        line: Line,
        weights: list[float],
        ends: Step,
        record: Callable[[Stretch], None],
        follow_up: Callable[[Stretch], Sequence[RemainingSlowdown]],
    ) -> None:
        """Follow up each confirmed step. Where one was won back later, search around it for the rest."""
        runs, unit, stands = self.timing.runs, "version" if line.revisions[0].version else "commit", False

        def narrowed(good: int, bad: int) -> None:
            self.found.add(Left(line.size(good, bad)))
            runs.tell(
                Narrowed(
                    Message(
                        "narrowed", good=line.label(good), bad=line.label(bad), size=line.size(good, bad), unit=unit
                    )
                )
            )

        search = Bisection(line, weights, narrowed, record, 1 if self.is_tentative else thresholds.MOST_REFUTED)
        try:
            with runs.budget.stage("search"):
                if not any(
                    search.by_marks(
                        ends, functools.partial(line.mark, signal), functools.partial(line.prefetch, signal)
                    )
                    for signal in filter(None, self._signals(weights, ends))
                ):
                    if self.only_by_marks:
                        return
                    search.by_timing(ends)
            for found in search.confirmed:  # which grows
                with runs.budget.stage("confirm"):
                    results = follow_up(found)
                stands = stands or any(remaining.share for remaining in results)
                if won := next(filter(None, (remaining.recovery for remaining in results)), None):
                    with runs.budget.stage("search"):
                        parts = (won.fast, line.last), (found.bad, won.slow), (0, found.good)
                        left = found.step.size.mean * max(remaining.share for remaining in results)
                        search.look_within(parts, won.may_hide(ends, left))
        except Stopped:
            self._leave_open(line, search)
            raise
        finally:
            if line.last > 1 and (
                search.confirmed or runs.budget.stopped or not (self.only_by_marks or self.is_tentative)
            ):
                self.found.add(line.searched(ends))
        if self.is_tentative and not search.confirmed:
            return
        self._leave_open(line, search)
        if not (search.left_open or stands):
            reason = Message("open_won_back" if search.confirmed else "open_noise")
            self.found.add(OpenRange(line.revisions[0], line.revisions[-1], reason, line.size(0, line.last)))

    def _leave_open(self, line: Line, search: Bisection) -> None:
        for lead in search.unsettled:
            is_chance = lead.step.comparison and lead.step.comparison.series[0].has_the_same_two_speeds
            if is_chance or any(lead.good < found.bad <= lead.bad for found in search.confirmed):
                continue
            labels = {"good": line.label(lead.good), "bad": line.label(lead.bad), "pairs": len(lead.step.after)}
            self.found.add(Message("unsettled_lead", ratio=math.exp(lead.step.size.mean), **labels))
        for good, bad, why in search.left_open:
            broken = min((point for point in line.errors if good <= point <= bad), default=None)
            facts = {"first": None} if broken is None else {"first": line.label(broken), "error": line.errors[broken]}
            reason = None if why == "stopped" else Message(f"open_{why}", **facts)
            self.found.add(OpenRange(line.revisions[good], line.revisions[bad], reason, line.size(good, bad)))

    def _weights(self, repository: Repository, recipe: Recipe, commits: list[Commit]) -> list[float]:
        with self.timing.runs.budget.stage("search"):
            reads_functions = 1 < len(commits) <= thresholds.MOST_COMMITS_TO_READ
            touched = repository.touched(commits[0].parents[0], commits[-1].sha, functions=reads_functions)
            hints = self._by_code[1] if len(commits) >= thresholds.LONG_ENOUGH_FOR_MARKS else self.hints
            if commits[-1].sha == self.timing.ends.sides[1].build.revision.commit:
                blamed = repository.last_to_touch(commits[0].parents[0], commits[-1].sha, hints.lines)
                hints = replace(hints, suspects={*hints.suspects, *blamed})
            edits = {commit.sha: touched.get(commit.sha, {}) for commit in commits}
            return hints.weights(edits, runs_native_changes=recipe.runs_native_changes)

    def _confirmed(
        self, repository: Repository, commit: Commit, step: Step, line: Line, merge: Confirmed | None
    ) -> Confirmed:
        """Until it has been followed to the slow end, git alone says whether it is still there."""
        change = change_of(repository, commit.parents[0], commit.sha, self.hints.used)
        share = 1.0 if change.is_whole and len(change.edits) == 1 else None  # undone, it is the parent
        pr, brought_by = commit.pr or (merge.pr if merge else None), merge.commit.sha if merge else None
        culprit = Confirmed(commit, pr, step, self.timing.key, change, share, merge=brought_by)
        if commit.sha == line.commit(line.last):
            return culprit
        is_reverted = change.is_reverted_at(repository, line.commit(line.last))
        later = Message(
            "reverted" if is_reverted else "not_followed", culprit=commit.sha[:7], ratio=math.exp(step.size.mean)
        )
        return replace(culprit, share_left=0 if is_reverted else 1, later=later)

    def _look_closer(self, repository: Repository, recipe: Recipe, culprit: Confirmed) -> None:
        """If a merged branch is slower by itself, its commits are searched. A merge may also add to it."""
        parents = culprit.commit.parents
        branch = repository.between(*parents) if self.goes_deeper and len(parents) == 2 else []
        if branch and branch[0].parents:
            span = Span(before=Revision(commit=branch[0].parents[0]), after=Revision(commit=parents[1]))
            if inner := self._slower(recipe, span, culprit.step):
                self.among_commits(repository, recipe, span, inner, culprit)
        if (culprit := self.found.results.latest(culprit)).inside and not culprit.size_left:
            amended(self.found, culprit, later=None)  # the commits on its branch speak for it
        else:
            hints = self.explain(culprit)
            if self.goes_deeper:
                with self.timing.runs.budget.stage("hunks"):
                    narrow_to_hunks(culprit, self.timing, hints, self.found)

    def _at_slow_end(
        self, repository: Repository, check: SlowEndCheck, found: Stretch, culprit: Confirmed
    ) -> RemainingSlowdown:
        remaining = check.of_commit(repository, found, culprit)
        is_own_line = culprit.step is found.step  # else its share on its own branch is known already
        share, later = (1, None) if is_own_line else (culprit.share_left, culprit.later)
        lines = {"at_the_end": remaining.at_the_end, "is_rewritten": not remaining.at_the_end}
        amended(self.found, culprit, share_left=remaining.share * share, later=remaining.note or later, **lines)
        return remaining

    def _slower(self, recipe: Recipe, span: Span, like: Step) -> Step | None:
        try:
            step = self.timing.compare(recipe.make(span.before), recipe.make(span.after), like.size.mean)
        except RunFailed:
            return None
        return step if step.verdict == "slower" else None
