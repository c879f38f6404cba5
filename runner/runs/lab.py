"""The lab makes runs of one repro on any build: cold, timed, profiled, or only for the code that it generates."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from runner.builds.build import Build, Manifest
from runner.builds.tree import Tree
from runner.formats.problem import Problem
from runner.formats.text import decode, tail
from runner.kernels.capture import Choice
from runner.metrics import values
from runner.metrics.read import read
from runner.metrics.readings import Readings
from runner.metrics.values import Value
from runner.runs.journal import Journal
from runner.runs.launcher import Launcher
from runner.runs.run import Evidence, Run, failure_of, foreign_import, read_evidence
from runner.sandboxes import files
from runner.sandboxes.machine import Machine
from runner.sandboxes.sandbox import Exit
from templates import say

_RESULT_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")
_LARGEST_RESULT_FILE, _MOST_RESULT_FILES = 4 * 2**20, 20
_PROFILER_PATIENCE = 3  # a profiled run may take this many times the limit of a timed one


class RunFailed(Exception):
    def __init__(self, build: Build, message: str, log: str) -> None:
        super().__init__(message)
        self.build, self.log = build, log


@dataclass(frozen=True)
class Setup:
    """What is the same in every run, whatever the build."""

    command: str
    timeout_s: float
    extras: Manifest = field(default_factory=dict)  # the repro's files, and the one version of each script
    layers: tuple[Path, ...] = ()
    held: tuple[Tree, tuple[str, ...]] | None = None  # the other repository's tree, and its roots


class Lab:
    def __init__(self, launcher: Launcher, machine: Machine, setup: Setup, tell: Callable[[str], None]) -> None:
        self.machine, self._launcher, self._setup, self.tell = machine, launcher, setup, tell
        self._space = launcher.workspace
        self._journal = Journal(self._space.folder / "journal")
        self.rng = self._journal.rng
        self._started = 0
        self._cold: dict[str, Run] = {}
        self._warm: set[str] = set()
        self._pins: dict[str, Choice] = {}
        self._tuning = 0
        self.times_whole_process = False

    @property
    def runs(self) -> int:
        return self._started + self._journal.replayed

    @property
    def has_retuned(self) -> bool:
        return self._tuning > 0

    def set_up(self, setup: Setup) -> None:
        self._setup = setup
        self._cold.clear()
        self._warm.clear()
        self._space.forget_trees()

    def tune_afresh(self) -> None:
        """Forget every autotune choice, so that the next cold runs draw their own."""
        self.tell(say("second_tuning"))
        self._tuning, self._pins = self._tuning + 1, {}
        self._cold.clear()
        self._warm.clear()

    def cold(self, build: Build, *, seeded: bool = False) -> Run:
        """The build's first run. Unless `seeded`, it starts with nothing compiled, so its compile time counts."""
        if build.key not in self._cold:
            self._cold[build.key] = self._run(build, "cold", cold=True, seeded=seeded)
        return self._cold[build.key]

    def cold_again(self, build: Build) -> Run:
        if not self._space.has_bytecode(build) and build.key not in self._cold:
            self.cold(build)
        return self._run(build, "cold", cold=True)

    def timed(self, build: Build) -> Run:
        return self._run(build, "timed")

    def profiled(self, build: Build, *, per_call: bool) -> Run:
        scope = "calls" if per_call else "gpu" if self.cold(build).capture.peak_device_bytes is not None else "cpu"
        return self._run(build, "kernels", PB_KERNELS=scope)

    def functions(self, build: Build, scope: str) -> Run:
        return self._run(build, "functions", cold=scope == "compile", PB_FUNCTIONS=scope)

    def generated(self, build: Build, graphs: int, *, functions: bool = False) -> Run:
        """A run that ends as soon as it has generated this many graphs."""
        profile = {"PB_FUNCTIONS": "compile"} if functions else {}
        return self._run(build, "fingerprint", cold=True, seeded=True, PB_STOP_AFTER=str(graphs), **profile)

    def _run(self, build: Build, mode: str, *, cold: bool = False, seeded: bool = False, **probe: str) -> Run:
        def make() -> Run:
            if not cold and not self._is_warm(build, mode):
                warm_up = self._start(build, "cold", {}, empty=build.key not in self._warm, seeded=True)
                self._pins = warm_up.capture.pins | self._pins
                if warm_up.failure:
                    return warm_up
            return self._start(build, mode, probe, empty=cold, seeded=seeded)

        run = self._journal.run((build.key, mode, probe, self._tuning, self._setup.layers), make)
        self._pins = run.capture.pins | self._pins
        if run.failure:
            raise RunFailed(build, run.failure, run.log)
        return run

    def _is_warm(self, build: Build, mode: str) -> bool:
        needs_bytecode = mode == "timed" and self.times_whole_process
        return build.key in self._warm and (self._space.has_bytecode(build) or not needs_bytecode)

    def _start(self, build: Build, mode: str, probe: dict[str, str], *, empty: bool, seeded: bool) -> Run:
        space, setup = self._space, self._setup
        self._started += 1
        self.tell(say("running", number=self.runs, mode=mode, revision=build.revision.label))
        tree, cwd = space.activate(build, {} if setup.held else setup.extras), space.tree
        path = [*(space.tree / root for root in build.roots), *build.layers]
        own = [space.tree, *build.layers]
        if setup.held:
            tree, cwd = setup.held[0], space.held
            path += [space.held / root for root in setup.held[1]]
        space.use_cache(build, "unfinished" if mode == "fingerprint" else build.key, empty=empty, seeded=seeded)
        space.empty_out()
        if self._pins:
            (space.out / "pins").write_text(json.dumps(self._pins))
        search_path = ":".join(map(str, (*path, *setup.layers)))
        env = {
            "PYTHONPATH": f"{space.probe}:{search_path}",
            "PB_PATH": search_path,
            "PB_MODE": mode,
            "PB_OUT": str(space.out),
            "PB_PACKAGES": ",".join(build.packages),
            "PB_TOOLCHAIN": str(space.toolchain),
            "PB_WHOLE_PROCESS": "1" if self.times_whole_process else "",
            "TORCHINDUCTOR_CACHE_DIR": str(space.cache),
            "TRITON_CACHE_DIR": str(space.cache / "triton"),
            "TORCH_EXTENSIONS_DIR": str(space.cache / "extensions"),
            **probe,
        }
        timeout_s = setup.timeout_s * (_PROFILER_PATIENCE if {"PB_KERNELS", "PB_FUNCTIONS"} & set(probe) else 1)
        before = self.machine.read()
        layers = (*build.layers, *setup.layers)
        ended = self._launcher.run(setup.command, cwd, timeout_s, env, layers=layers, mounts=build.mounts)
        conditions = (before, self.machine.read())
        evidence = read_evidence(space.out, str(cwd))
        failure = None if evidence.stopped else failure_of(ended, timeout_s)
        failure = foreign_import(evidence.imports, own) or failure
        if not failure and not evidence.started and re.search(r"\bpython[\d.]* +-\w*[IES]", setup.command):
            failure = say("run_without_probe")
        found, warnings = self._values(ended, evidence, tree, cwd) if not failure else ({}, [])
        tree.sweep(cwd)
        tree.restore(cwd, self._named_files())
        if mode != "fingerprint":
            self._note_caches(build, mode, empty=empty, ok=not failure)
        log = "\n".join(filter(None, (tail(ended.stdout, lines=15 if failure else 40), tail(ended.stderr))))
        return Run(
            values=found,
            capture=evidence.capture,
            conditions=conditions,
            imported=tuple(sorted({name for name, _ in evidence.imports})),
            failure=failure and self._without_paths(failure, cwd),
            log=self._without_paths(log, cwd) if failure or mode == "cold" else "",
            warnings=tuple(warnings),
        )

    def _note_caches(self, build: Build, mode: str, *, empty: bool, ok: bool) -> None:
        if ok:
            self._space.note_run()
            self._warm.add(build.key)
            if mode == "cold":
                self._space.share_kernels(build)
        elif empty:
            self._warm.discard(build.key)

    def _without_paths(self, text: str, cwd: Path) -> str:
        return text.replace(f"{cwd}/", "").replace(str(self._space.folder), "…")

    def _named_files(self) -> list[str]:
        return [
            os.path.normpath(name)
            for name in re.findall(r"[\w./-]+\.(?:csv|tsv|jsonl?|txt|log)\b", self._setup.command)
        ]

    def _values(self, ended: Exit, evidence: Evidence, tree: Tree, cwd: Path) -> tuple[dict[str, Value], list[str]]:
        named = self._named_files()
        written = [name for stray in tree.strays(cwd) for name in _files_below(cwd, stray)] + tree.changed(cwd, named)
        results = sorted(name for name in written if name.endswith(_RESULT_SUFFIXES) or name in named)
        texts = [decode(files.read(cwd, name, _LARGEST_RESULT_FILE) or b"") for name in results[:_MOST_RESULT_FILES]]
        outputs: list[Readings] = []
        try:
            outputs = [read(text) for text in (ended.stdout, *texts)]
            if not any(meaning.sure for output in outputs for meaning in output.meanings[:1]):
                outputs.append(read(ended.stderr))  # where logging writes
            warnings = [warning for output in outputs for warning in output.warnings]
        except Problem as problem:
            warnings = [str(problem)]
        capture = evidence.capture
        own = {
            values.PROCESS_TIME: (ended.wall_s, "s"),
            values.PEAK_MEMORY: ((capture.peak_device_bytes or ended.peak_rss) / 2**20, "MiB"),
            values.COMPILE_TIME: (capture.compile_s, "s"),
            values.DEVICE_TIME: (capture.profile and capture.profile.total_us, "us"),
        }
        built_in = {name: Value(name=name, value=v, unit=unit, better="lower") for name, (v, unit) in own.items() if v}
        return values.summarise(outputs) | built_in, warnings


def _files_below(root: Path, name: str) -> list[str]:
    if (root / name).is_dir() and not name.rpartition("/")[2].startswith((".", "torch_compile_debug")):
        return [f"{name}/{inner}" for inner in files.regular_files(root / name)]
    return [name]
