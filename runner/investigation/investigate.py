"""The order of a job's work: the ends, the cause, the suspects, and then the search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from runner.builds.build import Build
from runner.builds.wheel import Wheels
from runner.causes.explain import Explanation, explain
from runner.compare.comparison import Comparer, Failed
from runner.compare.second_tuning import after_second_tuning, may_be_luck
from runner.formats.job import Job, Revision, Span, Suspect
from runner.formats.problem import Problem, Side
from runner.formats.report import BuildUsed, Culprit, Method, Report, SuspectOutcome
from runner.investigation.builder import Builder
from runner.investigation.ends import Ends, compare_ends
from runner.runs.budget import Stages
from runner.search.culprits import Found, Hunt
from runner.search.trials import Gauge, Unconfirmed, step_of
from templates import say

_SIDES: tuple[Side, Side] = ("before", "after")
_MOST_OF_IT = 0.7  # of the slowdown, in logs: once culprits explain this much, the other suspects are cleared
_RANK = {"slower": 0, "inconclusive": 1, "faster": 2, "no_change": 3}


def _used(builds: Sequence[Build]) -> tuple[BuildUsed, ...]:
    return tuple(
        BuildUsed(side=side, kind=build.kind, wheel=build.wheel, exact=build.exact, **build.revision.model_dump())
        for side, build in zip(_SIDES, builds, strict=False)
    )


class Investigation:
    def __init__(
        self, job: Job, builder: Builder, comparer: Comparer, stages: Stages, tell: Callable[[str], None]
    ) -> None:
        self._job, self._builder, self._comparer, self._stages, self._tell = job, builder, comparer, stages, tell
        self._notes: list[str] = []
        self._tested: dict[str, str] = {}  # suspect -> its own verdict
        self._searched: list[Span] = []

    def report(self, sandbox: str) -> Report:
        try:
            with self._stages.timing("ends"):
                ends = self._main_comparison()
            ends, explanation, found = self._cause_and_culprits(ends)
        except Failed as failed:
            return Report(
                verdict="failed", failure=failed.failure, builds=_used(failed.builds), notes=tuple(self._notes)
            )
        comparison, span = ends.comparison, ends.span
        if comparison.verdict == "faster" and self._job.question == "regression" and self._is_backwards(span):
            self._notes.append(say("perhaps_swapped", before=span.before.label, after=span.after.label))
        culprits = sorted(map(self._with_pr, found.culprits), key=found.cost_left, reverse=True)
        order = {"decides": 0, "control": 1, "info": 2}
        lead = comparison.metrics[comparison.lead]
        metrics = sorted(
            comparison.metrics.values(), key=lambda m: (m is not lead, order[m.role], m.verdict != "slower")
        )
        self._notes += dict.fromkeys(found.notes)
        self._notes += [say("also_open", range=other) for other in found.ranges[1:3]]
        series = comparison.trial.series
        return Report(
            verdict=comparison.verdict,
            metrics=tuple(metrics),
            kernels=explanation.diff.kernels,
            cause=explanation.diff.cause,
            culprits=tuple(culprits),
            range=next(iter(found.ranges), None),
            builds=_used(comparison.builds),
            reason=comparison.reason,
            host_bound=comparison.host_bound,
            suspects=tuple(self._outcome(suspect, ends, found) for suspect in self._job.suspects),
            notes=(*comparison.notes, *self._notes),
            logs={side: run.log for side, run in zip(_SIDES, comparison.cold, strict=True)},
            method=Method(
                machine=self._comparer.lab.machine.name,
                sandbox=sandbox,
                pairs=len(series.pairs),
                repeated_pairs=series.repeated,
                cold=comparison.trial.kind == "cold",
                seconds=self._stages.seconds(),
            ),
        )

    def _compare(self, span: Span, wheel_version: str | None = None) -> Ends:
        self._tell(say("comparing", before=span.before.label, after=span.after.label))
        ends = compare_ends(self._builder, self._comparer, span, wheel_version)
        if not may_be_luck(ends.comparison) or (span is self._job.ends and self._will_confirm_a_commit(ends)):
            return ends
        return self._retuned(ends)

    def _retuned(self, ends: Ends) -> Ends:
        return replace(ends, comparison=after_second_tuning(self._comparer, ends.comparison))

    def _will_confirm_a_commit(self, ends: Ends) -> bool:
        """Those runs can be the ends' second tuning, which saves a whole series."""
        if ends.comparison.verdict != "slower" or not self._job.search or self._job.suspects:
            return False
        return not isinstance(ends.recipe, Wheels) and not self._is_one_commit(ends.span)

    def _cause_and_culprits(self, ends: Ends) -> tuple[Ends, Explanation, Found]:
        with self._stages.timing("cause"):
            if ends.comparison.verdict != "no_change":
                self._tell(say("explaining"))
            explanation = explain(self._comparer.lab, ends.comparison, ends.edited)
        if ends.comparison.verdict != "slower":
            return ends, explanation, Found()
        found = self._culprits(ends, explanation)
        if not may_be_luck(ends.comparison):
            return ends, explanation, found
        if found.culprits:
            self._notes += [say("confirmed_after_tuning")] if self._comparer.lab.has_retuned else []
            return ends, explanation, found
        had_time = not self._stages.out_of_time()
        with self._stages.timing("ends"):
            ends = self._retuned(ends)
        if ends.comparison.verdict != "slower":
            return ends, explain(self._comparer.lab, ends.comparison, ends.edited), Found() if had_time else found
        if found.is_cut_short and not self._stages.out_of_time():
            found = self._culprits(ends, explanation)
        return ends, explanation, found

    def _main_comparison(self) -> Ends:
        """The ends if the thread gives them and they can be compared; else the suspect that fares worst."""
        results: list[Ends] = []
        errors: list[Problem | Failed] = []
        spans = [*filter(None, [self._job.ends]), *self._job.suspects]
        for span in spans:
            try:
                results.append(ends := self._compare(span))
            except (Problem, Failed) as error:
                errors.append(error)
                if len(spans) > 1:
                    self._notes.append(
                        say("not_compared", before=span.before.label, after=span.after.label, error=str(error))
                    )
                continue
            if isinstance(span, Suspect):
                self._tested[span.label] = ends.comparison.verdict
            if ends.comparison.verdict == "slower" or (
                span is self._job.ends and ends.comparison.verdict != "inconclusive"
            ):
                return ends
        if not results:
            self._notes.clear()
            raise errors[0]
        worst = min(results, key=lambda ends: _RANK[ends.comparison.verdict])
        if errors and worst.comparison.verdict != "inconclusive":
            return replace(worst, comparison=worst.comparison.doubted(say("not_all_tested")))
        return worst

    def _culprits(self, ends: Ends, explanation: Explanation) -> Found:
        hunt = Hunt(Gauge(self._comparer, ends.comparison), explanation, self._stages, self._tell)
        repository, step = self._builder.repository, step_of(ends.comparison)
        suspects = [suspect.after.commit or "" for suspect in self._job.suspects]
        try:
            if isinstance(ends.recipe, Wheels):
                for span in hunt.among_versions(ends.recipe, ends.span, step) if self._job.search else ():
                    self._between_versions(span, hunt, suspects)
            elif repository and (self._job.search or self._is_one_commit(ends.span)):
                self._searched.append(ends.span)
                hunt.among_commits(repository, ends.recipe, ends.span, step, suspects, narrow=self._job.search)
        except Problem as problem:
            hunt.leave_open(ends.span.before, ends.span.after, str(problem))
        except Unconfirmed as unconfirmed:
            hunt.leave_open(unconfirmed.before, unconfirmed.after, say("open_unconfirmed"))
            hunt.found.is_cut_short = True
        return hunt.found

    def _is_one_commit(self, span: Span) -> bool:
        assert self._builder.repository and span.after.commit
        return self._builder.repository.commit(span.after.commit).parents[:1] == (span.before.commit,)

    def _between_versions(self, versions: Span, outer: Hunt, suspects: list[str]) -> None:
        """Search the commits between two neighbouring versions, with one wheel's native code held fixed."""
        repository = self._builder.repository
        good, bad = (self._builder.commit_of(end.version or "") for end in (versions.before, versions.after))
        base = repository and good and bad and repository.merge_base(good.commit or "", bad.commit or "")
        if not (repository and bad and base):
            outer.leave_open(versions.before, versions.after, say("open_no_commits"))
            return
        span = Span(before=Revision(commit=base), after=bad)  # release tags are off the main line
        try:
            with self._stages.timing("ends"):
                ends = self._compare(span, versions.after.version)
        except (Problem, Failed) as error:
            outer.leave_open(versions.before, versions.after, say("open_commits_fail", error=str(error)))
            return
        if ends.comparison.verdict != "slower":
            outer.leave_open(versions.before, versions.after, say("open_not_in_python", reason=ends.comparison.reason))
            return
        hunt = Hunt(
            Gauge(self._comparer, ends.comparison),
            explain(self._comparer.lab, ends.comparison, ends.edited),
            self._stages,
            self._tell,
        )
        hunt.found = outer.found
        self._searched.append(span)
        hunt.among_commits(repository, ends.recipe, span, step_of(ends.comparison), suspects)

    def _holds(self, span: Span, commit: str | None) -> bool:
        repository, before, after = self._builder.repository, span.before.commit, span.after.commit
        if not (repository and commit and before and after):
            return False
        return repository.is_ancestor(commit, after) and not repository.is_ancestor(commit, before)

    def _is_backwards(self, span: Span) -> bool:
        repository, before, after = self._builder.repository, span.before.commit, span.after.commit
        return bool(repository and before and after and before != after and repository.is_ancestor(after, before))

    def _with_pr(self, culprit: Culprit) -> Culprit:
        """The commits of an open or a rebased PR do not name it."""
        numbers = (suspect.pr for suspect in self._job.suspects if self._holds(suspect, culprit.commit))
        return culprit.model_copy(update={"pr": culprit.pr or next(filter(None, numbers), None)})

    def _outcome(self, suspect: Suspect, ends: Ends, found: Found) -> SuspectOutcome:
        verdict, culprits = self._tested.get(suspect.label), found.culprits
        if verdict == "slower" or any(self._holds(suspect, culprit.commit) for culprit in culprits):
            return SuspectOutcome(label=suspect.label, outcome="culprit")
        if any(self._holds(suspect, commit) for commit in found.shares_left):
            return SuspectOutcome(label=suspect.label, outcome="unknown")
        whole = math.log(ends.comparison.metrics[ends.comparison.lead].cost_ratio)
        is_explained = verdict is None and culprits and sum(map(found.cost_left, culprits)) >= _MOST_OF_IT * whole
        was_searched = any(self._holds(span, suspect.after.commit) for span in self._searched)
        is_cleared = (is_explained and was_searched) or verdict in ("no_change", "faster")
        return SuspectOutcome(label=suspect.label, outcome="cleared" if is_cleared else "unknown")
