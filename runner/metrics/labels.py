"""Find two variants among the timings that one run printed, from the words that a thread has for them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from runner.formats.units import dimension
from runner.metrics import roles
from runner.metrics.values import BUILT_IN, Values

Picks = dict[str, str]  # from the key of a printed metric, to the name that it has in common with the other variant's
_MOST_COMPARED = 80
_STEM = 5  # letters; `compile` is the same word as `compiled`


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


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
    return word[:_STEM] if word.isalpha() else word


def picks_for(values: Values, labels: tuple[str, str]) -> tuple[Picks, Picks] | None:
    """Names that differ in the same words form one comparison, as two columns of a table do."""
    printed = {key: value for key, value in values.items() if key not in BUILT_IN and not value.mean_of}
    best = min(map(roles.rank, printed.values()), default=0)
    names = {key: words_of(value.name) for key, value in printed.items() if roles.rank(value) == best}
    groups: dict[tuple[frozenset[str], frozenset[str]], list[tuple[str, str]]] = defaultdict(list)
    for one, other in itertools.permutations([*names][:_MOST_COMPARED], 2):
        if dimension(values[one].unit)[0] == dimension(values[other].unit)[0]:
            own = frozenset(names[one]) - set(names[other]), frozenset(names[other]) - set(names[one])
            groups[own].append((one, other))

    def score(own: tuple[frozenset[str], frozenset[str]]) -> tuple[int, int, int]:
        found = [overlap(words, label) for words, label in zip(own, labels, strict=True)]
        return sum(map(bool, found)), sum(found), -sum(map(len, own))

    chosen = max(groups, key=score, default=None)
    if not chosen or (len(names) > 2 and score(chosen)[0] < sum(map(bool, chosen))):
        return None
    shared = [" ".join(word for word in names[one] if word not in chosen[0]) for one, _ in groups[chosen]]
    shared = [
        name if len(shared) > 1 and name else "time" if values[one].better == "lower" else "speed"
        for name, (one, _) in zip(shared, groups[chosen], strict=True)
    ]
    before, after = (dict(zip(keys, shared, strict=True)) for keys in zip(*groups[chosen], strict=True))
    return before, after


def picked(values: Values, picks: Mapping[str, str]) -> Values:
    """perfbot's own metrics are of the whole process, so they are of neither variant."""
    return {name: values[key].model_copy(update={"name": name}) for key, name in picks.items() if key in values}
