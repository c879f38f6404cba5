"""Seed the run, and take what the first round of a timed region computes: what it returns, and what it writes.

A timer may choose its number of rounds by the clock, so later rounds can start from another state on each side.
"""

from __future__ import annotations

import functools
import itertools
import linecache
import random
import sys
import zlib
from typing import Any, cast

from perfbot_probe import clock, digests, hooks, places

_MOST_ROUNDS, _MOST_RESEEDS = 24, 2000
_HALVES = ("bfloat16", "float16")


def _generators() -> list[Any]:
    """NumPy's counts only once it has been drawn from, since one side may not import it at all."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy.random")
    drawn = (
        [(state[1].tobytes(), state[2]) for state in (numpy.get_state(), numpy.RandomState(0).get_state())]
        if numpy
        else [0, 0]
    )
    states: list[Any] = [random.getstate(), drawn[0] if drawn[0] != drawn[1] else None]
    states += [bytes(torch.get_rng_state().tolist())] if torch and hasattr(torch, "get_rng_state") else []
    return states + ([bytes(cuda.get_rng_state().tolist())] if (cuda := hooks.cuda_if_started()) else [])


def _seed() -> None:
    random.seed(0)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(0)
    if hasattr(torch := sys.modules.get("torch"), "manual_seed"):
        torch.default_generator.manual_seed(0)  # type: ignore[union-attr]
        torch.cuda.manual_seed_all(0)  # type: ignore[union-attr]


def _variables(frames: list[Any]) -> dict[str, Any]:
    """The arrays that the script and the project's modules hold, by name, with their gradients."""
    own = [one for one in frames if clock.kind_of(one.f_code.co_filename) == "own"]
    files = ((name, str(getattr(module, "__dict__", {}).get("__file__"))) for name, module in list(sys.modules.items()))
    modules = [name for name, file in files if file.startswith(places.TREE) and not places.is_library(file)]
    scopes = [*(("", one.f_locals) for one in own), *((f"{name}.", vars(sys.modules[name])) for name in modules)]
    scopes += [("", one.f_globals) for one in frames if one.f_code.co_filename.startswith("<timeit")]
    found: dict[int, tuple[str, Any]] = {}
    for prefix, scope in scopes:
        for key, value in list(scope.items()):
            for name, leaf in digests.leaves(f"{prefix}{key}".removeprefix("__main__."), value, 3):
                if digests.is_array(leaf) and not str(key).startswith("__"):
                    found.setdefault(id(leaf), (name, leaf))
    named = dict(found.values())
    tensors = ((name, one) for name, one in named.items() if digests.is_tensor(one) and one.is_leaf)
    return named | {f"{name}.grad": one.grad for name, one in tensors if one.grad is not None}


def _version(value: Any) -> object:
    """NumPy's arrays and the tensors of inference mode keep no count of writes, so those are summed."""
    if digests.is_tensor(value) and not value.is_inference():
        return value._version
    return digests.digest_of("", value, digests.MOST_VALUES)


def _times_an_empty_loop(frames: list[Any]) -> bool:
    """torch's `Timer` does that first, to learn its own cost."""
    return any(one.f_code.co_name == "timeit" and one.f_locals.get("number") == 0 for one in frames[:3])


class _Round:
    """It ends where the script reads a clock, or makes one of its calls for the second time."""

    def __init__(self, frames: list[Any], facts: dict[str, Any]) -> None:
        self.frames, self.facts, self._line = frames, facts, frames[0].f_lineno
        self._before = {name: (value, _version(value)) for name, value in _variables(frames).items()}
        self._calls: set[tuple[int, int]] = set()
        self._returned: list[dict[str, Any]] = []
        self._half: set[str] = set()
        self.launched: dict[str, Any] = {}  # the tensors that Triton's kernels were given
        self.last: Any = None  # of an operator that the timing code called itself
        self.is_over = False

    def is_yet_to_begin(self, reading: Any) -> bool:
        """A loop that runs for a time reads the clock once more before its first turn."""
        last, self._line = self._line, reading.f_lineno
        is_a_test = linecache.getline(reading.f_code.co_filename, self._line).lstrip().startswith("while ")
        return is_a_test and last != self._line and not (self._calls or self.is_over)

    def is_outermost(self, frame: Any) -> bool:
        return any(frame.f_back is own for own in self.frames) and not places.is_probe(frame.f_code.co_filename)

    def on_event(self, frame: Any, event: str, value: Any) -> None:
        if event == "call" and (torch := sys.modules.get("torch")) and hasattr(torch, "get_autocast_dtype"):
            self._half |= {
                str(torch.get_autocast_dtype(one))[6:] for one in ("cpu", "cuda") if torch.is_autocast_enabled(one)
            }
        if (
            event not in ("call", "return") or not self.is_outermost(frame) or frame.f_code.co_flags & 0x20
        ):  # a generator
            return
        if event == "call" and (site := (id(frame.f_back), frame.f_back.f_lasti)) in self._calls:
            hooks.attempt("results", self.finish)
        elif event == "call":
            self._calls.add(site)
        elif clock.kind_of(frame.f_code.co_filename) != "timer":
            self._returned += hooks.attempt("results", self._digests, {f"{frame.f_code.co_name}()": value}) or ()

    def _digests(self, named: dict[str, Any]) -> list[dict[str, Any]]:
        leaves = (leaf for name, value in named.items() for leaf in digests.leaves(name, value, with_texts=True))
        every = list(itertools.islice(leaves, digests.MOST_VALUES + 1))
        self.facts["is_cut"] = self.facts.get("is_cut", False) or len(self._returned) + len(every) > digests.MOST_VALUES
        return [found for name, value in every if (found := digests.digest_of(name, value, len(every)))]

    def finish(self) -> None:
        """What the project's own modules keep may be scratch space, so it counts only where nothing is returned."""
        sys.setprofile(None)
        self.is_over, now, given = True, _variables(self.frames), set(map(id, self.launched.values()))
        changed = (
            name for name, value in now.items() if name not in self._before or self._before[name][0] is not value
        )
        written = {
            *changed,
            *(name for name, (value, was) in self._before.items() if _version(value) != was or id(value) in given),
        }
        returns_arrays = any(one["shape"] or one["type"] not in ("int", "float64") for one in self._returned)
        kept = {
            name: now[name]
            for name in now
            if name in written and (not returns_arrays or name.endswith(".grad") or "." not in name)
        }
        others = {} if kept or self._returned else self.launched or {"the last operator's result": self.last}
        half = self._half | {str(one.dtype)[6:] for one in now.values() if digests.is_tensor(one)}
        self.facts |= {
            "returned": self._returned[: digests.MOST_VALUES],
            "written": self._digests(kept or others),
            "types": sorted(half & {*_HALVES}),
            "is_on_a_gpu": bool(hooks.cuda_if_started()),
            "drawn": zlib.crc32(repr((self.facts.pop("before"), _generators())).encode()),
        }


