"""Take the results of pytest-benchmark and asv from the tools themselves, and have them run only some benchmarks.

This module is also a plugin of pytest's. It is loaded before pytest could rewrite it, hence PYTEST_DONT_REWRITE.
"""

from __future__ import annotations

import itertools
import json
import os

from perfbot_probe import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


_MOST_RECORDED_ROUNDS, _MOST_RECORDED_S = 2000, 0.4


def _wanted() -> list[str]:
    return list(json.loads(os.environ.get("PB_CASES") or "[]"))


def _note(kind: str, name: str, value: Any) -> None:
    hooks.facts.setdefault("suite", {}).setdefault(kind, {})[name] = value


def pytest_configure(config: Any) -> None:
    os.environ["PYTEST_PLUGINS"] = os.environ.get("PYTEST_PLUGINS", "").removesuffix(__name__).rstrip(",")
    config.option.continue_on_collection_errors |= config.pluginmanager.hasplugin("benchmark")
    if os.environ.get("PB_RECORDER") and hasattr(option := config.option, "benchmark_min_time"):
        # Longer rounds, so that all their clock reads fit into the log. Only samples gain from many of them.
        most_s = float(option.benchmark_max_time)
        most_s = most_s if os.environ["PB_MODE"] == "sampled" else min(most_s, _MOST_RECORDED_S)
        least_s = max(float(option.benchmark_min_time), most_s / _MOST_RECORDED_ROUNDS)
        option.benchmark_min_time, option.benchmark_max_time = str(least_s), str(most_s)


def pytest_collection_modifyitems(items: list[Any]) -> None:
    if wanted := set(_wanted()):
        items[:] = [item for item in items if item.nodeid in wanted]


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        lines = [line for line in str(report.longrepr).split("\n") if line.startswith("E ")] or [str(report.longrepr)]
        _note("broken", report.nodeid, lines[-1].lstrip("E ")[:200])


def pytest_runtest_logreport(report: Any) -> None:
    pytest_collectreport(report)


def pytest_terminal_summary(config: Any) -> None:
    for benchmark in getattr(getattr(config, "_benchmarksession", None), "benchmarks", ()):
        if benchmark and not benchmark.has_error:
            _note("times_s", benchmark.fullname, benchmark.stats.median)


def _cases_of(benchmark: dict[str, Any]) -> list[str]:
    combinations = itertools.product(*benchmark["params"]) if benchmark["params"] else ()
    return [f"{benchmark['name']}({', '.join(values)})" for values in combinations] or [benchmark["name"]]


def _run_benchmarks(original: Any, benchmarks: Any, *args: Any, **kwargs: Any) -> Any:
    if wanted := set(_wanted()):
        benchmarks = benchmarks.filter_out(
            {name for name in benchmarks if wanted.isdisjoint(_cases_of(benchmarks[name]))}
        )
        for name in (name for name in benchmarks if benchmarks[name]["params"]):
            benchmarks.benchmark_selection[name] = [
                at for at, case in enumerate(_cases_of(benchmarks[name])) if case in wanted
            ]
    results = original(benchmarks, *args, **kwargs)
    for name in results.get_all_result_keys():
        if (unit := benchmarks[name].get("unit")) != "seconds":
            _note("unjudged", name, str(unit))
            continue
        values = results.get_result_value(name, benchmarks[name]["params"]) or itertools.repeat(None)
        for case, value in zip(_cases_of(benchmarks[name]), values):  # noqa: B905
            if value is None and (case in wanted or not wanted):
                _note("broken", case, (results.stderr.get(name) or "it failed").strip().rpartition("\n")[2][:200])
            elif value and value > 0:  # one that was skipped is NaN
                _note("times_s", case, value)
    return results


def _on_this_build(original: Any, **kwargs: Any) -> Any:
    """asv would otherwise build commits of its own choice, and ask about the machine."""
    os.environ["ASV_PYTHONPATH"] = ":".join(filter(None, map(os.environ.get, ("PYTHONPATH", "ASV_PYTHONPATH"))))
    kwargs |= {"env_spec": ["existing:same"], "range_spec": None, "set_commit_hash": None, "interleave_rounds": False}
    if os.environ.get("PB_RECORDER"):  # its server's forks would leave no recording
        kwargs |= {"launch_method": "spawn", "attribute": {**(kwargs.get("attribute") or {}), "rounds": 1}}
    return original(**kwargs | {"_machine_file": f"{hooks.OUT}/asv-machine.json", "machine": None, "pull": False})


def hook_asv(run: Any) -> None:
    hooks.wrap(run.Run, "run", _on_this_build)
    hooks.wrap(
        run.Machine, "load", lambda original, *args, **kwargs: original(*args, **kwargs | {"use_defaults": True})
    )
    hooks.wrap(run, "run_benchmarks", _run_benchmarks)


def hook_pytest(_: Any) -> None:
    os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), __name__]))
