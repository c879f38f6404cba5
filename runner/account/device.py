"""The GPU's lane of a trace: its kernels, its copies, and the gaps between them. Each instant has one owner."""

import functools
import itertools
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runner.account.charge import Charge, merged
from runner.account.recording import ROOT, Activity
from runner.account.shapes import facts_of_inputs
from runner.account.traced import Traced
from runner.kernels.capture import Facts
from runner.kernels.libraries import facts_in, short_name
from runner.kernels.ptx import facts_of

AFTER_A_WAIT, FOR_A_LAUNCH, BETWEEN_KERNELS = "idle after a wait", "idle until the next launch", "gaps between kernels"
AT_THE_ENDS = "idle before the first kernel and after the last"
_PLACES = {"H": "the host", "D": "the GPU", "P": "another GPU"}
_WIDEST_ACCESS_BYTES = 16


class TracedLaunch(NamedTuple):
    work: Activity
    call: Activity
    node: int


def launches_of(traced: Traced) -> list[TracedLaunch]:
    """What the host launched inside the region, in the order in which the GPU ran it."""
    kinds = [detail.kind for detail in traced.trace.details]
    calls = {one.link: one for one in traced.trace.activities if kinds[one.detail] == "call"}
    work = (one for one in traced.trace.activities if kinds[one.detail] in ("kernel", "copy") and one.link in calls)
    every = (TracedLaunch(one, calls[one.link], traced.node_of(calls[one.link])) for one in work)
    return [launch for launch in every if launch.node != ROOT]


def _shares_us(work: Sequence[Activity]) -> list[float]:
    """Kernels that run at the same time share it."""
    edges = sorted((at_us, is_start, n) for n, one in enumerate(work) for at_us, is_start in _edges(one))
    shares, running, last_us = [0.0] * len(work), set[int](), 0.0
    for at_us, is_start, number in edges:
        for other in running:
            shares[other] += (at_us - last_us) / len(running)
        running, last_us = running | {number} if is_start else running - {number}, at_us
    return shares


def _edges(one: Activity) -> list[tuple[float, bool]]:
    return [(one.at_us, True), (one.at_us + one.us, False)] if one.at_us + one.us > one.at_us else []


def _copy_name(name: str) -> str:
    if not (found := re.match(r"Memcpy (\w)to(\w)", name)):
        return "filling memory" if name.startswith("Memset") else name
    host = "pageable host memory" if "Pageable" in name else "pinned host memory"
    source, target = (host if end == "H" else _PLACES.get(end, end) for end in found.groups())
    return "copy within the GPU" if source == target else f"copy from {source} to {target}"


def _unaligned(facts: Facts) -> Facts:
    """A library picks a narrower kernel where a size is no multiple of what its widest load holds."""
    inputs, alignment = str(facts.get("inputs", "")), facts.get("alignment in elements")
    if not (isinstance(alignment, int) and (bits := re.match(r"(?:\d+ × )?[a-z]+(\d+)\[", inputs))):
        return {}
    wanted = max(_WIDEST_ACCESS_BYTES * 8 // int(bits[1]), 1)
    sizes = (int(size) for shape in re.findall(r"\[([\d, ]+)", inputs) for size in shape.split(",")[-2:])
    odd = sorted({size for size in sizes if size % wanted and size > 1})
    return {f"sizes that are no multiple of {wanted}": ", ".join(map(str, odd))} if odd and alignment < wanted else {}


def _described(traced: Traced, work: int, operator: int | None) -> Charge:
    """Both are numbers of details."""
    detail, around = traced.trace.details[work], None if operator is None else traced.trace.details[operator]
    given, facts = detail.arguments, facts_of_inputs(around.arguments) if around else {}
    if detail.kind == "copy":
        size: Facts = {"bytes": given["bytes"]} if isinstance(given.get("bytes"), int) else {}
        return Charge("copy", _copy_name(detail.name), (), 0, facts=facts | size)
    facts |= {key: " × ".join(map(str, given[key])) for key in ("grid", "block") if isinstance(given.get(key), list)}
    if compiled := traced.trace.compiled.get(detail.name):
        facts = {name: value for name, value in facts.items() if name != "block"} | facts_of(compiled)
    else:
        known = {"registers": given.get("registers per thread"), "shared memory in bytes": given.get("shared memory")}
        facts |= facts_in(detail.name) | {name: value for name, value in known.items() if isinstance(value, int)}
    return Charge("kernel", short_name(detail.name), (), 0, facts=facts | _unaligned(facts))


def work_of(traced: Traced, launches: Sequence[TracedLaunch]) -> list[Charge]:
    described, found = functools.cache(functools.partial(_described, traced)), []
    for launch, us in zip(launches, _shares_us([launch.work for launch in launches]), strict=True):
        operator = traced.operator_around(launch.call)
        like = described(launch.work.detail, operator.activity.detail if operator else None)
        charge = Charge(like.kind, like.name, (), us, operator=operator.name if operator else "", facts=like.facts)
        found.append(traced.charged(launch.node, charge))
    return merged(found)


def _gaps(traced: Traced, launches: Sequence[TracedLaunch]) -> Iterator[Charge]:
    spans = list(itertools.accumulate(step.node == ROOT for step in traced.trace.steps))
    waits, free_us = sorted(traced.waits, key=lambda wait: wait.at_us + wait.us), 0.0
    for last, launch in itertools.pairwise(launches):
        free_us = max(free_us, last.work.at_us + last.work.us)
        is_one_span = spans[traced.step_at(last.call.at_us)] == spans[traced.step_at(launch.call.at_us)]
        if is_one_span and (us := launch.work.at_us - free_us) > 0:
            at = bisect_left(waits, last.call.at_us, key=lambda wait: wait.at_us + wait.us)
            if at < len(waits) and waits[at].at_us < launch.call.at_us:
                yield traced.charged(traced.node_of(waits[at]), Charge("idle", AFTER_A_WAIT, (), us))
            else:
                name = FOR_A_LAUNCH if launch.call.at_us + launch.call.us > free_us else BETWEEN_KERNELS
                yield traced.charged(launch.node, Charge("idle", name, (), us))


def gaps_of(traced: Traced, launches: Sequence[TracedLaunch]) -> list[Charge]:
    """By what the host was doing. Those that wait for the host are longer here than without the profiler."""
    return merged(_gaps(traced, launches))
