"""Give a kernel the choice that an identical kernel drew earlier in the job, so that luck is not blamed on a commit."""

from __future__ import annotations

import os

from perfbot_probe import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_pins: dict[str, dict[str, Any]] = {}


def choice_of(config: Any) -> dict[str, Any]:
    return {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}


def _key(tuner: Any, *candidates: object) -> str:
    """The kernel's source without its name, its types and sizes, and what the tuner may choose from."""
    import hashlib

    source = tuner.fn.src.replace(tuner.fn.__name__, "kernel")
    identity = (source, tuner.size_hints, tuner.triton_meta.get("signature"), candidates)
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:20]


def _pin(key: str, choice: dict[str, Any]) -> None:
    _pins.setdefault(key, choice)
    hooks.facts.setdefault("pins", {})[key] = choice


def _candidates(launchers: Any) -> list[str]:
    return sorted(str(sorted(choice_of(launcher.config).items())) for launcher in launchers)


def _benchmark_all(original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
    candidates = hooks.attempt("autotune pinning", _candidates, tuner.launchers)
    key = candidates and hooks.attempt("autotune pinning", _key, tuner, candidates)
    if not key:
        return original(tuner, *args, **kwargs)
    tuner.perfbot_candidates = candidates
    timings = {launcher: float(choice_of(launcher.config) != _pins.get(key)) for launcher in tuner.launchers}
    if 0 not in timings.values():
        timings = original(tuner, *args, **kwargs)
    _pin(key, choice_of(min(timings, key=timings.__getitem__).config))
    return timings


def _descend(original: Any, tuner: Any, launcher: Any, *args: Any, **kwargs: Any) -> Any:
    """Coordinate descent has no list of candidates: its start and the searching code stand for one."""
    import copy
    import inspect

    def make_key() -> str:
        return _key(tuner, choice_of(launcher.config), inspect.getsource(type(tuner.coordesc_tuner)))

    def jump(measure: Any, start: Any, *_: Any, **__: Any) -> Any:
        config, choice = copy.deepcopy(start), dict(_pins[key])
        config.num_warps, config.num_stages = choice.pop("num_warps"), choice.pop("num_stages")
        config.kwargs.update(choice)
        measure(config)
        return config

    if not (key := hooks.attempt("autotune pinning", make_key)):
        return original(tuner, launcher, *args, **kwargs)
    if key in _pins:
        tuner.coordesc_tuner.autotune = jump
    try:
        winner = original(tuner, launcher, *args, **kwargs)
    finally:
        vars(tuner.coordesc_tuner).pop("autotune", None)
    _pin(key, choice_of(winner.config))
    return winner


def read_pins() -> None:
    import json

    for path in filter(os.path.exists, (f"{hooks.OUT}/pins", f"{hooks.OUT}/run-pins")):
        with open(path) as file:
            _pins.update(json.load(file))


def _hook(heuristics: Any) -> None:
    read_pins()
    hooks.wrap(heuristics.CachingAutotuner, "benchmark_all_configs", _benchmark_all)
    hooks.wrap(heuristics.CachingAutotuner, "coordinate_descent_tuning", _descend)


def install() -> None:
    hooks.after_import("torch._inductor.runtime.triton_heuristics", "autotune pinning", _hook)
