"""What a page shows beside the account: the stacks for a flame graph, each side's trace, and the kernels' code."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from runner.account.account import Account
from runner.account.charge import Charge
from runner.account.device import launches_of
from runner.account.recording import ROOT, CodePlace, short_path
from runner.account.traced import Traced
from runner.causes.difference import Shift, Sides
from runner.formats.accounts import Exhibits, Flame, Listing, Slice
from runner.formats.problem import SIDES
from runner.kernels.libraries import short_name

_MOST_FLAMES, _DEEPEST, _MOST_SLICES, _LONGEST_LISTING = 300, 24, 600, 150_000


def _frame(place: CodePlace) -> str:
    return f"{place.function} ({short_path(place.file)})" if place.role == "own" else f"import {place.function}"


def _stack(charge: Charge) -> tuple[str, ...]:
    """Its lines are known by their text, which is the same on both sides."""
    frames = [*map(_frame, charge.path), *filter(None, [charge.place and charge.place.text]), *charge.inside[:3]]
    last = charge.name or ("" if charge.kind == "python" else charge.kind)
    return tuple(filter(None, [*frames, charge.operator, last]))[-_DEEPEST:] or (charge.kind,)


def _flames(sides: Sides) -> tuple[Flame, ...]:
    us: dict[tuple[str, ...], list[float]] = defaultdict(lambda: [0, 0])
    for side, charges in enumerate(sides):
        for charge in charges:
            us[_stack(charge)][side] += max(charge.cost, 0)
    largest = sorted((stack for stack in us if any(us[stack])), key=lambda stack: -max(us[stack]))[:_MOST_FLAMES]
    return tuple(Flame(stack=stack, before_us=us[stack][0], after_us=us[stack][1]) for stack in sorted(largest))


def _tracks(traced: Traced) -> Iterator[list[Slice]]:
    details = traced.trace.details
    steps = ((step, path[-1]) for step in traced.trace.steps if step.node != ROOT and (path := traced.path(step.node)))
    yield [
        Slice(
            track="Python", name=f"{short_path(place.file)}:{place.line} {place.text}", start_us=step.at_us, us=step.us
        )
        for _, (step, place) in zip(range(_MOST_SLICES), steps, strict=False)
    ]
    for track, activities in (
        ("operators", [operator.activity for operator in traced.operators]),
        ("waits for the GPU", traced.waits),
        ("GPU", [launch.work for launch in launches_of(traced)]),
    ):
        yield [
            Slice(track=track, name=short_name(details[one.detail].name), start_us=one.at_us, us=one.us)
            for one in activities[:_MOST_SLICES]
        ]


def _listings(accounts: Sequence[Account], shifts: Sequence[Shift]) -> Iterator[Listing]:
    for shift in shifts:
        for side, account, charges in zip(SIDES, accounts, shift.sides, strict=True):
            name = max(charges, key=lambda charge: charge.cost).name if charges else ""
            if account.traced and (kernel := account.traced.trace.compiled.get(name)):
                for language, text in (("ttgir", kernel.ttgir), ("ptx", kernel.ptx.partition("\t.section")[0])):
                    if text:
                        yield Listing(kernel=name, side=side, language=language, text=text[:_LONGEST_LISTING])  # type: ignore[arg-type]


def of(accounts: Sequence[Account], sides: Sides, named: Sequence[Shift]) -> Exhibits:
    traces: dict[str, tuple[Slice, ...]] = {
        side: tuple(piece for track in _tracks(account.traced) for piece in track)
        for side, account in zip(SIDES, accounts, strict=True)
        if account.traced
    }
    return Exhibits(flames=_flames(sides), traces=traces, listings=tuple(_listings(accounts, named)))
