"""The host's lane: samples give each line's time, and the trace splits that among the line's operators."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from runner.account.charge import Charge, total
from runner.account.recording import Line
from runner.account.sampled import charge_of
from runner.account.traced import Traced

_HEAVY_US = 3  # for one visit of a line. The tracer times such a line to within about a tenth
_MISSED = 0.7  # of a heavy line's traced time: with less than this in samples, they were taken late
_LATEST = 5  # lines


def _by_line(charges: Sequence[Charge]) -> dict[Line | None, list[Charge]]:
    found = defaultdict(list)
    for charge in charges:
        found[charge.line].append(charge)
    return found


def _scaled(charges: Sequence[Charge], factor: float) -> list[Charge]:
    return [replace(charge, cost=charge.cost * factor) for charge in charges]


def _with_late_samples_moved(
    sampled: dict[Line | None, list[Charge]], stepped: dict[Line | None, list[Charge]], traced: Traced
) -> None:
    """Python handles a signal only at a call or a loop's end, so the samples of `a @ b` land on a later line."""
    heavy = [line for line, us in traced.us_a_visit().items() if us >= _HEAVY_US and line in stepped]
    if not (heavy_us := sum(total(stepped[line]) for line in heavy)):
        return
    pace = sum(map(total, sampled.values())) / heavy_us
    due = {line: total(stepped[line]) * (min(pace, 1) if traced.is_whole else pace) for line in heavy}
    for line in heavy:
        later = line
        for _ in range(_LATEST if total(sampled[line]) < _MISSED * due[line] else 0):
            later = traced.next_lines.get(later)
            has_us = total(sampled[later])
            if later != line and (us := min(due[line] - total(sampled[line]), has_us - due.get(later, 0))) > 0:
                sampled[later] = _scaled(sampled[later], 1 - us / has_us)
                sampled[line] += _scaled(stepped[line], us / total(stepped[line]))


def _split(sampled: Sequence[Charge], parts: Sequence[Charge], traced_us: float) -> Iterator[Charge]:
    """A line that was too quick for any sample keeps its parts at no cost, since their calls still tell something."""
    whole_us = max(traced_us, total(parts))
    share = total(parts) / whole_us if whole_us else 0
    yield from _scaled(parts, total(sampled) / whole_us if whole_us else 0)
    for charge in _scaled(sampled, 1 - share):
        # A thread that waits for an operator's own threads seems to sleep.
        yield replace(charge, kind="python") if charge.kind == "wait" and share > 0.5 else charge


def with_operators(charges: Sequence[Charge], traced: Traced) -> list[Charge]:
    """It moves time between charges, and keeps their sum."""
    found = [charge for charge in charges if charge.kind not in ("python", "wait")]
    sampled = _by_line([charge for charge in charges if charge.kind in ("python", "wait")])
    stepped = _by_line([charge_of(traced.stack(node), us) for node, us in traced.us_by_node.items() if us > 0])
    for line, others in _by_line(found).items():  # the tracer's time for such a line is mostly theirs
        if total(others) > total(sampled[line]):
            stepped.pop(line, None)
    _with_late_samples_moved(sampled, stepped, traced)
    parts = _by_line(traced.parts)
    for line in dict.fromkeys([*sampled, *parts]):
        found += _split(sampled[line], parts[line] if line in stepped else [], total(stepped.get(line, ())))
    return found
