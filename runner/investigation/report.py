"""From a job's findings to its report. Their messages become sentences here."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from runner.causes.explain import unexplained
from runner.causes.finding import Explanation
from runner.causes.flaws import flaws_of
from runner.compare import evidence
from runner.compare.comparison import Comparison
from runner.compare.first_use import first_uses
from runner.compare.measure import Failed
from runner.compare.objections import NotAllTested
from runner.compare.series import WIDEST, Series
from runner.formats.faults import kind_of
from runner.formats.job import Job, Repro, Span
from runner.formats.message import Message
from runner.formats.problem import SIDES, Problem, StopReason
from runner.formats.report import (
    BuildUsed,
    Cause,
    Checked,
    Claimed,
    Culprit,
    Dependency,
    Failure,
    Hunk,
    KernelScript,
    Method,
    Metric,
    Newest,
    Range,
    Reason,
    Report,
    Searched,
    SettingsTried,
    SuspectOutcome,
)
from runner.investigation.findings import ExplainedCase, Results, Tuned, Unsearched
from runner.investigation.one_run import Chosen
from runner.investigation.one_side import OneSide
from runner.metrics.values import PEAK_MEMORY, PROCESS_TIME
from runner.remedies.workarounds import Trial
from runner.runs.request import Side
from runner.runs.run import Run
from runner.search import hunks
from runner.search.found import Confirmed, FirstSlow, MissedGain, OpenRange

_MOST_HUNKS_LISTED, _LONGEST_PATCH = 20, 20_000
_FAR_MORE = 1.25  # times what the ends lost, for a culprit's own times to look wrong beside theirs


def _headline(found: Results, job: Job) -> Comparison | None:
    """Suspects can only clear a thread if all of them were tested. Until the ends are settled, a culprit speaks."""
    if not (span := found.headline):
        return None
    if found.compared[span].comparison.is_a_glance and found.culprits:
        return found.culprits[0].comparison
    lacks_some = found.ends not in found.compared and len(found.compared) < len(job.suspects) + bool(found.ends)
    return found.compared[span].comparison.with_objections(*[NotAllTested()] * lacks_some)


def _not_compared(found: Results) -> Iterator[Message]:
    for span, error in found.errors.items():
        if span:
            yield Message("not_compared", before=span.before.label, after=span.after.label, error=error.message)
        else:
            yield error.message


def _ranges(found: Results, comparison: Comparison, stopped: StopReason | None) -> list[Range]:
    """Where a search was left open. A job that was stopped before its search has the whole span."""
    ranges = [_range(open_range, stopped) for open_range in found.of(OpenRange)]
    unsearched = next((one.range for one in reversed(found.of(Unsearched))), None)
    if stopped and unsearched and not (ranges or found.culprits) and comparison.is_provisionally_slower:
        return [_range(unsearched, stopped)]
    return ranges


def _explanation(found: Results, headline: Span, comparison: Comparison) -> tuple[Explanation, Confirmed | None]:
    """That of the largest culprit, with that culprit, or else that of the ends."""
    culprit, of_the_ends = found.explained_culprit, found.explanations.get(headline)
    if culprit and (own := found.explanations[culprit.commit.sha]) is not of_the_ends:
        if found.was_partly_won_back and of_the_ends and of_the_ends.finding and of_the_ends.finding.kind != "unknown":
            return of_the_ends, None
        return _for_the_ends(own, culprit, comparison), culprit
    return of_the_ends or unexplained(comparison), culprit


def _notes(found: Results, comparison: Comparison, ranges: list[Range], stopped: StopReason | None) -> list[Message]:
    assert found.headline
    return [
        *(gain.message for gain in found.of(MissedGain)),
        *found.of(Message),
        *found.compared[found.headline].notes,
        *_about_the_runs(comparison),
        *(culprit.later for culprit in found.everyone if culprit.later),
        *_not_compared(found),
        *([Message("stopped", reason=stopped)] if stopped and not ranges else []),
        *(Message("also_open", range=other) for other in ranges[1:3]),
    ]


def report_of(found: Results, job: Job, runs: int, method: Method | None, stopped: StopReason | None) -> Report:
    """`method` lacks the facts that only the comparison knows."""
    common: dict[str, Any] = {"runs": runs, "repro": [job.repro, *found.of(Repro)][-1], "stopped": stopped}
    common |= _remedies(found)
    notes, comparison = found.of(Message), _headline(found, job)
    if (alone := found.of(OneSide)) and method:
        return _of_one_side(alone[-1], [*_about_the_first_run(alone[-1].first, job), *notes], method, common)
    if not (found.headline and comparison and comparison.deciding and method):
        error = found.errors.get(None) or (None if comparison else next(iter(found.errors.values()), None))
        return Report(notes=_sentences(notes), **common, **(_glimpse(comparison) | _without_timings(error, stopped)))
    series, culprits = comparison.deciding[comparison.lead], found.culprits
    ranges, chosen = _ranges(found, comparison, stopped), found.of(Chosen)
    explanation, explained = _explanation(found, found.headline, comparison)
    reasons = comparison.reasons if comparison.verdict == "inconclusive" else []
    cause = _cause(explanation, explained, comparison, is_alone=not (culprits[1:] or ranges))
    notes = [*_about_the_first_run(comparison.first[1], job), *_notes(found, comparison, ranges, stopped)]
    facts = {
        "pairs": len(series.pairs),
        "repeated_pairs": series.repeated,
        "cold": series.plan.mode == "cold",
        "way": series.way,
        "is_borne_out": series.is_borne_out,
    }
    return Report(
        verdict=comparison.verdict,
        metrics=_metrics(comparison),
        **_parts_of(explanation if comparison.verdict != "inconclusive" else Explanation(explanation.kernels)),
        cause=cause,
        culprits=tuple(
            _culprit(one, found.explanations.get(one.commit.sha) if at else None) for at, one in enumerate(culprits)
        ),
        dependencies=tuple(found.of(Dependency)),
        first_slow_version=next((first.version for first in found.of(FirstSlow)), None),
        newest=tuple(found.of(Newest)),
        searches=tuple(found.of(Searched)),
        range=next(iter(ranges), None),
        builds=_builds(comparison.sides, are_printed=all(one.are_printed for one in chosen)),
        suite=comparison.suite
        and comparison.suite.model_copy(update={"reasons": _reasons(found, comparison, explanation)}),
        claim=_claim(chosen, comparison, job),
        first_uses=None if comparison.rehearsed == () else tuple(first_uses(comparison)),
        other_readings=chosen[-1].others if chosen else (),
        reason=" ".join(_sentences([objection.message for objection in reasons])) or None,
        objections=tuple(dict.fromkeys(objection.kind for objection in reasons)),
        host_bound=comparison.is_host_bound,
        suspects=tuple(found.of(SuspectOutcome)),
        notes=tuple(note for note in _sentences(notes) if not cause or note not in cause.summary),
        logs={side: run.log for side, run in zip(SIDES, comparison.first, strict=True)},
        method=method.model_copy(update=facts),
        **common,
    )


def _remedies(found: Results) -> dict[str, Any]:
    tried, searches = found.of(Trial), found.of(Tuned)
    offered = sorted(filter(None, (one.workaround for one in tried)), key=lambda one: one.ratio)
    settings = SettingsTried(
        count=len(tried),
        refused=tuple(one.line for one in tried if one.is_unchecked),
        unsettled=tuple(one.line for one in tried if one.is_unsettled),
        is_whole=bool(searches and searches[-1].is_whole),
    )
    return {
        "results": next(iter(found.of(Checked)), None),
        "workarounds": tuple(offered),
        "kernel_script": next(iter(found.of(KernelScript)), None),
        "settings": settings if searches else None,
    }


def _reasons(found: Results, comparison: Comparison, leading: Explanation) -> tuple[Reason, ...]:
    """Benchmarks share a reason if their largest entries are the same line or operator, and moved the same way."""
    groups: dict[object, list[tuple[str, str]]] = {}
    for case in (ExplainedCase(comparison.lead, leading), *found.of(ExplainedCase)):
        account, finding = case.explanation.account, case.explanation.finding
        if finding and finding.kind != "unknown":
            top = account and account.entries and account.entries[0 if account.measured_us > 0 else -1]
            key = (top.file, top.line, top.name, comparison.metrics[case.name].verdict) if top else case.name
            groups.setdefault(key, []).append((case.name, str(finding.message)))
    return tuple(Reason(names=tuple(name for name, _ in group), summary=group[0][1]) for group in groups.values())


def _claim(chosen: Sequence[Chosen], comparison: Comparison, job: Job) -> Claimed | None:
    """The sides may have been swapped since they were chosen."""
    if not chosen:
        is_comparable = job.expects == "regression" and (comparison.on_gpu or not job.claim.is_about_a_gpu)
        return Claimed(ratio=job.claim.ratio) if job.claim.ratio and is_comparable else None
    found = chosen[-1].claimed
    if comparison.sides == chosen[-1].sides or not (found.figures and found.ratio):
        return found
    return found.model_copy(update={"figures": found.figures[::-1], "ratio": 1 / found.ratio})


def _about_the_first_run(run: Run, job: Job) -> Iterator[Message]:
    if run.late_failure:
        yield Message("failed_late", facts=run.late_failure.facts)
    if job.claim.is_about_a_gpu and run.capture.peak_device_bytes is None:
        yield Message("ran_without_a_gpu")


def _of_one_side(alone: OneSide, notes: list[Message], method: Method, common: dict[str, Any]) -> Report:
    finding, is_the_process = alone.explanation.finding, alone.plan.deciding == [PROCESS_TIME]
    bare = [value.name for value in alone.plan.metrics.values() if not value.sure]
    return Report(
        verdict="measured",
        measurements=alone.measurements,
        executed=alone.executed,
        **_parts_of(alone.explanation),
        cause=finding.as_cause() if finding else None,
        builds=_builds((alone.side, alone.side))[1:],
        notes=_sentences([*notes, *alone.first.warnings, *[Message("timing_the_process", bare=bare)] * is_the_process]),
        logs={"after": alone.first.log},
        method=method.model_copy(update={"cold": alone.plan.mode == "cold"}),
        **common,
    )


def _for_the_ends(found: Explanation, culprit: Confirmed, ends: Comparison) -> Explanation:
    """A culprit's account is made against its parent. Whatever else lies between the ends is part of its remainder."""
    if not found.account or (key := culprit.comparison.lead) not in ends.metrics:
        return found
    own, whole = (_lost(comparison.metrics[key]) for comparison in (culprit.comparison, ends))
    if ends.metrics[key].unit != culprit.comparison.metrics[key].unit or not own:
        return found
    more_us = found.account.measured_us * (whole / own - 1)
    sums = {
        "measured_us": found.account.measured_us + more_us,
        "unexplained_us": found.account.unexplained_us + more_us,
        "elsewhere_us": more_us,
        "commit": culprit.commit.sha,
    }
    if (finding := found.finding) and own > _FAR_MORE * whole:
        whose = Message("of_the_culprit_itself", commit=culprit.commit.sha, metric=culprit.comparison.metrics[key])
        finding = replace(finding, message=Message("sentences", parts=[finding.message, whose]))
    return replace(found, finding=finding, account=found.account.model_copy(update=sums))