class _RoundWatch:
    def __init__(self, starts: list[list[list[Any]]]) -> None:
        """`starts` has the script's own lines that lead to the first clock read of each region."""
        self._starts = starts
        self._round: _Round | None = None
        self._rounds: list[dict[str, Any]] = hooks.facts.setdefault("rounds", [])
        self._printed, self._reads, self._seen = 0, 0, set[tuple[int, int]]()
        self._drawn: list[int] = []  # the generators' states before each reseeding, where they had moved
        self._fresh: list[Any] = []
        self._mode: Any = None

    def on_write(self, original: Any, text: str) -> Any:
        self._printed += 1
        return original(text)

    def on_launch(self, original: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if self._round and not self._round.is_over:
            given = (*zip(kernel.arg_names, args), *kwargs.items())  # noqa: B905
            self._round.launched |= {name: value for name, value in given if digests.is_tensor(value)}
        return original(kernel, *args, **kwargs)

    def end_round(self) -> None:
        if self._mode:
            self._mode, _ = None, self._mode.__exit__(None, None, None)
        if self._round and not self._round.is_over:
            hooks.attempt("results", self._round.finish)

    def on_read(self, frame: Any, _: Any) -> None:
        frames: list[Any] = []
        while frame:
            frames, frame = [*frames, frame], frame.f_back
        own = [one for one in reversed(frames[:12]) if clock.kind_of(one.f_code.co_filename) == "own"]
        lines = [[one.f_code.co_filename.removeprefix(f"{places.TREE}/"), one.f_lineno] for one in own]
        self._reads += 1
        if self._round and self._round.is_yet_to_begin(frames[0]):
            self._round.facts["reads"] = self._reads
            return
        self.end_round()
        is_a_start = lines in self._starts and not _times_an_empty_loop(frames)
        is_new = is_a_start and (self._starts.index(lines), self._printed) not in self._seen
        has_drawn = self._reads < _MOST_RESEEDS and (states := _generators()) != self._fresh
        if has_drawn:
            self._drawn.append(zlib.crc32(repr(states).encode()))
            _seed()
            self._fresh = _generators()
        if is_new and len(self._rounds) < _MOST_ROUNDS:
            self._seen.add((start := self._starts.index(lines), self._printed))
            drawn = list(dict.fromkeys(self._drawn))
            self._rounds.append({"start": start, "reads": self._reads, "before": drawn, "has_drawn": has_drawn})
            self._round = hooks.attempt("results", _Round, frames, self._rounds[-1])
            self._watch_operators()
            sys.setprofile(self._round and self._round.on_event)

    def _watch_operators(self) -> None:
        """Only where nothing is compiled, since Dynamo would trace the mode."""
        torch, watched = sys.modules.get("torch"), cast("_Round", self._round)
        if not (watched and hasattr(torch, "overrides")) or "torch._dynamo" in sys.modules:
            return

        class Last(sys.modules["torch.overrides"].TorchFunctionMode):  # type: ignore[misc]
            def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
                result = function(*args, **(kwargs or {}))
                if any(sys._getframe(1) is own for own in watched.frames) and not watched.is_over:
                    watched.last = (
                        result
                        if any(digests.is_array(leaf) for _, leaf in digests.leaves("", result))
                        else watched.last
                    )
                return result

        self._mode = Last().__enter__()


def install(starts: list[list[list[Any]]]) -> None:
    watch = _RoundWatch(starts)
    random.seed(0)
    hooks.after_import("numpy.random", "results", lambda numpy: numpy.seed(0))
    hooks.after_import("torch", "results", lambda torch: torch.manual_seed(0))
    hooks.wrap_on_import("triton.runtime.jit.JITFunction.run", "results", watch.on_launch)
    sys.stdout.write = functools.partial(watch.on_write, sys.stdout.write)  # type: ignore[method-assign]
    hooks.hide_from_dynamo(_Round.on_event, _RoundWatch.on_write)
    clock.install()
    clock.on_read.append(watch.on_read)
    hooks.at_end("results", watch.end_round)
