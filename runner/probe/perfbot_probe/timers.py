"""Ask Triton's timers again while the sides take turns. One answer may rest on a few milliseconds, which is one turn.

These timers choose for themselves how often to call the timed function, so a script cannot depend on that number.
"""

from __future__ import annotations

import functools
import sys

from perfbot_probe import clock, hooks, places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MOST_ASKS = 50
calls = 0  # by the script, and not by a library such as an autotuner
is_asking = False
ask_for_s = 0.0  # how long each of those calls should go on
_first_read_s: list[float] = []


def _note_read(*_: Any) -> None:
    if not _first_read_s:
        _first_read_s.append(clock.own_s())


def mean_answer(answers: list[Any], weights: list[float]) -> Any:
    """An answer is a time, a list of quantiles, or a list of all its samples, whose length varies."""
    if all(isinstance(answer, float) for answer in answers):
        return sum(answer * weight for answer, weight in zip(answers, weights)) / sum(weights)  # noqa: B905
    if all(isinstance(answer, list) and len(answer) == len(answers[0]) for answer in answers):
        return [mean_answer(list(column), weights) for column in zip(*answers)]  # noqa: B905
    return answers[-1]


def _ask(original: Any, *args: Any, **kwargs: Any) -> Any:
    global calls, is_asking
    if is_asking or places.is_library(sys._getframe(2).f_code.co_filename):
        return original(*args, **kwargs)
    calls, is_asking = calls + 1, True
    try:
        return _asked_until_long_enough(functools.partial(original, *args, **kwargs))
    finally:
        is_asking = False


def _asked_until_long_enough(ask: Callable[[], Any]) -> Any:
    answers: list[Any] = []
    spans_s: list[float] = []
    while not answers or (sum(spans_s) < ask_for_s and len(answers) < _MOST_ASKS):
        _first_read_s.clear()
        answers.append(ask())
        if not _first_read_s:
            return answers[-1]
        spans_s.append(clock.own_s() - _first_read_s[0])  # before that read, it may have compiled the kernel
    return mean_answer(answers, spans_s) if answers[1:] else answers[0]


def _hook(testing: Any) -> None:
    clock.on_read.append(_note_read)
    for name in {"do_bench", "do_bench_cudagraph"} & set(vars(testing)):
        hooks.wrap(testing, name, _ask)


@functools.cache
def install() -> None:
    hooks.after_import("triton.testing", "shortcuts", _hook)
