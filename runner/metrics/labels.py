"""Pair the timings that one run printed, and set them against what a thread claims."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runner.formats.job import Better, Claim, Figure
from runner.formats.report import Claimed
from runner.formats.units import dimension
from runner.metrics.values import Values

_MOST_COMPARED, _MOST_CASES = 80, 20
_STEM = 5  # letters; `compile` is the same word as `compiled`
_TOKEN = re.compile(r"[^\W_]+|[^\w\s]")
_FILLER = {
    "the", "a", "an", "is", "are", "and", "or", "of", "in", "on", "for", "with", "than", "to", "it", "as", "code",
    "case", "time", "took", "py", "python", "mode", "much", "x", "y", "s",
}  # fmt: skip
BETWEEN_PARTS = " / "  # of a name, such as a cell's row and column
_CLEAR_GAP = 1.2  # between two of the reporter's figures, for them to make a claim


class Pick(NamedTuple):
    name: str  # that it has in common with the other side's
    better: Better


ONLY_CASE: dict[Better, str] = {"lower": "time", "higher": "speed"}  # its name, where two ways have just one
Picks = Mapping[str, Pick]  # by the key of a printed number


@dataclass(frozen=True)
class Timing:
    name: str
    cost: float = 1  # higher is worse
    key: str = ""
    kind: str = "time"  # its unit's dimension
    better: Better = "lower"
    source: str = ""  # the comment and the statement of its region
    is_aside: bool = False  # a warm-up, a set-up or a total of others
    is_printed: bool = True  # its name, so that `metric=` finds it


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+|@", text.lower())


def overlap(words: Iterable[str], text: str) -> int:
    """Two points for each of the words that the text has, and one for a hint, as `integer` is for `int64`."""
    theirs = words_of(text)
    stems = set(map(_stem, theirs))

    def points(word: str) -> int:
        letters = word.rstrip("0123456789")
        is_hinted = (
            letters != word and len(letters) > 2 and any(one.isalpha() and one.startswith(letters) for one in theirs)
        )
        return 2 if _stem(word) in stems else int(is_hinted)

    return sum(map(points, set(words)))


def _stem(word: str) -> str:
    return {"np": "numpy", "pytorch": "torch", "gpu": "cuda"}.get(word) or (word[:_STEM] if word.isalpha() else word)


def own_words(one: str, other: str) -> tuple[set[str], set[str]]:
    mine, theirs = set(words_of(one)) - _FILLER, set(words_of(other)) - _FILLER
    return mine - theirs, theirs - mine


def leanings(one: str, other: str, claim: Claim) -> list[int]:
    """For each of two ways: above 0 if the claim uses its own words for the slow way, and below 0 for the fast."""
    return [overlap(words, claim.slow) - overlap(words, claim.fast) for words in own_words(one, other)]


def _own_tokens(one: str, other: str) -> tuple[str, ...]:
    return tuple((Counter(_TOKEN.findall(one)) - Counter(_TOKEN.findall(other))).elements())


def _own_part(one: str, other: str) -> slice:
    """The only part of a name that the other name lacks, or else all of it."""
    own = [part for part in one.split(BETWEEN_PARTS) if part not in other.split(BETWEEN_PARTS)]
    start = f"{BETWEEN_PARTS}{one}{BETWEEN_PARTS}".find(f"{BETWEEN_PARTS}{own[0]}{BETWEEN_PARTS}") if own else 0
    return slice(start, start + len(own[0] if len(own) == 1 else one[start:]))


def _own_span(one: str, other: str) -> slice:
    """From the first to the last of the words that the other name lacks, unless that would cut through brackets."""
    part, own = _own_part(one, other), _own_tokens(one, other)
    found = [token for token in _TOKEN.finditer(one, part.start, part.stop) if token[0] in own]
    span = slice(found[0].start(), found[-1].end()) if found else slice(0, 0)
    return span if one[span].count("(") == one[span].count(")") else part


def _without(name: str, span: slice) -> str:
    return " ".join(f"{name[: span.start]} {name[span.stop :]}".replace("/   /", "/").split()).strip(" /:,-")


@dataclass(frozen=True)
class Pairing:
    """Two ways, in one case or in several, as two columns of a table are. The first is the `before` side."""

    pairs: tuple[tuple[Timing, Timing], ...]

    @property
    def widest(self) -> tuple[Timing, Timing]:
        return max(self.pairs, key=lambda pair: abs(math.log(pair[1].cost / pair[0].cost)))

    @property
    def swapped(self) -> "Pairing":
        return Pairing(tuple((other, one) for one, other in self.pairs))

    @property
    def texts(self) -> tuple[str, str]:
        one, other = (f"{timing.name} {timing.source}" for timing in self.pairs[0])
        return one, other

    @property
    def labels(self) -> tuple[str, str]:
        one, other = self.pairs[0]
        if not self.pairs[1:]:
            return one.name, other.name
        mine, theirs = one.name[_own_span(one.name, other.name)], other.name[_own_span(other.name, one.name)]
        return mine or f"without {theirs}", theirs or f"without {mine}"

    @property
    def picks(self) -> tuple[Picks, Picks]:
        names = [ONLY_CASE[self.pairs[0][0].better]]
        if self.pairs[1:]:
            cases = (
                [_without(one.name, span(one.name, other.name)) for one, other in self.pairs]
                for span in (_own_part, _own_span)
            )
            whole = [one.name for one, _ in self.pairs]
            names = next((names for names in cases if len({*names} - {""}) == len(names)), whole)
        before, after = (
            {timing.key: Pick(name, timing.better) for timing, name in zip(side, names, strict=True)}
            for side in zip(*self.pairs, strict=True)
        )
        return before, after


def pairings(timings: Sequence[Timing], claim: Claim) -> list[Pairing]:
    """The likeliest comes first. Names that differ in the same words form one pairing, with a case for each."""
    groups: dict[tuple[tuple[str, ...], tuple[str, ...], object], list[tuple[Timing, Timing]]] = defaultdict(list)
    for one, other in itertools.permutations(timings[:_MOST_COMPARED], 2):
        own = _own_tokens(one.name, other.name), _own_tokens(other.name, one.name)
        own = own if any(own) else ((one.name,), (other.name,))
        if one.kind == other.kind and own[0] < own[1]:
            groups[*own, (one.kind, one.is_aside or other.is_aside)].append((one, other))
    differences = {frozenset((*one, *other)) for one, other, _ in groups}
    smallest = sorted(differences, key=len)[:_MOST_COMPARED]

    def likelihood(item: tuple[frozenset[str], Pairing]) -> tuple[float, ...]:
        tokens, pairing = item
        one, other = pairing.widest
        # A name that lies wholly within the other, as `max` does in `max over dim`, is known by all its words.
        own = [words or set(words_of(t.name)) for words, t in zip(own_words(*pairing.texts), (one, other), strict=True)]
        fits = [[overlap(a, claim.slow), overlap(b, claim.fast or claim.slow)] for a, b in (own, own[::-1])]
        differs_in_one_way = not any(other < tokens for other in smallest)
        is_of_ways = any(re.search(r"[^\W\d]", token) for token in tokens)  # as against sizes
        return (
            -one.is_aside - other.is_aside,
            max(sum(map(bool, fit)) for fit in fits),
            differs_in_one_way,
            max(map(sum, fits)),
            is_of_ways,
            abs(math.log(other.cost / one.cost)),
        )

    found = [(frozenset((*a, *b)), Pairing(tuple(pairs[:_MOST_CASES]))) for (a, b, _), pairs in groups.items()]
    return [pairing for _, pairing in sorted(found, key=likelihood, reverse=True)]


def named(found: Sequence[Pairing], names: tuple[str, str]) -> Pairing | None:
    """The pairing that two names fit best, in their order."""

    def fit(pairing: Pairing) -> tuple[int, int]:
        wanted = list(zip(names, pairing.labels, own_words(*pairing.texts), strict=True))
        points = [1000 * (name == label) + 3 * (name in label) + overlap(own, name) for name, label, own in wanted]
        return min(points), sum(points)

    best = max((one for pairing in found for one in (pairing, pairing.swapped)), key=fit, default=None)
    return best if best and fit(best)[0] else None


def figures_for(pair: tuple[Timing, Timing], timings: Sequence[Timing], claim: Claim) -> tuple[Figure, Figure] | None:
    """The reporter's own, by their names, or by their order if there is one for each timing."""
    by_name = {tuple(words_of(figure.name)): figure for figure in reversed(claim.figures)}
    one, other = (by_name.get(tuple(words_of(timing.name))) for timing in pair)
    if not (one and other and one is not other) and len(claim.figures) == len(timings):
        one, other = (claim.figures[timings.index(timing)] for timing in pair)
    return (
        (one, other)
        if one and other and one is not other and dimension(one.unit)[0] == dimension(other.unit)[0]
        else None
    )


