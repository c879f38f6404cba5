"""How often Inductor's tuner picks a slower candidate, by its own clock and by the probe's. Needs a GPU."""

import argparse
import functools
import os
import runpy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CLOSE_ENOUGH = 1.05  # times the quickest candidate


def _device_us(bench: Callable[[], object]) -> float:
    from torch import profiler

    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        bench()
    return sum(event.device_time_total / event.count for event in profile.key_averages() if "triton" in event.key)


def _draw(draws: int, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
    from perfbot_probe import tuner_clock

    def own(launcher: Any) -> float:
        return tuner.bench(launcher, *args, **kwargs)

    def probes(launcher: Any) -> float:
        return tuner_clock.bench(type(tuner).bench, tuner, launcher, *args, **kwargs)

    picks = [[min(tuner.launchers, key=clock) for clock in (own, probes)] for _ in range(draws)]
    true_us = {launcher: _device_us(functools.partial(own, launcher)) for launcher in tuner.launchers}
    bad = [sum(true_us[pick] > _CLOSE_ENOUGH * min(true_us.values()) for pick in of) for of in zip(*picks, strict=True)]
    times = " or ".join(f"{us:.0f}" for us in true_us.values())
    print(f"| {tuner.fn.__name__} | {bool(tuner.mutated_arg_names)} | {times} | {bad[0]} | {bad[1]} |", flush=True)
    return original(tuner, *args, **kwargs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", nargs="?", default=str(Path(__file__).with_name("scripts") / "dense_cat.py"))
    parser.add_argument("--draws", type=int, default=25)
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[1] / "runner/probe"))
    with tempfile.TemporaryDirectory() as os.environ["TORCHINDUCTOR_CACHE_DIR"]:
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        from perfbot_probe import hooks

        hooks.wrap(CachingAutotuner, "benchmark_all_configs", functools.partial(_draw, options.draws))
        print(f"| kernel | in place | µs | of {options.draws}, slow picks by its own clock | by the probe's |")
        runpy.run_path(options.script)
