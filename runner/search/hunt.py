"""Take a slowdown between two revisions down to its culprits: by versions, along the main line, and into merges."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from runner.builds.build import Build, Recipe
from runner.builds.git import Commit, Repository
from runner.builds.wheel import Wheels
from runner.explain import Explanation
from runner.job import Revision, Span
from runner.kernels.capture import Function
from runner.kernels.fingerprint import fingerprint
from runner.measure.lab import RunFailed
from runner.measure.stages import Stages
from runner.report import Culprit, Range
from runner.search import hints
from runner.search.bisect import Outcome, Search
from runner.search.culprit import culprit_of
from runner.search.levels import Step
from runner.search.trials import Gauge, LineTrials
from templates import say

_MOST_COMMITS_TO_READ = 1500  # beyond this, hints come from file names alone
_LONG_ENOUGH_FOR_CODE = 4  # commits; a shorter range is timed at once


@dataclass
class Found:
    culprits: list[Culprit] = field(default_factory=list)
    ranges: list[Range] = field(default_factory=list)
    is_cut_short: bool = False  # by a second tuning that disagreed with the ends


class Hunt:
    def __init__(self, gauge: Gauge, explanation: Explanation, stages: Stages, tell: Callable[[str], None]) -> None:
        self._gauge, self._explanation, self._stages, self._tell = gauge, explanation, stages, tell
        self.found = Found()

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

    def _search(self, line: Sequence[Revision], recipe: Recipe, weights: list[float], ends: Step, unit: str) -> Outcome:
        told = set()

        def narrowed(good: int, bad: int) -> None:
            if (good, bad) not in told:
                told.add((good, bad))
                self._tell(say("narrowed", good=line[good].label, bad=line[bad].label, size=bad - good, unit=unit))

        build_at: Callable[[int], Build] = functools.lru_cache(maxsize=6)(lambda point: recipe.make(line[point]))
        with self._stages.timing("search"):
            by_code = len(weights) >= _LONG_ENOUGH_FOR_CODE and self._clues[0]
            outcome = Search(LineTrials(self._gauge, build_at, self._stages), weights, narrowed).run(
                ends, by_code=by_code
            )
        for good, bad, why in outcome.left_open:
            self.leave_open(line[good], line[bad], say(f"open_{why}"), bad - good)
        return outcome

    def leave_open(self, good: Revision, bad: Revision, reason: str, size: int | None = None) -> None:
        names = [revision.version or revision.commit or "" for revision in (good, bad)]
        self.found.ranges.append(Range(good=names[0], bad=names[1], size=size, reason=reason))

    def among_versions(self, wheels: Wheels, span: Span, ends: Step) -> list[Span]:
        """Neighbouring versions with a slowdown between them."""
        assert span.before.version and span.after.version
        line = wheels.between(span.before.version, span.after.version)
        if len(line) == 2:
            return [span]
        outcome = self._search(line, wheels, [1.0] * (len(line) - 1), ends, "version")
        spans = [(Span(before=line[found.good], after=line[found.bad]), found.step) for found in outcome.confirmed]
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
        outcome = self._search(line, recipe, self._weights(repository, recipe, commits, suspects), ends, "commit")
        for stretch in outcome.confirmed:
            if not (narrow and self._into_merge(repository, recipe, commits[stretch.good], stretch.step)):
                builds = recipe.make(line[stretch.good]), recipe.make(line[stretch.bad])
                with self._stages.timing("hunks"):
                    self.found.culprits.append(culprit_of(repository, self._gauge, builds, stretch.step, narrow=narrow))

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
