"""Make the seeded runs that tell whether two sides compute the same: one a side, and one more where they differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from runner.compare.recorded import Subject
from runner.formats.message import Message
from runner.formats.report import Checked
from runner.results.difference import Computed, Gap, gaps_between, results_of
from runner.runs.request import Recorder, RunRequest, Starts
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs

_MOST_REGIONS = 8


def _starts_of(subject: Subject, keys: Sequence[str]) -> Starts:
    """The lines that lead to the start of each metric's region."""
    ties = filter(None, (replace(subject, key=key).tie(subject.first) for key in keys[:_MOST_REGIONS]))
    lines = subject.first.reads.lines
    return tuple(dict.fromkeys(lines[tie.region.start] for tie in ties if tie.region.start < len(lines)))


def _own_rounds(run: Run, subject: Subject, starts: Starts, own: Starts) -> Computed:
    """Where one process times both variants at the same lines, they are two cases of one region."""
    rounds = [one for one in run.rounds if one.start < len(starts) and starts[one.start] in own]
    if subject.side.picks and len(rounds) > 1:
        region = tie.region if (tie := subject.tie(subject.first)) else None
        rounds = rounds[region.part :][:1] if region and region.parts == len(rounds) else []
    return Computed(rounds, run.result_lines)


def _any_is_wide(gaps: Mapping[str, Gap | None]) -> bool:
    return any(gap and gap.is_wide for gap in gaps.values())


def _forked(runs: Runs, requests: Sequence[RunRequest], subjects: Sequence[Subject]) -> list[Run] | None:
    """A fork is seeded only after the imports, so forks can show that two sides agree, but not that they differ."""
    if not all(subject.shortcut and subject.shortcut.watches_clocks for subject in subjects):
        return None
    made = runs.screen([replace(one, shortcut=own.shortcut) for one, own in zip(requests, subjects, strict=True)])
    return list(filter(None, made)) if all(made) else None


def check(
    runs: Runs, subjects: Sequence[Subject], keys: Sequence[str], timed: Sequence[Sequence[Run]] = ()
) -> Checked | None:
    """None where there is nothing to compare. `timed` has pairs of runs, whose printed lines serve without a region."""
    own = [_starts_of(subject, keys) for subject in subjects]
    is_one_process = subjects[0].side.key == subjects[1].side.key and bool(subjects[0].side.picks)
    starts = [tuple(dict.fromkeys((*own[0], *own[1])))] * 2 if is_one_process else own
    requests = [
        RunRequest(subject.side, "results", subject.tuning, recorder=Recorder(starts=lines), may_overlap=True)
        for subject, lines in zip(subjects, starts, strict=True)
    ]

    def computed(pair: Sequence[Run]) -> list[Computed]:
        return list(map(_own_rounds, pair, subjects, starts, own))

    try:
        if not (all(own) or (timed[1:] and timed[0][0].result_lines and not is_one_process)):
            return None
        if all(own) and (forked := _forked(runs, requests, subjects)):
            gaps = gaps_between(*computed(forked), is_one_process=is_one_process)
            if not _any_is_wide(gaps) and (found := results_of(gaps)).outcome == "same":
                return found
        runs.prefetch(requests if all(own) else ())
        first = computed([runs.once(request) for request in requests] if all(own) else timed[0])
        gaps = gaps_between(*first, is_one_process=is_one_process)
        if not _any_is_wide(gaps):
            return results_of(gaps)
        again = computed(runs.round(requests) if all(own) else timed[1])
    except RunFailed as failed:
        return Checked(outcome="unknown", summary=str(Message("results_unknown", why="failed", error=failed.message)))
    return results_of(gaps, list(map(gaps_between, first, again)))


def check_case(runs: Runs, subjects: Sequence[Subject], timed: Sequence[Sequence[Run]]) -> Checked | None:
    """Of one benchmark of a suite. Only a run of it alone shows where its region starts."""
    try:
        alone = [replace(subject, first=runs.once(subject.request("sampled"))) for subject in subjects]
    except RunFailed:
        return None
    return check(runs, alone, [subjects[0].key], timed)
