"""The order of a job's work: compare the ends, find the cause and the culprits, and test every suspect."""

import math
from dataclasses import replace
from typing import Literal

from runner.causes.explain import Explanation
from runner.compare.measure import Failed
from runner.compare.objections import NotAllTested
from runner.formats.job import Span, Suspect
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import SuspectOutcome
from runner.investigation.blame import Blame, left_unexplained
from runner.investigation.ends import Ends, EndsComparer
from runner.investigation.findings import Findings
from runner.search.found import OpenRange
from runner.search.landings import other_landing

_WORST_FIRST = ("slower", "inconclusive", "faster", "no_change")


class Investigation:
    """It writes each finding into `findings` as soon as it has it, so it can be stopped at any point."""

    def __init__(self, comparer: EndsComparer, findings: Findings) -> None:
        self._comparer, self._findings, self._blame = comparer, findings, Blame(comparer, findings)
        self._job, self._repository, self._found = comparer.job, comparer.project.repository, findings.found
        self._compared: dict[Span, Ends] = {}
        self._explained: dict[Span, Explanation] = {}
        self._errors: dict[Span, Problem | Failed] = {}

    def run(self) -> None:
        try:
            if self._job.ends:
                self._investigate(self._job.ends)
            for suspect in self._job.suspects:
                if not any(self._holds(suspect, known.commit.sha) for known in self._found.everyone):
                    self._investigate(suspect)
        finally:
            self._sum_up()

    def _investigate(self, span: Span) -> None:
        known = len(self._found.confirmed)
        try:
            ends = self._note(span, self._comparer.compare(span))
            is_searched = self._job.search or self._blame.is_one_commit(ends)
            has_a_line = self._job.search and not (
                ends.are_versions or ends.are_on_two_wheels or self._blame.is_one_commit(ends)
            )
            if has_a_line and ends.comparison.awaits_second_tuning and ends.comparison.measured == "slower":
                ends = self._note(span, self._blame.retuned_by_a_search(ends, self._explanation(span)))
            ends = self._note(span, self._blame.retuned(ends))
            if ends.comparison.verdict != "slower":
                del self._found.confirmed[known:]
            if ends.comparison.verdict == "slower" and self._was_won_back(span):
                self._findings.notes.append(
                    Message("suspect_won_back", label=span.after.label, ratio=math.exp(ends.comparison.size))
                )
            elif ends.comparison.verdict == "slower" and is_searched:
                self._blame.find_culprits(ends, self._explanation(span), known)
            elif ends.comparison.verdict in ("slower", "faster") and ends is self._findings.ends:
                self._explanation(span)
        except (Problem, Failed) as error:
            self._compared.pop(span, None)
            self._errors[span] = error
        self._findings.unsearched = None

    def _note(self, span: Span, ends: Ends) -> Ends:
        self._compared[span] = ends
        if self._job.search and not self._found.culprits:
            self._findings.unsearched = OpenRange(ends.span.before, ends.span.after, None)
            commits = (ends.span.before.commit, ends.span.after.commit)
            self._found.commits_left = self._repository.count(*commits) if self._repository and all(commits) else 1
        self._choose_main()
        self._found.on_change()
        self._comparer.runs.budget.check_stopped()
        return ends

    def _explanation(self, span: Span) -> Explanation:
        if span not in self._explained:
            self._explained[span] = self._blame.explain(self._compared[span].comparison, self._compared[span].edited)
            self._choose_main()
        return self._explained[span]

    def _was_won_back(self, span: Span) -> bool:
        """Whether this is a slower suspect between ends whose difference does not need it."""
        ends = self._compared.get(self._job.ends) if self._job.ends else None
        if not (ends and isinstance(span, Suspect) and self._holds(ends.span, span.after.commit)):
            return False
        is_explained = ends.comparison.verdict == "slower" and not left_unexplained(ends.comparison, self._found)
        return is_explained or ends.comparison.verdict in ("no_change", "faster")

    def _choose_main(self) -> None:
        """The verdict comes from the ends if they show the slowdown, else from whatever fares worst."""

        def rank(span: Span) -> tuple[int, bool, bool, float]:
            comparison, is_ends = self._compared[span].comparison, span is self._job.ends
            is_a_culprit = any(self._holds(span, culprit.commit.sha) for culprit in self._found.culprits)
            is_settled = is_ends and comparison.verdict != "inconclusive"
            order = _WORST_FIRST.index(comparison.verdict)
            return min(order, 1) if is_settled else order, not is_ends, not is_a_culprit, -comparison.size

        main = min((span for span in self._compared if not self._was_won_back(span)), key=rank, default=None)
        self._findings.ends = self._compared[main] if main else None
        self._findings.explanations.pop(None, None)
        if main in self._explained:
            self._findings.explanations[None] = self._explained[main]

    def _sum_up(self) -> None:
        findings = self._findings
        self._check_history()
        self._choose_main()
        if not findings.ends:
            findings.error = next(iter(self._errors.values()), None)
            return
        for span, error in self._errors.items():
            findings.notes.append(
                Message("not_compared", before=span.before.label, after=span.after.label, error=error.message)
            )
        has_own_ends = self._job.ends in self._compared
        if not has_own_ends and len(self._compared) < len(self._job.suspects) + bool(self._job.ends):
            findings.ends = replace(findings.ends, comparison=findings.ends.comparison.with_objections(NotAllTested()))
        span = findings.ends.span
        is_backwards = span.before != span.after and self._is_ancestor(span.after.commit, span.before.commit)
        if findings.ends.comparison.verdict == "faster" and self._job.question == "regression" and is_backwards:
            findings.notes.append(Message("perhaps_swapped", before=span.before.label, after=span.after.label))
        findings.suspects = [SuspectOutcome(label=s.label, outcome=self._outcome(s)) for s in self._job.suspects]

    def _check_history(self) -> None:
        """What git alone says of each culprit: its PR, its other landings, and whether it has been reverted since."""
        if not self._repository:
            return
        tip = (self._job.ends and self._job.ends.after.commit) or self._repository.resolve("HEAD")
        for culprit in reversed(self._found.culprits):
            sha = culprit.commit.sha
            culprit.pr = culprit.pr or next((s.pr for s in self._job.suspects if s.pr and self._holds(s, sha)), None)
            has_landed = self._is_ancestor(sha, tip)
            self._found.notes += filter(
                None, [other_landing(self._repository, culprit.commit, (has_landed and tip) or sha)]
            )
            if tip and has_landed and not self._job.ends and culprit.change.is_reverted_at(self._repository, tip):
                culprit.later = Message("reverted_since", culprit=sha[:7], ratio=math.exp(culprit.step.size.mean))
                culprit.share_left = 0 if self._found.culprits[1:] else 1  # alone, it still is what the thread saw

    def _outcome(self, suspect: Suspect) -> Literal["culprit", "cleared", "unknown"]:
        if any(self._holds(suspect, culprit.commit.sha) for culprit in self._found.culprits):
            return "culprit"
        own = self._compared.get(suspect)
        if own and own.comparison.verdict == "slower":
            is_gone = self._was_won_back(suspect) or any(
                self._holds(suspect, known.commit.sha) for known in self._found.everyone
            )
            return "unknown" if is_gone else "culprit"
        return "cleared" if own and own.comparison.verdict in ("no_change", "faster") else "unknown"

    def _is_ancestor(self, one: str | None, other: str | None) -> bool:
        return bool(self._repository and one and other and self._repository.is_ancestor(one, other))

    def _holds(self, span: Span, commit: str | None) -> bool:
        return self._is_ancestor(commit, span.after.commit) and not self._is_ancestor(commit, span.before.commit)
