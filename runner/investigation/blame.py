"""Search a slower comparison for its culprits, until they add up to the slowdown of every metric that got slower."""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from runner.builds.build import Recipe
from runner.builds.layout import is_native
from runner.builds.nearest_wheel import NearestWheel
from runner.builds.wheel import Wheels
from runner.causes.explain import explain, hints_from
from runner.causes.finding import Explanation
from runner.causes.reuse import also_explains
from runner.compare.comparison import Comparison
from runner.compare.measure import Failed, with_second_tuning
from runner.formats.events import Stage
from runner.formats.job import Revision, Span
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import Dependency
from runner.investigation.bench import Bench
from runner.investigation.ends import ComparedSpan, compare_span
from runner.investigation.findings import Explained, Log, Unsearched
from runner.investigation.packages import WithPackages
from runner.runs.runs import RunFailed
from runner.search.culprits import CulpritSearch
from runner.search.dependencies import slower_dependencies
from runner.search.found import Confirmed, FirstSlow, MissedGain, OpenRange
from runner.search.hints import Hints
from runner.search.levels import Levels, Step, looks_bad, unexplained
from runner.search.line import Line
from runner.search.timing import TimingSignal, as_second_tuning, step_of

_MOST_METRICS_SEARCHED, _MOST_TOLD = 6, 10


def left_unexplained(comparison: Comparison, culprits: Sequence[Confirmed]) -> dict[str, float]:
    """For each deciding metric that got slower, the part that the culprits do not explain, in logs. Largest first."""
    left = {}
    for key in comparison.deciding:
        if comparison.metrics[key].verdict == "slower":
            steps = [(step_of(culprit.comparison, key), culprit) for culprit in culprits]
            parts = [(step, culprit.size_left / culprit.step.size.mean) for step, culprit in steps if step.before[1:]]
            left[key] = (
                unexplained(step_of(comparison, key), parts) if parts else math.log(comparison.metrics[key].cost_ratio)
            )
    return {key: left[key] for key in sorted(left, key=lambda key: (key != comparison.lead, -left[key])) if left[key]}


def _shows_again(timing: TimingSignal, recipe: Recipe, span: Span, step: Step) -> bool:
    """Whether two commits take about as long as the wheels that were built from them, so that those runs serve."""
    try:
        looks = [
            looks_bad(Levels(step), functools.partial(timing.cost, recipe.make(e))) for e in (span.before, span.after)
        ]
    except (Problem, RunFailed):
        return False
    return looks == [False, True]


