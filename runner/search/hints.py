"""How likely each commit is, before anything is run on it. Hints order the search and never decide it."""

from collections.abc import Collection, Mapping, Sequence

from runner.builds.layout import is_native
from runner.kernels.capture import Function

Touched = Mapping[str, Collection[str]]  # file -> the functions edited in it
_UNHINTED = 0.15  # of the probability is spread evenly, so that a wrong hint costs under three more steps
_NEVER_RUNS = 1e-4


def _score(touched: Touched, executed: Mapping[str, Collection[str]], grown: Collection[tuple[str, str]]) -> float:
    score = 0.1
    for file, functions in touched.items():
        if any((file, name) in grown for name in functions):
            return 300
        if file in executed:
            score = max(score, 30 if any(name in executed[file] for name in functions) else 1 if functions else 5)
    return score


def weights(
    commits: Sequence[Touched],
    profile: Sequence[Function],
    grown: Collection[tuple[str, str]],
    suspects: Collection[int],
    *,
    runs_native_changes: bool,
) -> list[float]:
    """`profile` is what the repro executed, `grown` the (file, function) that it lost time in, `suspects` are
    indexes.
    """
    executed: dict[str, set[str]] = {}
    for function in profile:
        executed.setdefault(function.file, set()).update(function.name.split("."))
    is_inert = [not runs_native_changes and all(map(is_native, touched)) for touched in commits]
    scores = [
        0 if inert else _score(touched, executed, grown) for touched, inert in zip(commits, is_inert, strict=True)
    ]
    total = sum(scores) or 1
    scores = [score + (total / len(suspects) if at in suspects else 0) for at, score in enumerate(scores)]
    total, even = sum(scores) or 1, _UNHINTED / max(is_inert.count(False), 1)
    return [
        (1 - _UNHINTED) * score / total + even * (_NEVER_RUNS if inert else 1)
        for score, inert in zip(scores, is_inert, strict=True)
    ]
