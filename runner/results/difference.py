"""Decide whether two sides computed the same, from one or two seeded runs of each."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from runner.formats.message import Message
from runner.formats.report import Checked
from runner.results.computed import NUMBER, Digest, Round, unpacked

# About the root of each type's precision, as a share of a value plus its array's typical size. So a sum in another
# order passes, and a wrong value does not. A GPU's convolutions round float32 to ten bits by default.
_TOLERANCES = {
    "float64": 1e-7,
    "complex128": 1e-7,
    "float32": 3e-4,
    "complex64": 3e-4,
    "float16": 3e-2,
    "bfloat16": 9e-2,
}
_FLOAT32_ON_A_GPU, _FLOAT8, _PRINTED = 5e-3, 0.3, 1e-3
_SPREADS = 4  # times a side's own spread, which the tolerance grows by
_MOST_SPREAD = 0.05  # beyond this and its tolerance, a value does not repeat
_MOST_PRINTED_SPREAD = 0.001  # for a printed number, which might be a timing


@dataclass(frozen=True)
class Computed:
    """By one run of one side."""

    rounds: Sequence[Round]
    lines: Mapping[str, str]


@dataclass(frozen=True)
class Gap:
    """Between two values of one name."""

    name: str
    error: float  # the largest, against the size of the values
    tolerance: float
    share: float = 1  # of the values that lie beyond the tolerance
    index: tuple[int, ...] = ()  # of the first of those
    is_not_finite: bool = False
    texts: tuple[str, str] | None = None  # of a printed line
    is_in_doubt: bool = False  # the two sides drew other random numbers, or had run other rounds before

    @property
    def is_wide(self) -> bool:
        return self.error > self.tolerance


def _tolerance(types: Sequence[str], rounds: Sequence[Round]) -> float:
    if all(kind.startswith(("int", "uint", "bool")) for kind in types):
        return 0
    every = [*types, *(kind for one in rounds for kind in one.types if "float64" not in types)]
    on_gpu = _FLOAT32_ON_A_GPU * (any(one.is_on_a_gpu for one in rounds) and "float32" in types)
    return max(on_gpu, *(_TOLERANCES.get(kind, _FLOAT8 * kind.startswith("float8")) for kind in every))


def _gap(one: Digest, other: Digest, rounds: Sequence[Round], *, is_in_doubt: bool) -> Gap | None:
    """None where they cannot be matched."""
    ours, theirs = unpacked(one.sums), unpacked(other.sums)
    odd = [unpacked(digest.odd) if digest.odd else np.zeros(len(ours)) for digest in (one, other)]
    if one.shape != other.shape or not 0 < len(ours) == len(theirs) == len(odd[0]) == len(odd[1]):
        return None
    tolerance = _tolerance((one.type, other.type), rounds) or 1e-12 * (one.block > 1)
    with np.errstate(all="ignore"):
        sizes = np.maximum(np.abs(ours), np.abs(theirs))
        errors = np.nan_to_num(
            np.abs(ours - theirs) / (sizes + np.sqrt(np.mean(np.square(ours / (sizes.max() or 1)))) * sizes.max())
        )
        errors = np.where(odd[0] != odd[1], math.inf, errors)
    first = int(np.argmax(wide := errors > tolerance)) * one.block
    index = tuple(
        first // math.prod(one.shape[axis + 1 :]) % size for axis, size in enumerate(one.shape) if all(one.shape)
    )
    is_not_finite = bool((odd[0] != odd[1]).any())
    return Gap(other.name, float(errors.max()), tolerance, float(wide.mean()), index, is_not_finite, None, is_in_doubt)


def _of_rounds(one: Round, other: Round, *, is_one_process: bool) -> Iterator[tuple[str, Gap | None]]:
    """What is returned is matched by its place, and what is written by its name."""
    drew_alike = (
        not max(one, other, key=lambda found: found.reads).has_drawn if is_one_process else one.drawn == other.drawn
    )
    ran_alike = one.reads == other.reads and not is_one_process
    pairs = list(zip(one.returned, other.returned, strict=False)) if len(one.returned) == len(other.returned) else []
    yield from [("returned", None)] * (len(one.returned) != len(other.returned))
    for at, pair in enumerate(pairs):
        yield f"returned {at}", _gap(*pair, (one, other), is_in_doubt=not drew_alike)
    theirs = {digest.name: digest for digest in other.written}
    if is_one_process and len(one.written) == len(theirs) == 1:
        theirs = {one.written[0].name: other.written[0]}
    lone = {digest.name for digest in one.written} ^ theirs.keys()
    yield from [("written", None)] * (
        not is_one_process and any("." not in name.removesuffix(".grad") for name in lone)
    )
    yield from [("cut", None)] * (one.is_cut or other.is_cut)
    for digest in (digest for digest in one.written if digest.name in theirs):
        is_in_doubt = not (drew_alike and (ran_alike or (is_one_process and not digest.name.endswith(".grad"))))
        yield digest.name, _gap(digest, theirs[digest.name], (one, other), is_in_doubt=is_in_doubt)


def _of_lines(one: str, other: str, *, is_in_doubt: bool) -> Gap:
    """A last digit may round either way."""
    error = 0.0
    for ours, theirs in zip(NUMBER.findall(one), NUMBER.findall(other), strict=False):
        if ours != theirs and all("." in text or "e-" in text for text in (ours, theirs)):
            digits, _, power = ours.partition("e")
            step = 10.0 ** max(min(int(power or 0) - len(digits.partition(".")[2]), 300), -300)
            error = max(
                error, (abs(float(ours) - float(theirs)) - step) / (max(abs(float(ours)), abs(float(theirs))) or 1)
            )
        elif ours != theirs:
            error = math.inf
    return Gap(other, error, _PRINTED, texts=(one, other), is_in_doubt=is_in_doubt)


def gaps_between(one: Computed, other: Computed, *, is_one_process: bool = False) -> dict[str, Gap | None]:
    """By a key that is the same for every two runs. None stands for a value that cannot be matched."""
    gaps: dict[str, Gap | None] = {} if len(one.rounds) == len(other.rounds) else {"rounds": None}
    for at, pair in enumerate(zip(one.rounds, other.rounds, strict=True) if not gaps else ()):
        gaps |= {f"{at} {key}": gap for key, gap in _of_rounds(*pair, is_one_process=is_one_process)}
    is_in_doubt = any(a.drawn != b.drawn for a, b in zip(one.rounds, other.rounds, strict=False))
    shared = [] if is_one_process else [form for form in one.lines if form in other.lines]
    return gaps | {form: _of_lines(one.lines[form], other.lines[form], is_in_doubt=is_in_doubt) for form in shared}


def results_of(gaps: Mapping[str, Gap | None], spreads: Sequence[Mapping[str, Gap | None]] = ()) -> Checked:
    """`spreads` has the gaps between two runs of each side, which are made where the sides differ."""
    wide: list[Gap] = []
    doubts: list[str] = ["unmatched"] * (None in gaps.values())
    for key, gap in ((key, gap) for key, gap in gaps.items() if gap and gap.is_wide):
        own = [found.error if (found := spread.get(key)) else math.inf for spread in spreads] or [math.inf]
        if max(own) > gap.tolerance + (_MOST_PRINTED_SPREAD if gap.texts else _MOST_SPREAD):
            doubts += ["unsteady"] * (not gap.texts)  # a line that does not repeat tells of something else
        elif gap.error > gap.tolerance + _SPREADS * max(own):
            doubts, wide = ([*doubts, "random"], wide) if gap.is_in_doubt else (doubts, [*wide, gap])
    matched = [gap for gap in gaps.values() if gap and not (gap.texts and gap.is_wide)]
    if wide:
        worst = max(wide, key=lambda gap: (not gap.texts, gap.error))
        error = None if math.isinf(worst.error) else worst.error
        return Checked(
            outcome="differ", summary=str(Message("results_differ", gap=worst, more=len(wide) - 1)), error=error
        )
    if doubts or not matched:
        return Checked(outcome="unknown", summary=str(Message("results_unknown", why=next(iter(doubts), "nothing"))))
    error = max(gap.error for gap in matched)
    return Checked(outcome="same", summary=str(Message("results_same", count=len(matched), error=error)), error=error)


def of_a_suite(by_name: Mapping[str, Checked], total: int) -> Checked | None:
    """The worst outcome among the benchmarks that were checked. Its summary says which those were."""
    outcomes = ("differ", "unknown", "same")
    if not (names := sorted(by_name, key=lambda name: outcomes.index(by_name[name].outcome))):
        return None
    groups = {outcome: [name for name in names if by_name[name].outcome == outcome] for outcome in outcomes}
    summary = Message("results_of_a_suite", by_name=by_name, unchecked=total - len(names), **groups)
    return by_name[names[0]].model_copy(update={"summary": str(summary)})