def _lost(metric: Metric) -> float:
    return metric.after - metric.before if metric.better == "lower" else 1 / metric.after - 1 / metric.before


def _parts_of(found: Explanation) -> dict[str, Any]:
    return {"kernels": found.kernels, "account": found.account, "memory": found.memory, "exhibits": found.exhibits}


def _sentences(messages: list[Message]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, messages)))


def _glimpse(comparison: Comparison | None) -> dict[str, Any]:
    """What the first runs printed, for a job that was stopped before any pair."""
    if not comparison:
        return {}
    metrics = Series(comparison.sides, comparison.plan, pairs=(comparison.first,)).metrics
    return {
        "metrics": tuple(metrics[key] for key in comparison.plan.deciding if key in metrics),
        "builds": _builds(comparison.sides),
    }


def _without_timings(error: Problem | Failed | None, stopped: StopReason | None) -> dict[str, Any]:
    error = None if stopped == "cancelled" else error  # an interrupt also ends git, which looks like a failure
    if isinstance(error, Failed):
        failure = Failure(
            side=error.side, kind=kind_of(error.message, "repro"), message=str(error.message), log=error.log
        )
        return {"verdict": "failed", "failure": failure, "builds": _builds(error.sides)}
    if error:
        return {"verdict": "failed", "failure": Failure.of(error)}
    reason = str(Message("stopped_before_timing", reason=stopped))
    return {"verdict": "inconclusive", "reason": reason, "objections": ("cut_short",)}