@dataclass(frozen=True)
class Blame:
    bench: Bench
    log: Log

    def explain(self, comparison: Comparison) -> Explanation:
        runs = self.bench.runs
        runs.tell(Stage(Message("explaining")))
        with runs.budget.stage("cause"):
            return explain(runs, comparison)

    def is_one_commit(self, ends: ComparedSpan) -> bool:
        repository, after = self.bench.project.repository, ends.span.after.commit
        return bool(
            repository
            and after
            and not ends.are_versions
            and repository.commit(after).parents[:1] == (ends.span.before.commit,)
        )

    def retuned(self, ends: ComparedSpan) -> ComparedSpan:
        with self.bench.runs.budget.stage("ends"):
            return replace(ends, comparison=with_second_tuning(self.bench.runs, ends.comparison))

    def retuned_by_a_search(self, ends: ComparedSpan) -> ComparedSpan:
        """The runs that confirm a change of generated code can be the ends' second tuning, which saves a series."""
        search = replace(self._search(ends, ends.comparison.lead, Explanation()), only_by_marks=True)
        self._among_commits(search, ends.recipe, ends.span, search.timing.ends_step)
        for culprit in self.log.results.culprits:
            if search.timing.code.is_like_the_ends(culprit.comparison):
                return replace(
                    ends, comparison=ends.comparison.with_series(as_second_tuning(culprit.comparison.series[0]))
                )
        return self.retuned(ends)

    def search_at_a_glance(self, ends: ComparedSpan) -> None:
        """It leaves nothing open, since the ends may yet prove to be alike."""
        with self.bench.runs.budget.stage("search"):
            hints = hints_from(self.bench.runs, ends.comparison)
        search = replace(self._search(ends, ends.comparison.lead, hints), is_tentative=True)
        self._among_commits(search, ends.recipe, ends.span, search.timing.ends_step)

    def find_culprits(
        self, ends: ComparedSpan, explanation: Callable[[], Explanation], others: Collection[str]
    ) -> None:
        """`others` are the commits that the job confirmed for other ends than these."""
        comparison, open_before = ends.comparison, len(self.log.results.of(OpenRange))
        searched = [comparison.lead] if any(one.commit.sha not in others for one in self.log.results.everyone) else []

        def left() -> dict[str, float]:
            found = self.log.results
            if any(
                (found.of(OpenRange)[open_before:], found.of(Dependency), found.of(MissedGain))
            ):  # as the reply says
                return {}
            return left_unexplained(comparison, [one for one in found.culprits if one.commit.sha not in others])

        while len(searched) < _MOST_METRICS_SEARCHED and (keys := [key for key in left() if key not in searched]):
            searched.append(keys[0])
            try:
                self._search_on(ends, keys[0], explanation())
            except Problem as problem:
                self.log.add(OpenRange(ends.span.before, ends.span.after, problem.message))
        for key, size in list(left().items())[:_MOST_TOLD]:
            metric = comparison.metrics[key]
            self.log.add(Message("left_unexplained", name=metric.name, ratio=math.exp(size), whole=metric.cost_ratio))

    def _search_on(self, ends: ComparedSpan, key: str, explanation: Explanation) -> None:
        search = self._search(ends, key, explanation)
        step, span = search.timing.ends_step, ends.span
        if span.before.pins != span.after.pins:
            if self._is_from_dependencies(search, step):
                return
            span = span.model_copy(update={"before": span.before.model_copy(update={"pins": span.after.pins})})
        if ends.are_versions:
            self._among_versions(search, ends, span, step, explanation)
        elif isinstance(nearest := ends.recipe.bare, NearestWheel):
            good, bad = span.before.commit or "", span.after.commit or ""
            wheels = nearest.line.inside(good, bad)
            revisions = [span.before, *(Revision(commit=wheel.commit) for wheel in wheels), span.after]
            places = [nearest.line.place_of(revision.commit or "") or 0 for revision in revisions]
            for inner, found in search.among_wheels(Line(revisions, ends.recipe, search.timing, places), step):
                self._between_wheels(search, inner, found, explanation)
        else:
            self._among_commits(search, ends.recipe, span, step)

    def _among_versions(
        self, search: CulpritSearch, ends: ComparedSpan, span: Span, step: Step, explanation: Explanation
    ) -> None:
        """By releases first, and then by the nightlies between two of them."""
        wheels = ends.recipe.bare
        assert isinstance(wheels, Wheels)
        line = Line(wheels.between(span.before, span.after), ends.recipe, search.timing)
        for inner, inner_step in search.among_wheels(line, step):
            self.log.add(FirstSlow(inner.after.version or ""))
            if line.last == 1:
                self._between_wheels(search, inner, inner_step, explanation)
            else:
                self._among_versions(search, ends, inner, inner_step, explanation)

    def _is_from_dependencies(self, search: CulpritSearch, step: Step) -> bool:
        bench = self.bench
        with bench.runs.budget.stage("search"):
            found = slower_dependencies(search.timing, step, bench.recipes.locks, bench.project.known_package)
        known = {package.name for package in self.log.results.of(Dependency)}
        self.log.add(*(p for p in (found.packages if found else ()) if p.name not in known))
        return bool(found and found.explains_all)

    def _between_wheels(self, search: CulpritSearch, span: Span, step: Step, explanation: Explanation) -> None:
        """Two neighbouring wheels differ in their Python, their native code and the packages that they pin."""
        self.log.add(Unsearched(OpenRange(span.before, span.after, None)))
        if self._is_from_dependencies(search, step):
            reason: Message | None = Message("open_in_a_dependency")
        else:
            reason = self._among_their_commits(search, span, step, explanation)
        if reason:
            self.log.add(OpenRange(span.before, span.after, reason))

    def _among_their_commits(
        self, search: CulpritSearch, wheels: Span, step: Step, explanation: Explanation
    ) -> Message | None:
        """Search on one wheel if one fits all the commits. Returns why they could not be searched."""
        bench, repository, version = self.bench, self.bench.project.repository, wheels.after.version
        good, bad = (
            bench.recipes.commit_of(e.version) if e.version else e.commit for e in (wheels.before, wheels.after)
        )
        if not (
            repository and good and bad and (base := repository.merge_base(good, bad))
        ):  # tags lie off the main line
            return Message("open_no_commits")
        span = Span(
            before=Revision(commit=base, pins=wheels.after.pins), after=Revision(commit=bad, pins=wheels.after.pins)
        )
        if base == good and not any(map(is_native, repository.changed(good, bad))):
            nearest = bench.nearest_wheel(version).for_both(span.before, span.after)
            if _shows_again(search.timing, recipe := WithPackages(nearest, bench.recipes.packages), span, step):
                self._among_commits(search, recipe, span, step)
                return None
        try:
            ends = self.retuned(compare_span(bench, span, version, by_wheels_first=False))
        except (Problem, Failed) as error:
            return Message("open_commits_fail", error=error.message)
        bench.runs.budget.check_stopped()
        if ends.comparison.verdict != "slower":
            return Message("open_not_in_python", reasons=[objection.message for objection in ends.comparison.reasons])
        key = search.timing.key if search.timing.key in ends.comparison.deciding else ends.comparison.lead
        search = self._search(ends, key, replace(explanation, finding=None))  # it explained other ends, and only hints
        self._among_commits(search, ends.recipe, span, search.timing.ends_step)
        return None

    def _among_commits(self, search: CulpritSearch, recipe: Recipe, span: Span, step: Step) -> None:
        assert self.bench.project.repository
        search.among_commits(self.bench.project.repository, recipe, span, step)

    def _search(self, ends: ComparedSpan, key: str, explanation: Explanation) -> CulpritSearch:
        def explain_culprit(culprit: Confirmed) -> Hints:
            """Between the culprit and its parent, since the ends may also differ in much else."""
            if also_explains(explanation, ends.comparison, culprit.comparison):
                own = explanation
            else:
                own = self.explain(culprit.comparison)
            self.log.add(Explained(culprit.commit.sha, own))
            self._is_from_dependencies(search, culprit.step)
            return self._hints(culprit.comparison, own)

        timing = TimingSignal(self.bench.runs, ends.comparison, key)
        search = CulpritSearch(
            timing,
            self._hints(ends.comparison, explanation),
            self.log,
            explain_culprit,
            bool(self.bench.job.search),
        )
        return search

    def _hints(self, comparison: Comparison, explanation: Explanation) -> Hints:
        return Hints(
            used=comparison.first[0].used | comparison.first[1].used,
            profile=explanation.executed,
            grown=explanation.grown,
            lines=explanation.lines,
            suspects=[suspect.after.commit or "" for suspect in self.bench.job.suspects],
            blames_python=bool(explanation.grown),
        )
