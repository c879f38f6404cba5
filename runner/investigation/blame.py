"""Search a slower comparison for its culprits, until they add up to the slowdown of every metric that got slower."""

import math
from dataclasses import dataclass, replace

from runner.causes.explain import Explanation, explain
from runner.compare.comparison import Comparison
from runner.compare.measure import Failed, with_second_tuning
from runner.formats.events import Stage
from runner.formats.job import Revision, Span
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.investigation.ends import Ends, EndsComparer
from runner.investigation.findings import Findings
from runner.search.culprits import CulpritSearch
from runner.search.found import Confirmed, Found, OpenRange
from runner.search.hints import Hints
from runner.search.levels import Step, unexplained
from runner.search.timing import TimingSignal, as_second_tuning, step_of

_MOST_METRICS_SEARCHED = 3


def left_unexplained(comparison: Comparison, found: Found) -> dict[str, float]:
    """For each deciding metric that got slower, the part that the culprits do not explain, in logs. Largest first."""
    left = {}
    for key in comparison.deciding:
        if comparison.metrics[key].verdict == "slower":
            steps = [(step_of(culprit.comparison, key), culprit) for culprit in found.culprits]
            parts = [(step, culprit.size_left / culprit.step.size.mean) for step, culprit in steps if step.before[1:]]
            left[key] = (
                unexplained(step_of(comparison, key), parts) if parts else math.log(comparison.metrics[key].cost_ratio)
            )
    return {key: left[key] for key in sorted(left, key=lambda key: (key != comparison.lead, -left[key])) if left[key]}


@dataclass(frozen=True)
class Blame:
    comparer: EndsComparer
    findings: Findings

    def explain(self, comparison: Comparison, edited: tuple[str, ...]) -> Explanation:
        runs = self.comparer.runs
        runs.tell(Stage(Message("explaining")))
        with runs.budget.stage("cause"):
            return explain(runs, comparison, edited)

    def is_one_commit(self, ends: Ends) -> bool:
        repository, after = self.comparer.project.repository, ends.span.after.commit
        return bool(
            repository
            and after
            and not ends.are_versions
            and repository.commit(after).parents[:1] == (ends.span.before.commit,)
        )

    def retuned(self, ends: Ends) -> Ends:
        with self.comparer.runs.budget.stage("ends"):
            return replace(ends, comparison=with_second_tuning(self.comparer.runs, ends.comparison))

    def retuned_by_a_search(self, ends: Ends, explanation: Explanation) -> Ends:
        """The runs that confirm a change of generated code can be the ends' second tuning, which saves a series."""
        search = replace(self._search(ends, ends.comparison.lead, explanation), only_by_marks=True)
        self._among_commits(search, ends, search.timing.ends_step)
        for culprit in self.findings.found.culprits:
            if search.timing.code.is_like_the_ends(culprit.comparison):
                return replace(
                    ends, comparison=ends.comparison.with_series(as_second_tuning(culprit.comparison.series[0]))
                )
        return self.retuned(ends)

    def find_culprits(self, ends: Ends, explanation: Explanation, since: int) -> None:
        """The culprits that the job confirmed from number `since` on belong to these ends."""
        found, comparison = self.findings.found, ends.comparison
        searched, open_before = [comparison.lead] if found.confirmed[since:] else [], len(found.ranges)

        def left() -> dict[str, float]:
            is_open = len(found.ranges) > open_before  # then the reply says so already
            return {} if is_open else left_unexplained(comparison, Found(confirmed=found.confirmed[since:]))

        while len(searched) < _MOST_METRICS_SEARCHED and (keys := [key for key in left() if key not in searched]):
            searched.append(keys[0])
            try:
                self._search_on(ends, keys[0], explanation)
            except Problem as problem:
                found.ranges.append(OpenRange(ends.span.before, ends.span.after, problem.message))
        for key, size in list(left().items())[:_MOST_METRICS_SEARCHED]:
            metric = comparison.metrics[key]
            found.notes.append(
                Message("left_unexplained", name=metric.name, ratio=math.exp(size), whole=metric.cost_ratio)
            )

    def _search_on(self, ends: Ends, key: str, explanation: Explanation) -> None:
        search = self._search(ends, key, explanation)
        if not ends.are_versions:
            self._among_commits(search, ends, search.timing.ends_step)
            return
        for span, _ in search.among_versions(
            self.comparer.recipes.wheels, ends.recipe, ends.span, search.timing.ends_step
        ):
            self.findings.unsearched = OpenRange(span.before, span.after, None)
            if reason := self._between_versions(span, key, explanation):
                self.findings.found.ranges.append(OpenRange(span.before, span.after, reason))

    def _between_versions(self, versions: Span, key: str, explanation: Explanation) -> Message | None:
        """Search the commits between two neighbouring versions, on one wheel. Returns why that was not possible."""
        repository = self.comparer.project.repository
        good, bad = (self.comparer.recipes.commit_of(end.version or "") for end in (versions.before, versions.after))
        if not (
            repository and good and bad and (base := repository.merge_base(good, bad))
        ):  # tags are off the main line
            return Message("open_no_commits")
        try:
            ends = self.retuned(
                self.comparer.compare(
                    Span(before=Revision(commit=base), after=Revision(commit=bad)), versions.after.version
                )
            )
        except (Problem, Failed) as error:
            return Message("open_commits_fail", error=error.message)
        self.comparer.runs.budget.check_stopped()
        if ends.comparison.verdict != "slower":
            return Message("open_not_in_python", reasons=[found.message for found in ends.comparison.reasons])
        search = self._search(ends, key if key in ends.comparison.deciding else ends.comparison.lead, explanation)
        self._among_commits(search, ends, search.timing.ends_step)
        return None

    def _among_commits(self, search: CulpritSearch, ends: Ends, step: Step) -> None:
        assert self.comparer.project.repository
        search.among_commits(self.comparer.project.repository, ends.recipe, ends.span, step)

    def _search(self, ends: Ends, key: str, explanation: Explanation) -> CulpritSearch:
        def explain_culprit(culprit: Confirmed) -> Hints:
            """Between the culprit and its parent, since the ends also differ in everything else."""
            if culprit.comparison is ends.comparison:
                own = explanation
            else:
                own = self.explain(culprit.comparison, tuple(culprit.change.texts))
            self.findings.explanations[culprit.commit.sha] = own
            self.findings.found.on_change()
            return self._hints(culprit.comparison, own)

        timing = TimingSignal(self.comparer.runs, ends.comparison, key)
        return CulpritSearch(
            timing,
            self._hints(ends.comparison, explanation),
            self.findings.found,
            explain_culprit,
            self.comparer.job.search,
        )

    def _hints(self, comparison: Comparison, explanation: Explanation) -> Hints:
        return Hints(
            used=comparison.first[0].used | comparison.first[1].used,
            profile=explanation.profile,
            grown=explanation.grown,
            suspects=[suspect.after.commit or "" for suspect in self.comparer.job.suspects],
            blames_python=bool(explanation.grown),
        )
