"""Take a slowdown between two revisions down to its culprits: by versions, along the main line, and into merges."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from runner.builds.build import Recipe
from runner.builds.git import Commit, Repository
from runner.builds.wheel import Wheels
from runner.causes.explain import Explanation
from runner.formats.job import Revision, Span
from runner.formats.report import Culprit, Range
from runner.kernels.capture import Function
from runner.kernels.fingerprint import fingerprint
from runner.runs.budget import Stages
from runner.runs.lab import RunFailed
from runner.search import hints
from runner.search.bisect import Search, Stretch
from runner.search.change import Change, culprit_of
from runner.search.levels import Step
from runner.search.remaining import Fate, Fates
from runner.search.trials import Gauge, LineTrials
from templates import say

_MOST_COMMITS_TO_READ = 1500  # beyond this, hints come from file names alone
_LONG_ENOUGH_FOR_CODE = 4  # commits; a shorter range is timed at once


@dataclass
class Found:
    culprits: list[Culprit] = field(default_factory=list)
    ranges: list[Range] = field(default_factory=list)
    is_cut_short: bool = False  # by a second tuning that disagreed with the ends
    shares_left: dict[str, float] = field(default_factory=dict)  # by commit: of its slowdown, at the slow end
    notes: list[str] = field(default_factory=list)

    def keep_what_stands(self, start: int, fates: Sequence[Fate]) -> None:
        """`fates` are those of the culprits from `start` on."""
        met, self.culprits[start:] = list(zip(self.culprits[start:], fates, strict=True)), []
        for culprit, fate in met:
            self.shares_left[culprit.commit] = self.shares_left.get(culprit.commit, 1) * fate.share_left
            if fate.share_left:
                share = culprit.hunk_share and culprit.hunk_share * fate.share_left
                self.culprits.append(culprit.model_copy(update={"hunk_share": share}))

    def cost_left(self, culprit: Culprit) -> float:
        """At the slow end, in logs."""
        return math.log(culprit.ratio) * self.shares_left.get(culprit.commit, 1)


class Hunt:
    def __init__(self, gauge: Gauge, explanation: Explanation, stages: Stages, tell: Callable[[str], None]) -> None:
        self._gauge, self._explanation, self._stages, self._tell = gauge, explanation, stages, tell
        self.found = Found()
        self._changes: dict[str, Change] = {}  # by culprit

    @functools.cached_property
    def _clues(self) -> tuple[bool, Sequence[Function]]:
        """Whether generated code can lead the search, and the functions that the repro executed."""
        gauge, cause = self._gauge, self._explanation.diff.cause
        profile = self._explanation.profile.capture.functions if self._explanation.profile else ()
        if not gauge.code_differs or (cause and cause.kind == "host") or (self._explanation.grown and profile):
            return False, profile
        try:  # some passes choose by benchmark, so one end must first give the same code twice
            again = gauge.comparer.lab.generated(gauge.ends.builds[1], gauge.graphs, functions=True).capture
        except RunFailed:
            return False, profile
        return fingerprint(again, gauge.graphs) == gauge.fingerprint(gauge.ends.builds[1]), again.functions

    def _search(
        self,
        trials: LineTrials,
        weights: list[float],
        ends: Step,
        unit: str,
        follow_up: Callable[[Stretch], Sequence[Fate]],
    ) -> None:
        """Give each confirmed step to `follow_up`. Where one was won back later, search around it for the rest."""
        line, told = trials.line, set()

        def narrowed(good: int, bad: int) -> None:
            if (good, bad) not in told:
                told.add((good, bad))
                self._tell(say("narrowed", good=line[good].label, bad=line[bad].label, size=bad - good, unit=unit))

        search = Search(trials, weights, narrowed)
        with self._stages.timing("search"):
            outcome = search.run(ends, by_code=len(weights) >= _LONG_ENOUGH_FOR_CODE and self._clues[0])
        stands: dict[int, bool] = {}
        for stretch in outcome.confirmed:  # which grows
            if stretch.bad in stands:
                continue
            fates = follow_up(stretch)
            stands[stretch.bad] = any(fate.share_left for fate in fates)
            self.found.notes += filter(None, (fate.note for fate in fates))
            if won := next(filter(None, (fate.recovery for fate in fates)), None):
                with self._stages.timing("search"):
                    parts = (won.fast, len(weights)), (stretch.bad, won.slow), (0, stretch.good)
                    search.look_within(parts, min(won.step.size.mean, ends.size.mean))
        for good, bad, why in dict.fromkeys(outcome.left_open):
            broken = min((point for point in trials.errors if good < point < bad), default=None)
            facts = {"first": line[broken].label, "error": trials.errors[broken]} if broken else {"first": None}
            self.leave_open(line[good], line[bad], say(f"open_{why}", **facts), bad - good)
        if not (outcome.open or any(stands.values())):
            reason = say("open_budget" if trials.out_of_time() else "open_won_back" if stands else "open_noise")
            self.leave_open(line[0], line[-1], reason, len(weights))

    def leave_open(self, good: Revision, bad: Revision, reason: str, size: int | None = None) -> None:
        names = [revision.version or revision.commit or "" for revision in (good, bad)]
        self.found.ranges.append(Range(good=names[0], bad=names[1], size=size, reason=reason))

    def among_versions(self, wheels: Wheels, span: Span, ends: Step) -> list[Span]:
        """Neighbouring versions with a slowdown between them."""
        assert span.before.version and span.after.version
        line = wheels.between(span.before.version, span.after.version)
        if len(line) == 2:
            return [span]
        trials = LineTrials(self._gauge, line, wheels, self._stages)
        fates = Fates(self._gauge, trials, ends)
        spans: list[tuple[Span, Step]] = []

        def follow_up(found: Stretch) -> list[Fate]:
            with self._stages.timing("confirm"):
                fate = fates.of_version(found)
            if fate.share_left:
                spans.append((Span(before=line[found.good], after=line[found.bad]), found.step))
            return [fate]

        self._search(trials, [1.0] * (len(line) - 1), ends, "version", follow_up)
        return [narrower for inner, step in spans for narrower in self.among_versions(wheels, inner, step)]

    def among_commits(
        self,
        repository: Repository,
        recipe: Recipe,
        span: Span,
        ends: Step,
        suspects: Sequence[str] = (),
        *,
        narrow: bool = True,
    ) -> None:
        good, bad = span.before.commit or "", span.after.commit or ""
        commits = repository.between(good, bad)
        if not commits or not commits[0].parents:
            self.leave_open(span.before, span.after, say("open_unrelated"))
            return
        line = [Revision(commit=sha) for sha in (commits[0].parents[0], *(commit.sha for commit in commits))]
        if line[0].commit != good:  # the good end lies on a branch, so the line starts where that left it
            if not (rebased := self._slower(recipe, line[0], line[-1], ends)):
                self.leave_open(span.before, span.after, say("open_off_line"))
                return
            ends = rebased
        trials = LineTrials(self._gauge, line, recipe, self._stages)
        fates = Fates(self._gauge, trials, ends)

        def follow_up(stretch: Stretch) -> list[Fate]:
            known = len(self.found.culprits)
            if not (narrow and self._into_merge(repository, recipe, commits[stretch.good], stretch.step)):
                builds = trials.build_at(stretch.good), trials.build_at(stretch.bad)
                with self._stages.timing("hunks"):
                    culprit, change = culprit_of(repository, self._gauge, builds, stretch.step, narrow=narrow)
                self._changes[culprit.commit] = change
                self.found.culprits.append(culprit)
            with self._stages.timing("confirm"):
                met = [
                    fates.of_commit(repository, stretch, self._changes[c.commit]) for c in self.found.culprits[known:]
                ]
            self.found.keep_what_stands(known, met)
            return met

        self._search(trials, self._weights(repository, recipe, commits, suspects), ends, "commit", follow_up)

    def _weights(
        self, repository: Repository, recipe: Recipe, commits: list[Commit], suspects: Sequence[str]
    ) -> list[float]:
        if len(commits) == 1:
            return [1.0]
        with self._stages.timing("search"):
            touched = repository.touched(
                commits[0].parents[0], commits[-1].sha, functions=len(commits) <= _MOST_COMMITS_TO_READ
            )
            return hints.weights(
                [touched.get(commit.sha, {}) for commit in commits],
                self._clues[1] if len(commits) >= _LONG_ENOUGH_FOR_CODE else (),
                {
                    (growth.where.rpartition(":")[0], growth.name.rpartition(".")[2])
                    for growth in self._explanation.grown
                },
                {at for at, commit in enumerate(commits) if commit.sha in suspects},
                runs_native_changes=recipe.runs_native_changes,
            )

    def _slower(self, recipe: Recipe, good: Revision, bad: Revision, like: Step) -> Step | None:
        try:
            step = self._gauge.compare(recipe.make(good), recipe.make(bad), like.size.mean)
        except RunFailed:
            return None
        return step if step.verdict == "slower" else None

    def _into_merge(self, repository: Repository, recipe: Recipe, commit: Commit, step: Step) -> bool:
        """If the merged branch is slower by itself, the culprit is on it. Otherwise the merge is the culprit."""
        if len(commit.parents) != 2 or not (branch := repository.between(*commit.parents)) or not branch[0].parents:
            return False
        span = Span(before=Revision(commit=branch[0].parents[0]), after=Revision(commit=commit.parents[1]))
        if self._gauge.comparer.out_of_time() or not (inner := self._slower(recipe, span.before, span.after, step)):
            return False
        known = len(self.found.culprits)
        self.among_commits(repository, recipe, span, inner)
        # The branch may have merged the main line, whose slowdowns this merge did not bring.
        inside = [c for c in self.found.culprits[known:] if not repository.is_ancestor(c.commit, commit.parents[0])]
        self.found.culprits[known:] = [found.model_copy(update={"pr": found.pr or commit.pr}) for found in inside]
        return bool(inside)
