"""After the answer: check that both sides compute the same, look for a workaround, and isolate a slow kernel."""

import math
from contextlib import suppress

from runner.causes.finding import Explanation
from runner.compare.first_use import first_uses
from runner.compare.measure import subjects_of
from runner.compare.recorded import Subject
from runner.formats.events import Stage
from runner.formats.message import Message
from runner.formats.units import dimension
from runner.investigation.bench import Bench
from runner.investigation.findings import Log, Results, Tuned
from runner.investigation.one_side import OneSide
from runner.remedies import same_results
from runner.remedies.candidates import Clues
from runner.remedies.kernel_script import script_for
from runner.remedies.workarounds import Target, WorkaroundSearch
from runner.results.difference import of_a_suite
from runner.runs.runs import RunFailed

_LINES_AROUND, _MOST_ENTRIES, _MOST_FACTS = 15, 5, 3
_MOST_CASES_CHECKED, _MOST_FOR_A_SCRIPT_S = 20, 120


def check_results(bench: Bench, log: Log) -> None:
    if not ((comparison := log.results.comparison) and comparison.deciding):
        return
    runs, pairs = bench.runs, comparison.series[0].pairs
    runs.tell(Stage(Message("checking_results")))
    with runs.budget.stage("results"), suppress(RunFailed):
        if comparison.suite:
            names = comparison.moved_cases[:_MOST_CASES_CHECKED] or [comparison.lead]
            found = {name: same_results.check_case(runs, subjects_of(comparison, name), pairs) for name in names}
            checked = of_a_suite({name: one for name, one in found.items() if one}, comparison.suite.total)
        else:
            keys = [comparison.lead, *(() if comparison.plan.is_one_process else comparison.deciding)]
            checked = same_results.check(runs, subjects_of(comparison, comparison.lead), keys, pairs)
        log.add(*filter(None, [checked]))


def _target(found: Results) -> tuple[Target, Explanation | None] | None:
    """The slow side, or the only one."""
    for alone in found.of(OneSide)[-1:]:
        key, lead = alone.plan.deciding[0], alone.measurements[0]
        costs = [math.log(value) * (1 if lead.better == "lower" else -1) for value in lead.values if value > 0]
        return Target(Subject(alone.side, alone.first, key, lead.unit), alone.plan, costs, None), alone.explanation
    if not (found.headline and (comparison := found.comparison) and comparison.verdict == "slower"):
        return None
    if any(use.metric == comparison.metrics[comparison.lead].name for use in first_uses(comparison)):
        return None  # the remedy is a warm-up
    series, lost = comparison.deciding[comparison.lead], -math.expm1(-comparison.size)
    subject = subjects_of(comparison, comparison.lead)[1]
    target = Target(subject, series.plan, [after for _, after in series.costs(comparison.lead)], lost)
    return target, found.explanations.get(found.culprits[0].commit.sha if found.culprits else found.headline)


def _clues(found: Results, target: Target, explanation: Explanation | None) -> Clues:
    entries = explanation.account.entries[:_MOST_ENTRIES] if explanation and explanation.account else ()
    edits = [(culprit.change, edit) for culprit in found.culprits for edit in culprit.change.edits[:50]]
    around = (
        b"".join(
            (
                *edit.was,
                *change.texts[edit.file].splitlines(True)[
                    max(edit.start - _LINES_AROUND, 0) : edit.end + _LINES_AROUND
                ],
            )
        )
        for change, edit in edits
    )
    return Clues(
        entries=" ".join(
            f"{entry.name} {[(fact.name, fact.after) for fact in entry.facts[:_MOST_FACTS]]}" for entry in entries
        ),
        earlier={f"{entry.name}.num_{fact.name}": fact.before for entry in entries for fact in entry.facts},
        changed_text=b"\n".join(around).decode(errors="replace"),
        files={edit.file for _, edit in edits},
        on_gpu=target.subject.first.capture.peak_device_bytes is not None,
    )


def find_workarounds(bench: Bench, log: Log) -> None:
    """A brief search takes at most as long again as the job has, and only where the first run showed switches."""
    budget, is_full = bench.runs.budget, bench.job.tunes == "full"
    if not bench.job.tunes or not (found := _target(log.results)) or dimension(found[0].subject.unit)[0] == "memory":
        return
    target, first = found[0], found[0].subject.first
    if is_full or "torch" in first.modules or first.unset:
        search = WorkaroundSearch(bench.runs, target, log.add)
        with budget.stage("workarounds"), budget.limited(math.inf if is_full else sum(budget.seconds().values())):
            log.add(Tuned(is_whole=False))
            search.run(_clues(log.results, *found), is_full=is_full)
            log.add(Tuned(is_whole=True))


def isolate_kernel(bench: Bench, log: Log) -> None:
    found = log.results
    if not (found.headline and (comparison := found.comparison) and comparison.verdict == "slower"):
        return
    explanation = found.explanations.get(found.headline)
    if culprit := found.explained_culprit:
        comparison, explanation = culprit.comparison, found.explanations[culprit.commit.sha]
    if explanation and (kernel := explanation.slow_kernel):
        bench.runs.tell(Stage(Message("isolating_kernel", name=kernel.names[1])))
        budget = bench.runs.budget
        with budget.stage("kernel script"), budget.limited(_MOST_FOR_A_SCRIPT_S), suppress(RunFailed):
            log.add(*filter(None, [script_for(bench.runs, subjects_of(comparison, comparison.lead), kernel)]))
