"""The executor that starts a fresh process of the repro for every run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.builds.build import Manifest
from runner.formats.digest import digest
from runner.formats.events import RunStarted, Tell
from runner.formats.message import Message
from runner.repros.shell import failing_fast
from runner.runs.launcher import Launcher
from runner.runs.request import RunRequest
from runner.runs.results import run_of
from runner.runs.run import Run
from runner.runs.workspace import Slot
from runner.sandboxes.machine import Machine
from runner.sandboxes.sandbox import Exit, Launch

_PROFILER_PATIENCE = 3  # a profiled run may take this many times the limit of a timed one
_PROBE_MODES = {"first": "cold", "seeded": "cold", "code": "fingerprint"}


@dataclass(frozen=True)
class Setup:
    """What is the same in every run of a job."""

    command: str
    timeout_s: float
    extras: Manifest = field(default_factory=dict)  # the repro's files, and the one version of each benchmark script
    held: Manifest | None = None  # the files of a second repository, in which the repro runs
    held_roots: tuple[str, ...] = ()


@dataclass(frozen=True)
class Prepared:
    """A request whose files are in place."""

    request: RunRequest
    slot: Slot
    cache: Path
    launch: Launch


class FreshProcesses:
    def __init__(self, launcher: Launcher, machine: Machine, setup: Setup, tell: Tell) -> None:
        self.launcher, self.machine, self._setup, self._tell = launcher, machine, setup, tell
        self._warm: set[str] = set()
        self._started = 0

    def run(self, requests: Sequence[RunRequest]) -> list[Run]:
        warm_ups = [self.warm_up(request) for request in requests]
        return [
            warm_up
            if warm_up and warm_up.failure
            else self._run(request).model_copy(update={"processes": 1 + bool(warm_up)})
            for request, warm_up in zip(requests, warm_ups, strict=True)
        ]

    def warm_up(self, request: RunRequest) -> Run | None:
        """Make what a run must not pay for: the caches that a resumed job has lost, and bytecode."""
        self.launcher.budget.check()
        lacks_caches = request.needs_warm_caches and _cache_name(request) not in self._warm
        pays_for_bytecode = request.mode == "cold" or (request.mode == "timed" and request.scope == "process")
        if lacks_caches or (pays_for_bytecode and not self.launcher.workspace.has_bytecode(request.side.key)):
            return self._run(replace(request, mode="seeded", scope=""))
        return None

    def _run(self, request: RunRequest) -> Run:
        self.launcher.budget.check()
        self.announce(request)
        prepared, before = self.prepare(request), self.machine.read()
        ended = self.launcher.sandbox.run(prepared.launch, self.launcher.budget.check)
        return self.finish(prepared, ended).model_copy(update={"conditions": (before, self.machine.read())})

    def announce(self, request: RunRequest) -> None:
        self._started += 1
        self._tell(RunStarted(Message("running", number=self._started, mode=request.mode, side=request.side.label)))

    def prepare(self, request: RunRequest) -> Prepared:
        space, setup, side = self.launcher.workspace, self._setup, request.side
        slot, build = space.slot_for(side.key), side.build
        if slot.key != side.key:
            slot.key, slot.has_run = None, False
            slot.files.sync(slot.tree, {**build.files, **(setup.extras if setup.held is None else {})})
            if setup.held is not None:
                slot.held_files.sync(slot.held, {**setup.held, **setup.extras})
            slot.key = side.key
        cache = space.cache(
            _cache_name(request),
            empty=not request.needs_warm_caches,
            seeded_for=build if request.mode in ("seeded", "code") else None,
        )
        roots = (
            *(slot.tree / root for root in build.roots),
            *build.layers,
            *(slot.held / root for root in setup.held_roots),
        )
        env = {
            "PYTHONPATH": ":".join(map(str, (space.probe, *roots))),
            "PB_PATH": ":".join(map(str, roots)),
            "PB_OUT": str(slot.out),
            "PB_PACKAGES": ",".join(build.packages),
            "PB_TOOLCHAIN": str(space.toolchain),
            "TORCHINDUCTOR_CACHE_DIR": str(cache),
            "TRITON_CACHE_DIR": str(cache / "triton"),
            "TORCH_EXTENSIONS_DIR": str(cache / "extensions"),
            **probe_settings(request, slot),
        }
        timeout_s = setup.timeout_s * (_PROFILER_PATIENCE if {"PB_KERNELS", "PB_FUNCTIONS"} & set(env) else 1)
        launch = self.launcher.launch(
            slot, failing_fast(side.variant.command or setup.command), timeout_s, env, build.layers
        )
        if request.pins:
            (slot.out / "pins").write_text(json.dumps(request.pins))
        cwd = slot.tree if setup.held is None else slot.held
        launch = replace(
            launch, cwd=cwd, writable=(*launch.writable, cache), readable=(*launch.readable, *build.mounts)
        )
        return Prepared(request, slot, cache, launch)

    def finish(self, prepared: Prepared, ended: Exit) -> Run:
        request, slot, build = prepared.request, prepared.slot, prepared.request.side.build
        tree, is_first = (
            slot.files if self._setup.held is None else slot.held_files,
            request.mode in ("first", "seeded"),
        )
        run = run_of(ended, prepared.launch, tree, [slot.tree, *build.layers], keeps_log=is_first)
        tree.restore(prepared.launch.cwd)
        if run.failure and not request.needs_warm_caches:
            self._warm.discard(prepared.cache.name)
        elif not run.failure and request.mode != "code":
            slot.has_run = True
            self._warm.add(prepared.cache.name)
            if is_first:
                self.launcher.workspace.share_kernels(build, prepared.cache)
        return run


def _cache_name(request: RunRequest) -> str:
    return digest(request.side.key, request.tuning, request.mode == "code")


def probe_settings(request: RunRequest, slot: Slot) -> dict[str, str]:
    mode, scope = request.mode, request.scope
    settings = {
        "PB_MODE": _PROBE_MODES.get(mode, mode),
        "PB_USED_BELOW": str(slot.tree) if mode in ("first", "seeded") else "",
        "PB_KERNELS": scope if mode == "kernels" else "",
        "PB_FUNCTIONS": scope if mode in ("functions", "code") else "",
        "PB_STOP_AFTER": str(request.graphs or ""),
        "PB_WHOLE_PROCESS": "1" if scope == "process" else "",
    }
    return {name: value for name, value in settings.items() if value}