def _builds(sides: tuple[Side, Side], *, are_printed: bool = True) -> tuple[BuildUsed, ...]:
    return tuple(
        BuildUsed(
            side=name,
            kind=build.kind,
            variant=side.variant.label or None,
            command=side.variant.command,
            is_printed=are_printed,
            is_working_folder=build.revision.is_working_folder,
            wheel=build.wheel,
            exact=build.exact,
            lock=dict(build.lock),
            commit=build.revision.commit,
            version=build.revision.version,
        )
        for name, side, build in zip(SIDES, sides, (side.build for side in sides), strict=True)
    )


def _metrics(comparison: Comparison) -> tuple[Metric, ...]:
    """The one that decided, then the slower ones and the faster ones, each with the largest change first."""

    def place(metric: Metric) -> tuple[bool, int, bool, bool, float]:
        role, has_moved = ("decides", "control", "info").index(metric.role), metric.verdict in ("slower", "faster")
        size = abs(math.log(metric.ratio)) * has_moved
        return metric is not comparison.metrics[comparison.lead], role, metric.verdict != "slower", not has_moved, -size

    shown = (metric for key, metric in comparison.metrics.items() if key != PEAK_MEMORY or comparison.has_its_own_peak)
    return tuple(sorted(shown, key=place))


def _about_the_runs(comparison: Comparison) -> Iterator[Message]:
    if comparison.is_host_bound and comparison.verdict == "no_change":
        yield Message("device_share", share=comparison.device_share)
    if comparison.process_moved_alone and (whole := comparison.metrics[PROCESS_TIME]).verdict in ("slower", "faster"):
        yield Message("process_moved", metric=whole)
    yield from [Message("no_rehearsal")] * (comparison.rehearsed == ())
    yield from (flaw.finding.message for flaw in flaws_of(comparison))
    runs = [run for pair in (comparison.first, *comparison.series[0].pairs, comparison.profiled or ()) for run in pair]
    reasons = comparison.reasons if comparison.verdict == "inconclusive" else []
    told = [objection.message for objection in reasons]
    others = [objection.message for objection in comparison.objections if objection.is_worth_a_note]
    yield from (
        note
        for note in (*others, *evidence.worth_knowing(comparison.series, comparison.metrics, runs))
        if note not in told
    )
    for series in comparison.series:
        if series.plan.purpose == "retuned" and comparison.verdict != "inconclusive":
            metric = series.metrics[series.plan.deciding[0]]
            is_the_culprits = series.sides != comparison.sides
            yield Message(
                "confirmed_after_tuning" if is_the_culprits else "held_after_tuning",
                name=metric.name,
                ratio=metric.ratio,
            )


