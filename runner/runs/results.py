"""Turn what a process of the repro printed and left behind into a run."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path

from runner.builds.tree import Tree
from runner.formats.problem import Problem
from runner.formats.text import tail
from runner.metrics import values
from runner.metrics.numbers import numbers_in
from runner.metrics.read import read
from runner.metrics.readings import Readings
from runner.metrics.values import Value
from runner.results.computed import result_lines
from runner.runs.run import Evidence, Run, errors_in, failure_of, foreign_import, read_evidence
from runner.sandboxes import files
from runner.sandboxes.sandbox import Exit, Launch

_RESULT_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")
_LARGEST_RESULT_FILE, _MOST_RESULT_FILES = 4 * 2**20, 20


def run_of(
    ended: Exit, launch: Launch, tree: Tree | None, own: list[Path], *, keeps_log: bool, is_lenient: bool
) -> Run:
    """`tree` is the working folder, if it is safe to look at. The packages under test have to come from `own`.

    A lenient run keeps every number that it printed, even if an exception then ended it.
    """
    cwd = f"{launch.cwd}/"
    ended = replace(ended, stdout=ended.stdout.replace(cwd, ""), stderr=ended.stderr.replace(cwd, ""))
    evidence = read_evidence(launch.out, str(launch.cwd))
    is_a_suite = bool(evidence.capture.suite.times_s) and ended.ending == "exited"  # it fails if one benchmark does
    failure = None if evidence.stopped or is_a_suite else failure_of(ended, launch.timeout_s)
    failure = foreign_import(evidence.imports, own) or failure
    log = "\n".join(filter(None, (tail(ended.stdout, lines=15 if failure else 40), tail(ended.stderr))))
    run = Run(
        capture=evidence.capture,
        imported=tuple(sorted({name for name, _ in evidence.imports})),
        recordings=evidence.recordings,
        rounds=evidence.rounds,
        has_probe=evidence.started,
        failure=failure,
        log=log.replace(str(launch.probe.parent), "…") if failure or keeps_log else "",
    ).model_copy(update=evidence.names)
    if is_a_suite and not failure:
        return run.model_copy(update={"values": _of_a_suite(evidence.capture.suite.times_s) | _own(ended, evidence)})
    numbers = numbers_in(ended.stdout) if is_lenient else {}
    if failure and not (numbers and failure.key in ("run_crashed", "run_lacks_module") and errors_in(ended.stderr)):
        return run
    late = {"numbers": numbers, "failure": None, "late_failure": failure}
    run = run.model_copy(update=_printed(ended, evidence, launch, tree) | late)
    timings = {one for value in run.values.values() if value.sure for one in (value.value, *value.repeats)}
    return run.model_copy(update={"result_lines": result_lines(ended.stdout, timings)})


def _of_a_suite(times_s: dict[str, float]) -> dict[str, Value]:
    timed = [(key, seconds) for key, seconds in times_s.items() if 0 < seconds < math.inf][: values.MOST_METRICS]
    return {key: Value(name=key, value=seconds * 1e6, unit="us", better="lower") for key, seconds in timed}


def _printed(ended: Exit, evidence: Evidence, launch: Launch, tree: Tree | None) -> dict[str, object]:
    names = _result_files(launch, tree) if tree else []
    contents = [files.read(launch.cwd, name, _LARGEST_RESULT_FILE) for name in names[:_MOST_RESULT_FILES]]
    outputs: list[Readings] = []
    try:
        texts = (ended.stderr, ended.stdout, *((data or b"").decode(errors="replace") for data in contents))
        outputs = list(map(read, texts))
        warnings = [warning for output in outputs for warning in output.warnings]
    except Problem as problem:
        warnings = [problem.message]
    logged = {key: v.model_copy(update={"is_logged": True}) for key, v in values.summarise(outputs[:1]).items()}
    printed = values.summarise(outputs[1:])
    limits = {limit for output in outputs for limit in output.limits}
    return {
        "values": printed
        | {f"{k} (stderr)" if k in printed else k: v for k, v in logged.items()}
        | _own(ended, evidence),
        "sizes": values.sizes_in(ended.stdout),
        "errors": errors_in(ended.stderr) | errors_in(ended.stdout),
        "not_numbers": {name: text for output in outputs for name, text in output.not_numbers.items()},
        "limits": frozenset(limits | ({"result_files"} if None in contents or names[_MOST_RESULT_FILES:] else set())),
        "warnings": tuple(warnings),
    }


def _own(ended: Exit, evidence: Evidence) -> dict[str, Value]:
    """The metrics that perfbot adds to those that are printed."""
    capture = evidence.capture
    own = {
        values.PROCESS_TIME: (max(ended.wall_s - capture.waited_s, 0), "s"),
        values.PEAK_MEMORY: ((capture.peak_device_bytes or ended.peak_rss) / 2**20, "MiB"),
        values.COMPILE_TIME: (capture.compile_s, "s"),
        values.DEVICE_TIME: (capture.profile and capture.profile.total_us, "us"),
    }
    return {
        name: Value(name=name, value=value, unit=unit, better="lower") for name, (value, unit) in own.items() if value
    }


def _result_files(launch: Launch, tree: Tree) -> list[str]:
    """The tables that the run wrote, and the text files that it wrote and the command names."""
    named = [os.path.normpath(name) for name in re.findall(r"[\w./-]+\.(?:csv|tsv|jsonl?|txt|log)\b", launch.command)]
    written = [name for stray in tree.strays(launch.cwd) for name in _files_below(launch.cwd, stray)]
    return sorted(
        name
        for name in (*written, *tree.changed(launch.cwd, named))
        if name.endswith(_RESULT_SUFFIXES) or name in named
    )


def _files_below(root: Path, name: str) -> list[str]:
    if (root / name).is_dir() and not name.rpartition("/")[2].startswith((".", "torch_compile_debug")):
        return [f"{name}/{inner}" for inner in files.regular_files(root / name)]
    return [name]
