"""All that a job has found. A finding never changes, and a later one may refer to an earlier one or replace it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runner.causes.finding import Explanation
from runner.compare.comparison import Comparison
from runner.compare.measure import Failed
from runner.formats.job import Repro, Span
from runner.formats.problem import Problem
from runner.formats.report import Checked, KernelScript, SuspectOutcome
from runner.investigation.ends import ComparedSpan
from runner.investigation.one_run import Chosen
from runner.investigation.one_side import OneSide
from runner.remedies.workarounds import Trial
from runner.search.found import Confirmed, OpenRange, SearchFinding, SearchResults

_WORST_FIRST = ("slower", "inconclusive", "faster", "no_change")


@dataclass(frozen=True)
class EndsChosen:
    """The span that the job is about from here on. The one that it was about before may be dropped from the report."""

    span: Span | None
    drops: Span | None = None


@dataclass(frozen=True)
class Compared:
    span: Span  # as it was asked for
    result: ComparedSpan


@dataclass(frozen=True)
class NotRun:
    span: Span | None  # None where the job itself could not go on
    error: Problem | Failed


@dataclass(frozen=True)
class Explained:
    subject: Span | str  # a span, or a culprit's commit
    explanation: Explanation


@dataclass(frozen=True)
class HasACulprit:
    span: Span


@dataclass(frozen=True)
class WonBack:
    """A suspect that lies between ends whose difference does not need it."""

    span: Span
    ends: Span


@dataclass(frozen=True)
class Unsearched:
    """What is left open if the job is stopped before a search narrows it."""

    range: OpenRange | None


@dataclass(frozen=True)
class Tuned:
    """A search for workarounds has begun, or has tried all that it meant to."""

    is_whole: bool


@dataclass(frozen=True)
class ExplainedCase:
    """One more benchmark of a suite that moved."""

    name: str
    explanation: Explanation


_OfSpans = EndsChosen | Compared | NotRun | OneSide | Chosen | Explained | HasACulprit | WonBack | Unsearched
Finding = Repro | SuspectOutcome | Checked | Trial | Tuned | KernelScript | ExplainedCase | _OfSpans | SearchFinding


@dataclass(frozen=True)
class Results(SearchResults):
    findings: Sequence[Finding]

    @property
    def ends(self) -> Span | None:
        return next((ends.span for ends in reversed(self.of(EndsChosen))), None)

    @property
    def _by_span(self) -> dict[Span | None, Compared | NotRun]:
        found: dict[Span | None, Compared | NotRun] = {}
        for finding in self.findings:
            if isinstance(finding, Compared | NotRun):
                found[finding.span] = finding
            elif isinstance(finding, EndsChosen) and finding.drops:
                found.pop(finding.drops, None)
        return found

    @property
    def compared(self) -> dict[Span, ComparedSpan]:
        return {one.span: one.result for one in self._by_span.values() if isinstance(one, Compared)}

    @property
    def errors(self) -> dict[Span | None, Problem | Failed]:
        return {one.span: one.error for one in self._by_span.values() if isinstance(one, NotRun)}

    @property
    def explanations(self) -> dict[Span | str, Explanation]:
        return {one.subject: one.explanation for one in self.of(Explained)}

    def was_won_back(self, span: Span) -> bool:
        return self.ends in self.compared and any((one.span, one.ends) == (span, self.ends) for one in self.of(WonBack))

    @property
    def headline(self) -> Span | None:
        """The verdict comes from the ends if they show the slowdown, else from whatever fares worst."""
        compared, ends = self.compared, self.ends

        def rank(span: Span) -> tuple[int, bool, bool, float]:
            comparison = compared[span].comparison
            order, is_settled = _WORST_FIRST.index(comparison.verdict), comparison.verdict != "inconclusive"
            has_a_culprit = any(one.span == span for one in self.of(HasACulprit))
            return (
                min(order, 1) if span == ends and is_settled else order,
                span != ends,
                not has_a_culprit,
                -comparison.size,
            )

        return min((span for span in compared if not self.was_won_back(span)), key=rank, default=None)

    @property
    def comparison(self) -> Comparison | None:
        """That of the headline."""
        return self.compared[span].comparison if (span := self.headline) else None

    @property
    def was_partly_won_back(self) -> bool:
        """The largest culprit. Its own account then tells of time that the slow end no longer loses."""
        return any(one.share_left < 1 for one in self.culprits[:1])

    @property
    def explained_culprit(self) -> Confirmed | None:
        """The largest, if it has an explanation."""
        return next((one for one in self.culprits[:1] if one.commit.sha in self.explanations), None)


class Log:
    def __init__(self, on_finding: Callable[[Finding], None]) -> None:
        self._findings: list[Finding] = []
        self._on_finding = on_finding

    def add(self, *findings: Finding) -> None:
        for finding in findings:
            self._findings.append(finding)
            self._on_finding(finding)

    @property
    def results(self) -> Results:
        return Results(tuple(self._findings))