def as_claimed(pairing: Pairing, timings: Sequence[Timing], claim: Claim) -> tuple[Pairing, Claimed]:
    """With the way that the thread calls fast first, if that is beyond doubt. Otherwise the one that ran faster is."""
    one, other = pairing.widest
    lean, figures = leanings(*pairing.texts, claim), figures_for((one, other), timings, claim)
    ratio = figures[1].cost / figures[0].cost if figures else 1
    by_words, by_figures = lean[1] - lean[0], (ratio > _CLEAR_GAP) - (ratio < 1 / _CLEAR_GAP)
    both_are_named = lean[0] * lean[1] < 0 and by_words * by_figures >= 0
    is_sure = bool(claim.fast) and (both_are_named or (by_words * by_figures > 0 and not pairing.pairs[1:]))
    if (by_words < 0) if is_sure else (one.cost > other.cost):
        pairing, figures, ratio = pairing.swapped, figures and figures[::-1], 1 / ratio
    case = pairing.picks[0][pairing.widest[0].key].name
    return pairing, Claimed(
        is_sure=is_sure,
        ratio=ratio if figures else claim.ratio if is_sure else None,
        figures=figures,
        metric=case if figures else None,
    )


def picked(values: Values, picks: Picks) -> Values:
    """perfbot's own metrics are of the whole process, so they are of neither variant."""
    return {
        pick.name: values[key].model_copy(update={**pick._asdict(), "sure": True, "is_logged": False})
        for key, pick in picks.items()
        if key in values
    }
