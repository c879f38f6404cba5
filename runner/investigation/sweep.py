"""Answer a job once for each value of a size, and join the reports."""

import math
from collections.abc import Callable, Sequence

from runner.formats.job import Compare, Job, Repro, Sweep, Versus
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import Report, Size
from runner.repros.python import with_values

_WORST_FIRST = ("slower", "measured", "failed", "inconclusive", "faster", "no_change")


def _with_value(job: Job, sweep: Sweep, value: str) -> Job:
    """It replaces `{NAME}` in the commands. Where none has that, it is given to a variable of the script."""
    blank, question = f"{{{sweep.name}}}", job.question
    if not any(blank in (command or "") for command in (job.repro.command, *(v.command for v in job.variants or ()))):
        return job.model_copy(
            update={"repro": with_values(job.repro, {sweep.name: value}), "others": (), "sweep": None}
        )
    if isinstance(question, Versus):
        variants = (
            v.model_copy(update={"command": v.command and v.command.replace(blank, value)}) for v in question.variants
        )
        question = question.model_copy(update={"variants": tuple(variants)})
    repro: Repro = job.repro.model_copy(update={"command": job.repro.command.replace(blank, value)})
    return job.model_copy(update={"repro": repro, "question": question, "others": (), "sweep": None})


def _badness(report: Report) -> tuple[int, float]:
    """A size that failed does not hide those that were measured alone."""
    size = abs(math.log(report.metrics[0].cost_ratio)) if report.metrics else 0
    return -_WORST_FIRST.index(report.verdict), size


def _size(value: str, report: Report, like: Report) -> Size:
    """Its sides are in the order of `like`, although two variants may change places from one size to another."""
    lead = report.metrics[0] if report.metrics else next(iter(report.measurements), None)
    labels = [[build.variant for build in one.builds] for one in (report, like)]
    if not (report.metrics and labels[0] != labels[1] and labels[0] == labels[1][::-1]):
        return Size(
            value=value, verdict=report.verdict, metric=lead, failure=report.failure.message if report.failure else None
        )
    turned = report.metrics[0].swapped
    return Size(
        value=value, verdict=turned.verdict if report.verdict in ("slower", "faster") else report.verdict, metric=turned
    )


def _as_typed(job: Job, report: Report, blank: str, value: str) -> dict[str, object]:
    """The commands with their blanks, which stand for all the values."""
    commands = {variant.label: variant.command for variant in job.variants or ()}
    builds = (
        build.model_copy(update={"command": commands[build.variant], "variant": build.variant.replace(blank, value)})
        if build.variant and build.variant in commands
        else build
        for build in report.builds
    )
    return {"repro": job.repro, "builds": tuple(builds)}


def _rows(worst: Report, sizes: Sequence[Size], name: str, value: str) -> dict[str, object]:
    """The worst size comes first, and also keeps its other metrics that moved. Each name gets its size."""
    leads = [(size.metric, size.value) for size in sorted(sizes, key=lambda size: size.value != value) if size.metric]
    rest = [(m, value) for m in worst.metrics[1:] if m.role == "decides" or m.is_much_more_memory]
    named = [row.model_copy(update={"name": f"{row.name}, {name}={own}"}) for row, own in (*leads, *rest)]
    culprits = (c.model_copy(update={"metric": c.metric and f"{c.metric}, {name}={value}"}) for c in worst.culprits)
    alike = tuple(row for row in named if (row.verdict == "measured") == bool(worst.measurements))
    return {"measurements" if worst.measurements else "metrics": alike, "culprits": tuple(culprits)}


def _left_out(sweep: Sweep, worst: Report, values: Sequence[str]) -> dict[str, object]:
    """Only a slowdown stands without the values that did not run."""
    text = str(Message("sizes_not_run", name=sweep.name, values=values))
    if worst.verdict in ("faster", "no_change"):
        return {"verdict": "inconclusive", "reason": text, "cause": None, "account": None}
    return {"notes": (text, *worst.notes)}


def _joined(job: Job, sweep: Sweep, reports: Sequence[Report]) -> Report:
    by_value = dict(zip(sweep.values, reports, strict=False))
    value = max(by_value, key=lambda one: _badness(by_value[one]))
    worst, missing = by_value[value], sweep.values[len(reports) :]
    sizes = [_size(one, report, worst) for one, report in by_value.items()]
    workarounds = (
        found.model_copy(update={"size": f"{sweep.name}={one}"})
        for one, report in by_value.items()
        for found in report.workarounds
    )
    joined = worst.model_copy(
        update={
            **_rows(worst, sizes, sweep.name, value),
            **_as_typed(job, worst, f"{{{sweep.name}}}", value),
            "sweep": sweep.name,
            "sizes": (*sizes, *(Size(value=one, verdict="inconclusive") for one in missing)),
            "results": next((report.results for report in reports if report.results_differ), worst.results),
            "workarounds": tuple(sorted(workarounds, key=lambda found: found.ratio)),
            "stopped": reports[-1].stopped,
            "notes": (str(Message("sweep_explained", name=sweep.name, value=value)),) * bool(worst.cause) + worst.notes,
            "runs": sum(report.runs for report in reports),
        }
    )
    return joined.model_copy(update=_left_out(sweep, joined, missing)) if missing else joined


def for_each_value(job: Job, answer: Callable[[Job], Report]) -> Report:
    """A search is made only for the size that fares worst."""
    if not (sweep := job.sweep):
        return answer(job)
    try:
        jobs = [_with_value(job, sweep, value) for value in sweep.values]
    except Problem as problem:
        return Report.failed(problem)
    brief: dict[str, object] = {
        "comparisons": job.comparisons * len(jobs),
        "tunes": "" if job.tunes == "briefly" else job.tunes,
    }
    brief |= {"question": Compare(ends=job.search.ends)} if job.search and job.search.ends else {}
    reports: list[Report] = []
    for one in jobs:
        reports += [] if reports and reports[-1].stopped else [answer(one.model_copy(update=brief))]
    worst = reports.index(max(reports, key=_badness))
    if "question" in brief and reports[worst].verdict == "slower" and not reports[-1].stopped:
        searched = answer(jobs[worst])
        reports[worst] = searched if searched.verdict == "slower" else reports[worst]
    return _joined(job, sweep, reports)