def _cause(explanation: Explanation, culprit: Confirmed | None, ends: Comparison, *, is_alone: bool) -> Cause | None:
    if not explanation.finding or ends.verdict == "inconclusive":
        return None
    cause = explanation.finding.as_cause()
    if not culprit:
        return cause
    metric = ends.metrics.get(culprit.key, ends.metrics[ends.lead])
    may_be_all = is_alone and _culprit(culprit).may_explain(metric, culprit.share_left)
    part = 1 if may_be_all else min(culprit.size_left / math.log(metric.cost_ratio), 1)
    return cause.model_copy(update={"commit": culprit.commit.sha, "share": cause.share and max(cause.share * part, 0)})


def _culprit(found: Confirmed, explanation: Explanation | None = None) -> Culprit:
    change, finding = found.at_the_end or found.change, explanation.finding if explanation else None
    patch = hunks.patch_of(change.texts, change.edits)
    return Culprit(
        commit=found.commit.sha,
        parent=found.commit.parents[0],
        pr=found.pr,
        title=found.commit.title[:200],
        metric=found.comparison.plan.metrics[found.key].name,
        ratio=math.exp(found.step.size.mean),
        highest_ratio=math.exp(min(found.step.size.interval[1], WIDEST)),
        hunks=tuple(Hunk(file=edit.file, line=edit.start + 1) for edit in found.change.edits[:_MOST_HUNKS_LISTED]),
        narrowed=found.hunk_share is not None,
        hunk_share=found.hunk_share and found.hunk_share * found.share_left,
        patch=patch if len(patch) <= _LONGEST_PATCH else "",
        rewritten=found.is_rewritten,
        reason=str(finding.message) if finding and finding.kind != "unknown" else None,
    )


def _range(found: OpenRange, stopped: StopReason | None) -> Range:
    good, bad = (revision.version or revision.commit or "" for revision in (found.good, found.bad))
    return Range(
        good=good, bad=bad, size=found.size, reason=str(found.reason or Message("open_stopped", reason=stopped))
    )
