"""Try the readings of a thread in turn, until one gives an answer."""

from collections.abc import Callable

from runner.formats.job import Job
from runner.formats.message import Message
from runner.formats.report import OtherReading, Report
from runner.metrics.values import PROCESS_TIME
from runner.repros.clocks import WHOLE
from runner.repros.python import without_needless_waits, without_the_failed_import

Answer = Callable[[Job], Report]
_MOST_TRIED, _MOST_IMPORTS = 4, 5


def _without_what_is_needless(job: Job, answer: Answer) -> Report:
    """If the script then fails for the lack of one, the first failure says best what to do."""
    first = report = answer(job)
    names: list[str] = []
    while report.failure and report.failure.side and len(names) < _MOST_IMPORTS:
        is_of_one_side = report.failure.side != "both" and not report.is_of_one_side
        log = report.failure.log
        if is_of_one_side or not (
            found := without_the_failed_import(job.repro, log) or without_needless_waits(job.repro, log)
        ):
            break
        job, names = job.model_copy(update={"repro": found[0]}), [*names, found[1]]
        report = answer(job)
    if not names or (report.failure and "NameError" in report.failure.message):
        return first
    return report.model_copy(update={"notes": (str(Message("imports_left_out", names=names)), *report.notes)})


def _worth(report: Report) -> int:
    """A comparison is best, then a timing of the script's own, then that of its whole run."""
    if report.measurements:
        return 1 + (report.measurements[0].name not in (PROCESS_TIME, WHOLE))
    return 0 if report.failure else 3


def _may_do_better(reading: Job, best: Report) -> bool:
    if best.stopped or (best.failure and not best.failure.side):  # no fault of this reading's
        return False
    return _worth(best) < 2 or (_worth(best) == 2 and bool(reading.variants))


def best_answer(job: Job, answer: Answer) -> Report:
    """The report says which reading it follows, and offers the others."""
    tried: dict[int, Report] = {}
    for number, reading in enumerate(job.readings):
        if not tried or (len(tried) < _MOST_TRIED and _may_do_better(reading, max(tried.values(), key=_worth))):
            tried[number] = _without_what_is_needless(reading, answer)
    number = max(tried, key=lambda number: _worth(tried[number]))
    report, title, first = tried[number], job.readings[number].title, tried[0]
    notes = [Message("reading_gave_way", first=job.title, failure=first.failure, title=title)] if number else []
    others = [OtherReading(title=one.title, options=one.options) for one in job.others if one.title != title]
    return report.model_copy(
        update={
            "reading": number,
            "notes": (*map(str, notes), *report.notes),
            "other_readings": (*report.other_readings, *others),
            "runs": sum(one.runs for one in tried.values()),
        }
    )
