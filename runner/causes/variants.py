"""Explain why one variant is slower than another, where the two need not run the same code at all."""

from collections.abc import Sequence
from dataclasses import replace

from runner.causes import breakdown, thresholds
from runner.causes.explain import Explanation, explain, unexplained
from runner.causes.finding import Finding
from runner.causes.flaws import flaws_of
from runner.causes.operators import timed_operators
from runner.compare.comparison import Comparison
from runner.compare.measure import profile_both, profile_request
from runner.formats.message import Message
from runner.formats.report import CauseKind, KernelChange
from runner.kernels.capture import Operator
from runner.kernels.changes import changes_between
from runner.metrics.values import BUILT_IN
from runner.runs.request import RunRequest
from runner.runs.runs import RunFailed, Runs


def explain_variants(runs: Runs, comparison: Comparison) -> Explanation:
    """A flaw of the benchmark comes first, since the printed times then mean something else."""
    slow = int(comparison.size > 0)
    for side, flaw in flaws_of(comparison):
        if (side == slow) == (flaw.kind == "compile"):  # compiling adds time, and a missing synchronize hides some
            return replace(unexplained(comparison), finding=flaw)
    compiles = [bool(run.capture.modules or run.capture.handwritten) for run in comparison.first]
    uses_torch = any(run.capture.used_torch for run in comparison.first)
    alike = (
        explain(runs, comparison, ())
        if not comparison.plan.is_one_process and (all(compiles) or not uses_torch)
        else None
    )
    if alike and (not uses_torch or (alike.finding and alike.finding.kind != "unknown")):
        return alike
    try:
        return _by_operators(runs, comparison, slow) or alike or _unknown()
    except RunFailed:
        return alike or _unknown()


def _unknown() -> Explanation:
    return Explanation((), Finding("unknown", Message("cause_unknown", changed=0, times=None)))


def _operators_of_each(runs: Runs, comparison: Comparison) -> list[list[Operator]]:
    """In one process, the timed regions are taken to come in the order of the timings that it prints."""
    profiles = profile_both(runs, comparison, "operators")
    if not comparison.plan.is_one_process:
        return [timed_operators(run.capture.regions) for run in profiles]
    whole = runs.once(RunRequest(replace(comparison.sides[0], picks=None), "first"))
    like = comparison.plan.metrics[comparison.lead]
    printed = [
        key
        for key, value in whole.values.items()
        if value.unit == like.unit and key not in BUILT_IN and not value.mean_of
    ]
    regions = [region for region in profiles[0].capture.regions if region.is_timed]
    keys = [
        next(key for key, name in (side.picks or {}).items() if name == comparison.lead) for side in comparison.sides
    ]
    if len(regions) != len(printed) or not set(keys) <= set(printed):
        return [[], []]
    return [list(regions[printed.index(key)].operators) for key in keys]


def _by_operators(runs: Runs, comparison: Comparison, slow: int) -> Explanation | None:
    sides, labels = _operators_of_each(runs, comparison), [side.label for side in comparison.sides]
    if not sides[slow]:
        return None
    kind: CauseKind = "kernels"
    if (share := breakdown.host_share(sides[slow], sides[1 - slow])) > thresholds.HALF:
        functions = runs.once(profile_request(comparison, slow, "functions", "script")).capture
        looped = [part for part in breakdown.by_function(functions) if part.calls >= thresholds.IN_A_LOOP]
        kind, first = (
            "host",
            Message("variant_on_the_host", label=labels[slow], share=share, parts=breakdown.largest(looped)),
        )
    else:
        parts = [breakdown.largest(breakdown.by_operator(sides[side])) for side in (slow, 1 - slow)]
        name = parts[0][0].name
        us = [breakdown.us_a_call(own[name][0]) for own in map(breakdown.by_name, sides) if name in own]
        order = -1 if slow else 1
        first = Message("variant_operators", labels=labels[::order], parts=parts, us=us[::order] if us[1:] else None)
    compiles = breakdown.graphs_in(sides[slow]) or "compil" in labels[slow] or not comparison.plan.is_one_process
    events = breakdown.dynamo_events(comparison.first[slow].capture) if compiles else []
    code = _generated_code(comparison, sides)
    rows = [*code, *breakdown.listed(sides[0], sides[1], first_group=len(code))]
    return Explanation(tuple(rows), Finding(kind, Message("sentences", parts=[first, *events])))


def _generated_code(comparison: Comparison, sides: Sequence[Sequence[Operator]]) -> list[KernelChange]:
    """The kernels of those graphs that each variant called."""
    captures = (
        capture.model_copy(update={"modules": tuple(m for m in capture.modules if m.key in breakdown.graphs_in(own))})
        for capture, own in zip(comparison.captures, sides, strict=True)
    )
    return [change.shown for change in changes_between(*captures)]
