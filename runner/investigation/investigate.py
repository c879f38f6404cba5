"""The order of a job's work: compare the ends, find the cause and the culprits, and test every suspect."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from runner.builds.versions import parsed
from runner.causes.finding import Explanation
from runner.compare.measure import Failed
from runner.compare.objections import NotAllTested
from runner.formats.job import Revision, Span, Suspect
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import Newest, SuspectOutcome
from runner.investigation.blame import Blame, left_unexplained
from runner.investigation.candidates import Candidates
from runner.investigation.ends import NO_REVISION, ComparedSpan, EndsComparer
from runner.investigation.findings import Findings
from runner.investigation.newest import try_newest
from runner.search.found import OpenRange
from runner.search.landings import other_landing

_WORST_FIRST = ("slower", "inconclusive", "faster", "no_change")


def _are_same(one: Revision, other: Revision) -> bool:
    if one.commit and other.commit:
        return one.commit == other.commit
    return parsed(one.version or "") == parsed(other.version or "")


def _are_alike(one: Span, other: Span | None) -> bool:
    return bool(other and _are_same(one.before, other.before) and _are_same(one.after, other.after))


class Investigation:
    """It writes each finding into `findings` as soon as it has it, so it can be stopped at any point."""

    def __init__(self, comparer: EndsComparer, findings: Findings) -> None:
        self._comparer, self._findings, self._blame = comparer, findings, Blame(comparer, findings)
        self._job, self._repository, self._found = comparer.job, comparer.project.repository, findings.found
        self._ends = self._job.ends or (NO_REVISION if self._job.variants else None)
        self._compared: dict[Span, ComparedSpan] = {}
        self._explained: dict[Span, Explanation] = {}
        self._errors: dict[Span, Problem | Failed] = {}

    def run(self) -> None:
        try:
            if self._job.only_measures:
                self._measure_alone([(self._ends or NO_REVISION).after])
                return
            if self._ends:
                self._investigate(self._ends)
            for suspect in self._job.suspects:
                if not any(self._holds(suspect, known.commit.sha) for known in self._found.everyone):
                    self._investigate(suspect)
            if not (self._job.variants or self._is_slower):
                self._try_candidates()
            if self._job.checks_newest and self._is_slower:
                self._try_newest()
        finally:
            self._sum_up()

    @property
    def _is_slower(self) -> bool:
        return any(ends.comparison.verdict == "slower" for ends in self._compared.values())

    def _try_candidates(self) -> None:
        """The thread's wording was only a hint, so let the timings choose the ends. Failing that, measure one side."""
        hinted, job = self._ends, self._job
        in_hint = [hinted.before, hinted.after] if hinted else []
        others = [revision for revision in job.candidates if revision not in in_hint]
        compared = self._compared.get(hinted) if hinted else None
        was_faster = bool(job.candidates and compared and compared.comparison.verdict == "faster")
        choice = Candidates(self._comparer).choose([*in_hint, *others]) if others or was_faster else None
        self._findings.notes += choice.notes if choice else []
        if choice and choice.span and not _are_alike(choice.span, hinted) and (choice.rise > 0 or not self._compared):
            self._ends = choice.span
            self._investigate(choice.span)
            if self._is_slower:
                self._keep_chosen_ends(choice.span, hinted)
            elif compared or len(job.candidates) == 1:
                self._go_back_to_the_hint(choice.span, hinted)
        elif was_faster:
            self._findings.notes.append(Message("claim_reversed", hinted=hinted))
        if not (hinted or job.suspects or self._compared):
            self._measure_alone([*(choice.ran[-1:] if choice else []), Revision()])

    def _keep_chosen_ends(self, chosen: Span, hinted: Span | None) -> None:
        """They show the slowdown, so the thread's own ends are forgotten. The reply says where the thread was wrong."""
        if hinted:
            self._compared.pop(hinted, None)
            self._errors.pop(hinted, None)
            is_reversed = _are_alike(Span(before=hinted.after, after=hinted.before), chosen)
        else:
            is_reversed = any(_are_same(chosen.after, fast) for fast in self._job.called_fast)
        if hinted or is_reversed:
            self._findings.notes.append(Message("other_ends", hinted=hinted, chosen=chosen, is_reversed=is_reversed))

    def _go_back_to_the_hint(self, chosen: Span, hinted: Span | None) -> None:
        """The chosen ends show no slowdown either, and the thread did not ask about them."""
        self._ends = hinted
        self._compared.pop(chosen, None)
        if hinted not in self._compared:
            self._findings.notes.append(Message("never_faster"))

    def _measure_alone(self, revisions: list[Revision]) -> None:
        """Measure the first of them that runs. The empty revision is what the measured environment has installed."""
        for revision in revisions:
            try:
                self._findings.alone = self._comparer.alone(revision)
                return
            except (Problem, Failed) as error:
                self._errors[NO_REVISION] = error

    def _try_newest(self) -> None:
        self._choose_main()
        if (ends := self._findings.main) and ends is self._compared.get(self._ends or NO_REVISION):
            with self._comparer.runs.budget.stage("newest"), suppress(Problem):
                for found in try_newest(self._comparer, ends):
                    self._found.newest.append(found) if isinstance(found, Newest) else self._found.notes.append(found)

    def _investigate(self, span: Span) -> None:
        known = len(self._found.confirmed)
        try:
            ends = self._publish(span, self._comparer.compare(span))
            wants_a_culprit = self._job.search or self._blame.is_one_commit(ends)
            spans_several_commits = self._job.search and not (
                ends.are_versions or ends.are_on_two_wheels or self._blame.is_one_commit(ends)
            )
            if (
                spans_several_commits
                and ends.comparison.awaits_second_tuning
                and ends.comparison.verdict_before_objections == "slower"
            ):
                ends = self._publish(span, self._blame.retuned_by_a_search(ends, self._explanation(span)))
            ends = self._publish(span, self._blame.retuned(ends))
            if ends.comparison.verdict != "slower":
                del self._found.confirmed[known:]  # the search for a second tuning found them, and it did not hold
            if ends.comparison.verdict == "slower" and self._was_won_back(span):
                self._findings.notes.append(
                    Message("suspect_won_back", label=span.after.label, ratio=math.exp(ends.comparison.size))
                )
            elif ends.comparison.verdict == "slower" and wants_a_culprit:
                self._blame.find_culprits(ends, self._explanation(span), known)
            elif ends.comparison.verdict in ("slower", "faster") and ends is self._findings.main:
                self._explanation(span)
        except (Problem, Failed) as error:
            self._compared.pop(span, None)
            self._errors[span] = error
        self._findings.unsearched = None

    def _publish(self, span: Span, ends: ComparedSpan) -> ComparedSpan:
        """Put a comparison into the findings and tell of it. Raises Stopped if the job ended while it was made."""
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
            self._explained[span] = self._blame.explain(self._compared[span].comparison)
            self._choose_main()
        return self._explained[span]

    def _was_won_back(self, span: Span) -> bool:
        """Whether this is a slower suspect between ends whose difference does not need it."""
        ends = self._compared.get(self._ends) if self._ends else None
        if not (ends and isinstance(span, Suspect) and self._holds(ends.span, span.after.commit)):
            return False
        is_explained = ends.comparison.verdict == "slower" and not left_unexplained(ends.comparison, self._found)
        return is_explained or ends.comparison.verdict in ("no_change", "faster")

    def _choose_main(self) -> None:
        """The verdict comes from the ends if they show the slowdown, else from whatever fares worst."""

        def rank(span: Span) -> tuple[int, bool, bool, float]:
            comparison, is_ends = self._compared[span].comparison, span is self._ends
            is_a_culprit = any(self._holds(span, culprit.commit.sha) for culprit in self._found.culprits)
            is_settled = is_ends and comparison.verdict != "inconclusive"
            order = _WORST_FIRST.index(comparison.verdict)
            return min(order, 1) if is_settled else order, not is_ends, not is_a_culprit, -comparison.size

        main = min((span for span in self._compared if not self._was_won_back(span)), key=rank, default=None)
        self._findings.main = self._compared[main] if main else None
        self._findings.explanations.pop(None, None)
        if main in self._explained:
            self._findings.explanations[None] = self._explained[main]

    def _sum_up(self) -> None:
        findings = self._findings
        self._check_history()
        self._choose_main()
        if not findings.main:
            findings.error = None if findings.alone else next(iter(self._errors.values()), None)
            return
        for span, error in self._errors.items():
            findings.notes.append(
                Message("not_compared", before=span.before.label, after=span.after.label, error=error.message)
            )
        has_own_ends = self._ends in self._compared
        if not has_own_ends and len(self._compared) < len(self._job.suspects) + bool(self._ends):
            findings.main = replace(findings.main, comparison=findings.main.comparison.with_objections(NotAllTested()))
        span = findings.main.span
        is_backwards = span.before != span.after and self._is_ancestor(span.after.commit, span.before.commit)
        if findings.main.comparison.verdict == "faster" and self._job.question == "regression" and is_backwards:
            findings.notes.append(Message("perhaps_swapped", before=span.before.label, after=span.after.label))
        findings.suspects = [SuspectOutcome(label=s.label, outcome=self._outcome(s)) for s in self._job.suspects]

    def _check_history(self) -> None:
        """What git alone says of each culprit: its PR, its other landings, and whether it has been reverted since."""
        if not self._repository:
            return
        tip = (self._ends and self._ends.after.commit) or self._repository.resolve("HEAD")
        for culprit in reversed(self._found.culprits):
            sha = culprit.commit.sha
            culprit.pr = culprit.pr or next((s.pr for s in self._job.suspects if s.pr and self._holds(s, sha)), None)
            has_landed = self._is_ancestor(sha, tip)
            if culprit is self._found.culprits[0] and not self._found.first_slow_version:
                self._found.first_slow_version = self._repository.first_release_with(sha)
            self._found.notes += filter(
                None, [other_landing(self._repository, culprit.commit, (has_landed and tip) or sha)]
            )
            if tip and has_landed and not self._ends and culprit.change.is_reverted_at(self._repository, tip):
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
