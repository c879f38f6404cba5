"""Log the script's clock reads. The runner finds among them the stretch of the run that a printed number times."""

from __future__ import annotations

import functools
import itertools
import sys

from perfbot_probe import clock, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_READS = 20_000
_DEEPEST, _MOST_COUNTS, _MOST_NAMED = 12, 300, 400
_LOOK_EVERY = 101  # reads, for a new site, once the log is full
# The variable that holds a loop's length, by the function of timeit, pytest-benchmark or Triton that times that loop.
_ROUNDS = {"timeit": "number", "runner": "loops_range", "do_bench_cudagraph": "n_repeat"}

sites: list[int] = []  # of each read. A site is a line, and the chain of calls that led to it
_times_s: list[float] = []
_known_sites: dict[tuple[Any, ...], tuple[int, list[tuple[int, str]]]] = {}  # its number, and its loop lengths
_lines: list[list[tuple[str, int]]] = []  # by site: the script's own, from the outermost call inwards
_places: dict[tuple[str, int, int], tuple[Any, ...]] = {}
_nearest: set[tuple[Any, ...]] = set()  # the two innermost calls of each site, which are quick to look up
_unlogged, _has_lost_sites = 0, False
_rounds: dict[int, int] = {}  # by read
_elapsed: list[tuple[int, int, float]] = []  # between two reads that were CUDA events
_counts: set[int] = set()  # the whole numbers that the script might divide a time by


def _constants(code: Any) -> list[Any]:
    """Since Python 3.14, a small whole number stands in the instruction that loads it."""
    found = [item for value in code.co_consts for item in (value if type(value) is tuple else [value])]
    if sys.version_info >= (3, 14):
        small, data = __import__("opcode").opmap.get("LOAD_SMALL_INT"), code.co_code
        found += [data[at + 1] for at in range(0, len(data), 2) if data[at] == small]
    return found


def _note_counts(frame: Any) -> None:
    constants = _constants(frame.f_code)
    values = (*constants, *list(frame.f_globals.values()), *(int(word) for word in sys.argv if word.isdecimal()))
    _counts.update(value for value in values if type(value) is int and 1 < value < 2**40)


def _loop_lengths(frames: list[Any]) -> list[tuple[int, str]]:
    """Where a site's timers keep the length of their loop: how many calls up, and in which variable."""
    timers = itertools.takewhile(lambda frame: clock.kind_of(frame.f_code.co_filename) == "timer", frames[:3])
    return [(up, _ROUNDS[name]) for up, frame in enumerate(timers) if (name := frame.f_code.co_name) in _ROUNDS]


def _place_of(frame: Any) -> tuple[Any, ...]:
    """By its columns, since Python compiles the test of a `while` twice."""
    code, at = frame.f_code, frame.f_lasti
    if (key := (code.co_filename, frame.f_lineno, at)) not in _places:
        positions = code.co_positions() if hasattr(code, "co_positions") else ()
        position = next(itertools.islice(positions, at // 2, None), (None,))
        _places[key] = key if None in position else (code.co_filename, position)
    return _places[key]


def _note(frame: Any, event: Any) -> None:
    global _unlogged, _has_lost_sites
    nearest = id(frame.f_code), frame.f_lasti, frame.f_back and frame.f_back.f_lasti
    if len(sites) >= MOST_READS:
        _unlogged, _has_lost_sites = _unlogged + 1, _has_lost_sites or nearest not in _nearest
        if _has_lost_sites or _unlogged % _LOOK_EVERY:
            return
    _nearest.add(nearest)
    frames: list[Any] = []
    while frame and len(frames) < _DEEPEST:
        frames.append(frame)
        frame = frame.f_back
    key = tuple(map(_place_of, frames))
    if _unlogged:
        _has_lost_sites = key not in _known_sites
        return
    if key not in _known_sites:
        _known_sites[key] = len(_known_sites), _loop_lengths(frames)
        own = [one for one in reversed(frames) if clock.kind_of(one.f_code.co_filename) == "own"]
        _lines.append([(one.f_code.co_filename, one.f_lineno) for one in own])
        for one in own:
            _note_counts(one)
    site, lengths = _known_sites[key]
    for up, variable in lengths:
        if (rounds := frames[up].f_locals.get(variable)) and isinstance(rounds, (int, range)):
            _rounds.setdefault(len(sites), len(rounds) if isinstance(rounds, range) else rounds)
    if event is not None:
        event.perfbot_read = len(sites)
    sites.append(site)
    _times_s.append(clock.read_at_s)


def _note_elapsed(start: Any, end: Any, seconds: float) -> None:
    if hasattr(start, "perfbot_read") and hasattr(end, "perfbot_read") and len(_elapsed) < MOST_READS:
        _elapsed.append((start.perfbot_read, end.perfbot_read, seconds))


def _save() -> None:
    if sites:
        hooks.facts.setdefault("recording", {})["reads"] = {
            "sites": sites,
            "times_s": _times_s,
            "lines": _lines[:_MOST_NAMED],
            "has_lost_sites": _has_lost_sites,
            "rounds": _rounds,
            "elapsed": _elapsed,
            "counts": sorted(_counts)[:_MOST_COUNTS],
        }


@functools.cache
def install() -> None:
    clock.install()
    clock.on_read.append(_note)
    clock.on_elapsed.append(_note_elapsed)
    hooks.at_end("clock reads", _save)
