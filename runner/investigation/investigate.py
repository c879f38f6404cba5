"""The order of a job's work: compare the ends, find the cause and the culprits, and test every suspect."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from runner.builds.versions import parsed
from runner.causes.finding import Explanation
from runner.compare.glance import settled
from runner.compare.measure import Failed
from runner.formats.job import Compare, Measure, Revision, Search, Span, Suspect, Versus
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import SuspectOutcome
from runner.investigation.bench import Bench
from runner.investigation.blame import Blame, left_unexplained
from runner.investigation.candidates import Candidates
from runner.investigation.ends import NO_REVISION, ComparedSpan, compare_span, measure_revision
from runner.investigation.findings import (
    Compared,
    EndsChosen,
    Explained,
    ExplainedCase,
    HasACulprit,
    Log,
    NotRun,
    Results,
    Unsearched,
    WonBack,
)
from runner.investigation.newest import try_newest
from runner.investigation.one_run import Chosen
from runner.investigation.one_side import OneSide
from runner.investigation.remedies import check_results, find_workarounds, isolate_kernel
from runner.runs.runs import RunFailed
from runner.search.found import FirstSlow, Left, OpenRange, Refuted, amended
from runner.search.landings import other_landing

_MOST_CASES_EXPLAINED = 5


def _are_same(one: Revision, other: Revision) -> bool:
    if one.commit and other.commit:
        return one.commit == other.commit
    return parsed(one.version or "") == parsed(other.version or "")


def _are_alike(one: Span, other: Span | None) -> bool:
    return bool(other and _are_same(one.before, other.before) and _are_same(one.after, other.after))


class Investigation:
    """It logs each finding as soon as it has it, so it can be stopped at any point."""

    def __init__(self, bench: Bench, log: Log) -> None:
        self._bench, self._log, self._blame = bench, log, Blame(bench, log)
        self._job, self._repository = bench.job, bench.project.repository
        self._ran: list[Revision] = []  # the candidates that did, oldest first

    @property
    def _found(self) -> Results:
        return self._log.results

    def answer(self) -> None:
        try:
            match question := self._job.question:
                case Measure():
                    self._measure_alone([question.revision])
                case Compare() | Versus():
                    self._log.add(EndsChosen(ends := self._job.ends or NO_REVISION))
                    self._investigate(ends)
                case Search():
                    self._search(question)
        finally:
            self._sum_up()
        self._explain_other_cases()
        check_results(self._bench, self._log)
        find_workarounds(self._bench, self._log)
        isolate_kernel(self._bench, self._log)

    def _explain_other_cases(self) -> None:
        comparison = self._found.comparison
        if comparison and comparison.suite and comparison.verdict in ("slower", "faster"):
            others = [key for key in comparison.moved_cases if key != comparison.lead]
            for key in others[:_MOST_CASES_EXPLAINED]:
                self._log.add(ExplainedCase(key, self._blame.explain(comparison.of_a_case(key))))
            if rest := others[_MOST_CASES_EXPLAINED:]:
                self._log.add(Message("cases_unexplained", count=len(rest)))

    def _search(self, question: Search) -> None:
        self._log.add(EndsChosen(question.ends))
        if question.ends:
            self._investigate(question.ends)
        for suspect in question.suspects:
            if not any(self._holds(suspect, known.commit.sha) for known in self._found.everyone):
                self._investigate(suspect)
        if not self._is_slower:
            self._try_candidates(question)
        if not (question.ends or question.suspects or self._found.compared):
            self._measure_alone([question.revision] if question.revision else [*self._ran[-1:], Revision()])
            return
        found = self._found
        if question.checks_newest and self._is_slower and found.headline and found.headline == found.ends:
            with self._bench.runs.budget.stage("newest"), suppress(Problem):
                for finding in try_newest(self._bench, found.compared[found.headline]):
                    self._log.add(finding)

    @property
    def _is_slower(self) -> bool:
        return any(ends.comparison.verdict == "slower" for ends in self._found.compared.values())

    def _try_candidates(self, question: Search) -> None:
        """The thread's wording was only a hint, so let the timings choose the ends."""
        hinted = question.ends
        in_hint = [hinted.before, hinted.after] if hinted else []
        others = [revision for revision in question.candidates if revision not in in_hint]
        compared = self._found.compared.get(hinted) if hinted else None
        was_faster = bool(question.candidates and compared and compared.comparison.verdict == "faster")
        choice = Candidates(self._bench).choose([*in_hint, *others]) if others or was_faster else None
        self._log.add(*(choice.notes if choice else ()))
        chosen = choice.span if choice and (choice.rise > 0 or not self._found.compared) else None
        if chosen and not _are_alike(chosen, hinted):
            self._log.add(EndsChosen(chosen))
            self._investigate(chosen)
            if self._is_slower:
                self._keep_chosen_ends(chosen, question)
            elif compared or len(question.candidates) == 1:  # the thread did not ask about the chosen ones
                self._log.add(EndsChosen(hinted, drops=chosen), *([] if compared else [Message("never_faster")]))
        elif was_faster:
            self._log.add(Message("claim_reversed", hinted=hinted))
        self._ran = choice.ran if choice else []

    def _keep_chosen_ends(self, chosen: Span, question: Search) -> None:
        """They show the slowdown, so the thread's own ends are dropped. The reply says where the thread was wrong."""
        self._log.add(EndsChosen(chosen, drops=(hinted := question.ends)))
        if hinted:
            is_reversed = _are_alike(Span(before=hinted.after, after=hinted.before), chosen)
        else:
            is_reversed = any(_are_same(chosen.after, fast) for fast in question.called_fast)
        if hinted or is_reversed:
            self._log.add(Message("other_ends", hinted=hinted, chosen=chosen, is_reversed=is_reversed))

    def _measure_alone(self, revisions: list[Revision]) -> None:
        """Measure the first of them that runs. The empty revision is what the measured environment has installed."""
        for revision in revisions:
            try:
                found = measure_revision(self._bench, revision)
                self._log.add(found) if isinstance(found, OneSide) else self._follow_timings(*found)
                return
            except (Problem, Failed) as error:
                self._log.add(NotRun(NO_REVISION, error))

    def _follow_timings(self, chosen: Chosen, compared: ComparedSpan) -> None:
        self._log.add(chosen, EndsChosen(compared.span), Compared(compared.span, compared))
        self._bench.runs.budget.check_stopped()
        if compared.comparison.verdict in ("slower", "faster"):
            self._explanation(compared.span)

    def _investigate(self, span: Span) -> None:
        others = {one.commit.sha for one in self._found.everyone}
        try:
            ends = self._publish(span, compare_span(self._bench_for(span), span))
            self._follow(span, self._after_a_glance(span, ends) if ends.comparison.is_a_glance else ends, others)
        except (Problem, Failed) as error:
            self._log.add(NotRun(span, error))
        self._log.add(Unsearched(None), *self._won_back())

    def _bench_for(self, span: Span) -> Bench:
        good, bad = span.before.commit, span.after.commit
        is_a_range = self._job.search and self._repository and good and bad and self._repository.count(good, bad) > 1
        is_plain = span.before.pins == span.after.pins and not (span.before.version and span.after.version)
        is_plain = is_plain and not re.search(
            r"\b(?:py\.?test|asv)\b", self._job.repro.command
        )  # a suite's first pair counts
        return replace(self._bench, asked=replace(self._bench.asked, is_for_a_search=bool(is_a_range and is_plain)))

    def _after_a_glance(self, span: Span, ends: ComparedSpan) -> ComparedSpan:
        """Search first, and settle the ends afterwards."""
        if not ends.are_on_two_wheels:
            self._blame.search_at_a_glance(ends)
        with self._bench.runs.budget.stage("ends"), suppress(RunFailed):
            if found := settled(self._bench.runs, ends.comparison):
                return self._publish(span, replace(ends, comparison=found))
        self._bench.runs.budget.check_stopped()
        return self._publish(span, compare_span(self._bench, span))

    def _follow(self, span: Span, ends: ComparedSpan, others: set[str]) -> None:
        """Settle a comparison under a second tuning, and then look for its cause and its culprits."""
        is_one_commit = self._blame.is_one_commit(ends) and not span.after.is_working_folder
        spans_several_commits = self._job.search and not (ends.are_versions or ends.are_on_two_wheels or is_one_commit)
        may_be_luck = ends.comparison.awaits_second_tuning and ends.comparison.verdict_before_objections == "slower"
        if spans_several_commits and may_be_luck:
            ends = self._publish(span, self._blame.retuned_by_a_search(ends))
        ends = self._publish(span, self._blame.retuned(ends))
        if (verdict := ends.comparison.verdict) != "slower":
            self._log.add(Refuted(frozenset(one.commit.sha for one in self._found.everyone) - others))
        if verdict == "slower" and self._found.was_won_back(span):
            self._log.add(Message("suspect_won_back", label=span.after.label, ratio=math.exp(ends.comparison.size)))
        elif verdict == "slower" and (self._job.search or is_one_commit):
            self._blame.find_culprits(ends, lambda: self._explanation(span), others)
            if self._found.was_partly_won_back and span == self._found.headline:
                self._explanation(span)
        elif verdict in ("slower", "faster") and span == self._found.headline:
            self._explanation(span)

    def _publish(self, span: Span, ends: ComparedSpan) -> ComparedSpan:
        """Raises Stopped if the job ended while the comparison was made."""
        if self._job.search and not self._found.culprits:
            commits = (ends.span.before.commit, ends.span.after.commit)
            left = self._repository.count(*commits) if self._repository and all(commits) else 1
            self._log.add(Unsearched(OpenRange(ends.span.before, ends.span.after, None)), Left(left))
        self._log.add(Compared(span, ends))
        self._bench.runs.budget.check_stopped()
        return ends

    def _explanation(self, span: Span) -> Explanation:
        if span not in self._found.explanations:
            self._log.add(Explained(span, self._blame.explain(self._found.compared[span].comparison)))
        return self._found.explanations[span]

    def _won_back(self) -> list[WonBack]:
        found = self._found
        if not (found.ends and (ends := found.compared.get(found.ends))):
            return []
        verdict = ends.comparison.verdict
        is_explained = verdict == "slower" and not left_unexplained(ends.comparison, found.culprits)
        inside = (one for one in self._job.suspects if self._holds(ends.span, one.after.commit))
        is_settled = is_explained or verdict in ("no_change", "faster")
        return [WonBack(one, found.ends) for one in inside if is_settled and not found.was_won_back(one)]

    def _sum_up(self) -> None:
        self._check_history()
        shas = [culprit.commit.sha for culprit in self._found.culprits]
        self._log.add(*(HasACulprit(s) for s in self._found.compared if any(self._holds(s, sha) for sha in shas)))
        if not (headline := self._found.headline):
            return
        ends = self._found.compared[headline]
        before, after = ends.span.before, ends.span.after
        is_backwards = before != after and self._is_ancestor(after.commit, before.commit)
        if ends.comparison.verdict == "faster" and self._job.expects == "regression" and is_backwards:
            self._log.add(Message("perhaps_swapped", before=before.label, after=after.label))
        self._log.add(*(SuspectOutcome(label=s.label, outcome=self._outcome(s)) for s in self._job.suspects))

    def _check_history(self) -> None:
        """What git alone says of each culprit: its PR, its other landings, and whether it has been reverted since."""
        if not (repository := self._repository):
            return
        ends, culprits = self._found.ends, self._found.culprits
        tip = (ends and ends.after.commit) or repository.resolve("HEAD")
        for culprit in reversed(culprits):
            sha, has_landed = culprit.commit.sha, self._is_ancestor(culprit.commit.sha, tip)
            if not culprit.pr and (
                pr := next((s.pr for s in self._job.suspects if s.pr and self._holds(s, sha)), None)
            ):
                amended(self._log, culprit, pr=pr)
            if sha == self._found.culprits[0].commit.sha and (version := repository.first_release_with(sha)):
                self._log.add(FirstSlow(version))
            self._log.add(*filter(None, [other_landing(repository, culprit.commit, (has_landed and tip) or sha)]))
            if tip and has_landed and not ends and culprit.change.is_reverted_at(repository, tip):
                later = Message("reverted_since", culprit=sha[:7], ratio=math.exp(culprit.step.size.mean))
                left = 0 if self._found.culprits[1:] else 1  # alone, it still is what the thread saw
                amended(self._log, culprit, later=later, share_left=left)

    def _outcome(self, suspect: Suspect) -> Literal["culprit", "cleared", "unknown"]:
        found = self._found
        if any(self._holds(suspect, culprit.commit.sha) for culprit in found.culprits):
            return "culprit"
        verdict = own.comparison.verdict if (own := found.compared.get(suspect)) else None
        if verdict == "slower":
            is_gone = found.was_won_back(suspect) or any(self._holds(suspect, one.commit.sha) for one in found.everyone)
            return "unknown" if is_gone else "culprit"
        return "cleared" if verdict in ("no_change", "faster") else "unknown"

    def _is_ancestor(self, one: str | None, other: str | None) -> bool:
        return bool(self._repository and one and other and self._repository.is_ancestor(one, other))

    def _holds(self, span: Span, commit: str | None) -> bool:
        return self._is_ancestor(commit, span.after.commit) and not self._is_ancestor(commit, span.before.commit)
