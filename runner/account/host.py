"""The host's lane: samples give each line's time, and the trace splits that among the line's operators."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median

from runner.account.charge import Charge, total
from runner.account.recording import Line
from runner.account.sampled import charge_of
from runner.account.traced import Traced

_HEAVY_US = 30  # for one visit of a line. Tracing alone can make a line take a third of that
_TOO_MANY, _FAR_TOO_MANY = 1.3, 3  # times a line's due in samples: some of them, or most, were an earlier line's
_LATEST = 5  # lines
_MANY_VISITS, _TRACING_VARIES = 20, 1.2  # the second is from the cheapest line to another that does next to nothing
ByLine = dict[Line | None, list[Charge]]


def _by_line(charges: Sequence[Charge]) -> ByLine:
    found = defaultdict(list)
    for charge in charges:
        found[charge.line].append(charge)
    return found


def _scaled(charges: Sequence[Charge], factor: float) -> list[Charge]:
    return [replace(charge, cost=charge.cost * factor) for charge in charges]


def _due_us(sampled: ByLine, stepped: ByLine, heavy: set[Line | None], *, is_whole: bool) -> dict[Line | None, float]:
    """What each line should have in samples, by the trace. For a light line that is an upper bound."""
    sampled_us, traced_us = (sum(map(total, lines.values())) for lines in (sampled, stepped))
    pace = sampled_us / sum(total(stepped[line]) for line in heavy)
    pace = max(sampled_us / traced_us, min(pace, 1)) if is_whole else pace
    return {line: total(charges) * pace for line, charges in stepped.items()}


def _heavy(stepped: ByLine, traced: Traced) -> set[Line | None]:
    with_parts = {part.line for part in traced.parts}
    return {line for line in stepped if fmean(traced.visits_us[line]) >= _HEAVY_US or line in with_parts}


def _move(us: float, giver: Line | None, taker: Line | None, sampled: ByLine, stepped: ByLine) -> None:
    sampled[giver] = _scaled(sampled[giver], 1 - us / total(sampled[giver]))
    sampled[taker] += _scaled(stepped[taker], us / total(stepped[taker]))


def _with_late_samples_moved(sampled: ByLine, stepped: ByLine, heavy: set[Line | None], traced: Traced) -> None:
    """Python handles a signal only at a call or a loop's end, so the samples of `a @ b` land on a later line."""
    due, previous = _due_us(sampled, stepped, heavy, is_whole=traced.is_whole), traced.previous_lines
    for line in [*reversed(due)] * 2:  # once more for the end of a loop, whose samples land at its start
        if total(sampled[line]) <= _TOO_MANY * due[line]:
            continue
        earlier = [line]
        for _ in range(_LATEST):
            earlier = [*dict.fromkeys([*earlier, *(last for one in earlier for last in previous.get(one, ()))])]
        takers = [one for one in earlier if one in heavy and one != line]
        wanted = [(one, due[one] - total(sampled[one])) for one in takers]
        is_far_off = total(sampled[line]) > _FAR_TOO_MANY * due[line]
        for taker, most_us in (*wanted, *((one, math.inf) for one in takers[:1] if is_far_off)):
            if (us := min(most_us, total(sampled[line]) - due[line])) > 0:
                _move(us, line, taker, sampled, stepped)


def _with_unsampled_lines(sampled: ByLine, stepped: ByLine, heavy: set[Line | None], traced: Traced) -> None:
    """A light line with no call gets no sample. It takes from the next what it costs beyond the tracing of a line."""
    usual_us = {line: median(own) for line, own in traced.visits_us.items() if len(own) >= _MANY_VISITS}
    tracing_us = _TRACING_VARIES * min(usual_us.values(), default=0)
    light = (usual_us.keys() & stepped.keys()) - heavy
    previous = {line: lasts[0] for line, lasts in traced.previous_lines.items()}
    for line in [line for line in usual_us if total(sampled[line])]:
        taker = previous.get(line)
        for _ in range(_LATEST):
            if taker not in light or total(sampled[taker]):
                break
            own_us = total(stepped[taker]) * (usual_us[taker] - tracing_us) / fmean(traced.visits_us[taker])
            if (us := min(own_us, total(sampled[line]))) > 0:
                _move(us, line, taker, sampled, stepped)
            taker = previous.get(taker)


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
    if heavy := _heavy(stepped, traced):
        _with_late_samples_moved(sampled, stepped, heavy, traced)
    if traced.is_whole:
        _with_unsampled_lines(sampled, stepped, heavy, traced)
    parts = _by_line(traced.parts)
    for line in dict.fromkeys([*sampled, *parts]):
        found += _split(sampled[line], parts[line] if line in stepped else [], total(stepped.get(line, ())))
    return found
