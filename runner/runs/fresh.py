"""The executor that starts a fresh process of the repro for every run."""

import functools
import itertools
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from runner.builds.build import Manifest
from runner.builds.tree import Tree
from runner.formats.digest import digest
from runner.formats.events import RunStarted, Tell
from runner.formats.message import Message
from runner.repros.shell import failing_fast
from runner.repros.work_tree import WorkTree
from runner.runs import gate
from runner.runs.launcher import Launcher
from runner.runs.request import RunRequest, Side
from runner.runs.results import run_of
from runner.runs.run import Run
from runner.runs.workspace import Slot
from runner.sandboxes.machine import Machine
from runner.sandboxes.sandbox import Exit, Launch, run_to_end

_PROFILER_PATIENCE = 3  # a profiled run may take this many times the limit of a timed one
_MAY_BE_THE_PROBE = ("run_crashed", "run_timeout", "run_lacks_module", "run_lost")
_PROBE_MODES = {"first": "cold", "seeded": "cold", "code": "fingerprint"}
# OpenMP's threads spin for milliseconds after each operator, on the cores that a neighbour's threads are waiting for.
_SHARING_CORES = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "3000"}


@dataclass(frozen=True)
class Setup:
    """What is the same in every run of a job."""

    command: str
    timeout_s: float
    extras: Manifest = field(default_factory=dict)  # the repro's files, and the one version of each benchmark script
    held: Manifest | None = None  # the files of a second repository, in which the repro runs
    held_roots: tuple[str, ...] = ()
    own_path: tuple[str, ...] = ()  # the user's own PYTHONPATH. A relative entry lies in the tree
    work_tree: WorkTree | None = None  # where the user typed the command
    can_fork: bool = False
    is_lenient: bool = False  # any printed number may be a timing, and an exception after them does no harm


@dataclass(frozen=True)
class Prepared:
    """A request whose files are in place."""

    request: RunRequest
    slot: Slot
    cache: Path
    launch: Launch
    is_lenient: bool


class FreshProcesses:
    def __init__(self, launcher: Launcher, machine: Machine, setup: Setup, tell: Tell) -> None:
        self.launcher, self.machine, self._setup, self._tell = launcher, machine, setup, tell
        self.warm: set[str] = set()  # the names of the caches that a run has filled
        self.probe_fault: Message | None = None  # once this is set, runs are made without the probe
        self._started, self._own_faults = 0, set[str]()

    def run(self, requests: Sequence[RunRequest]) -> list[Run]:
        """Runs whose time does not count are made side by side."""
        if self.probe_fault and not all(request.is_plain for request in requests):
            return [Run(failure=self.probe_fault, processes=0) for _ in requests]
        if self.can_overlap(requests):
            return self._side_by_side(requests)
        had_the_probe, warm_ups = not self.probe_fault, [self.warm_up(request) for request in requests]
        runs = [
            warm_up if warm_up and warm_up.failure else _after(self._run(request), [warm_up])
            for request, warm_up in zip(requests, warm_ups, strict=True)
        ]
        if had_the_probe and self.probe_fault and requests[1:]:  # the runs of a pair are made alike
            return [_after(again, [run]) for again, run in zip(self.run(requests), runs, strict=True)]
        return runs

    def can_overlap(self, requests: Sequence[RunRequest]) -> bool:
        are_several = len({request.side.key for request in requests}) == len(requests) > 1 and self.machine.width > 1
        lacks_the_gate = self.machine.gpus and self.probe_fault
        return are_several and not lacks_the_gate and all(r.is_untimed or r.may_overlap for r in requests)

    def _side_by_side(self, requests: Sequence[RunRequest]) -> list[Run]:
        """One that fails is made again alone, unless that was likely. When memory runs short, they all are."""

        def check() -> None:
            self.launcher.budget.check()
            if self.machine.is_short_of_memory:
                raise MemoryError

        warm_ups = list(map(self.warm_up, requests))
        self.launcher.workspace.widen(len(requests))
        sides, runs = [request.side for request in requests], list[Run]()
        with ThreadPoolExecutor(len(sides)) as pool:
            list(pool.map(self._fill, [self._claim(side, len(sides)) for side in sides], sides))
        with suppress(MemoryError), ExitStack() as stack:
            started, before = [], self.machine.read()
            for request in requests:
                check()
                self.announce(request)
                prepared = self.prepare(replace(request, is_gated=bool(self.machine.gpus)), among=len(requests))
                launch = replace(prepared.launch, env={**_SHARING_CORES, **prepared.launch.env})
                started.append((prepared, stack.enter_context(closing(self.launcher.sandbox.start(launch)))))
            if self.machine.gpus:
                ended = {prepared.slot.out: running.has_ended for prepared, running in started}
                gate.wait_for_all(ended, check, self.timeout_s(requests[0]))
            for prepared, running in started:
                if prepared.request.is_gated:
                    gate.let_through(prepared.slot.out, runs)
                runs.append(self.finish(prepared, running.wait(check)).model_copy(update={"conditions": (before,)}))
        return [
            _after(run, [warm_up])
            if run and (request.side.build.is_a_guess or not run.failure)
            else _after(self._run(request), [run, warm_up])
            for request, run, warm_up in itertools.zip_longest(requests, runs, warm_ups)
        ]

    def warm_up(self, request: RunRequest) -> Run | None:
        """Make what a run must not pay for: the caches that a resumed job has lost, and bytecode."""
        lacks_caches = request.needs_warm_caches and cache_name(request) not in self.warm
        pays_for_bytecode = request.mode == "cold" or (
            request.mode in ("timed", "sampled") and request.scope == "process"
        )
        if lacks_caches or (pays_for_bytecode and not self.launcher.workspace.has_bytecode(request.side.key)):
            return self._run(replace(request, mode="seeded", scope="", recorder=None))
        return None

    def _run(self, request: RunRequest) -> Run:
        """The probe is at fault if a run fails under it, works without it, and then fails under it again."""
        run = self._once(request)
        failure = run.failure if request.is_plain and run.has_probe and not request.side.build.is_a_guess else None
        if not failure or failure.key not in _MAY_BE_THE_PROBE or str(failure) in self._own_faults:
            return run
        self.probe_fault = failure
        bare, self.probe_fault = self._once(request), None
        if bare.failure or not (again := self._once(request)).failure:
            self._own_faults.add(str(failure))
            return _after(run, [bare, None if bare.failure else again])
        self.probe_fault = failure
        return _after(bare, [run, again])

    def _once(self, request: RunRequest) -> Run:
        self.announce(request)
        self.launcher.workspace.widen(2)
        prepared, before = self.prepare(request), self.machine.read()
        ended = run_to_end(self.launcher.sandbox, prepared.launch, self.launcher.budget.check)
        return self.finish(prepared, ended).model_copy(update={"conditions": (before, self.machine.read())})

    def announce(self, request: RunRequest) -> None:
        self.launcher.budget.check()
        self._started += 1
        self._tell(RunStarted(Message("running", number=self._started, mode=request.mode, side=request.side.label)))

    def _claim(self, side: Side, among: int) -> Slot:
        slot = self.launcher.workspace.take(self.launcher.workspace.slot_for(side.key, among))
        slot.close_parent()  # no file of a slot may be touched while a process could be changing it
        slot.empty_out()
        slot.key = slot.key if slot.key == side.key else None
        return slot

    def _fill(self, slot: Slot, side: Side) -> None:
        if slot.key != side.key:
            setup, slot.key, slot.has_run = self._setup, None, False
            slot.files.sync(slot.tree, {**side.build.files, **(setup.extras if setup.held is None else {})})
            if setup.held is not None:
                slot.held_files.sync(slot.held, {**setup.held, **setup.extras})
            slot.key = side.key

    def prepare(self, request: RunRequest, among: int = 2, into: Slot | None = None) -> Prepared:
        """A caller that gives the slot sees to it that no process runs there. One may be paused."""
        space, setup, side = self.launcher.workspace, self._setup, request.side
        slot, build = into or self._claim(side, among), side.build
        self._fill(slot, side)
        cache = space.cache(
            cache_name(request),
            empty=not request.needs_warm_caches,
            seeded_for=build if request.mode == "seeded" or request.is_untimed else None,
        )
        roots = (
            *(slot.tree / root for root in build.roots),
            *build.layers,
            *(slot.held / root for root in setup.held_roots),
        )
        cwd, probe = slot.tree if setup.held is None else slot.held, () if self.probe_fault else (space.probe,)
        env = {
            "PYTHONPATH": ":".join(map(str, (*probe, *roots, *(cwd / entry for entry in setup.own_path)))),
            "PB_PROBE": ":".join(map(str, probe)),
            "PB_TREE": str(cwd),
            "PB_MAY_FORK": "1" if setup.can_fork else "",
            "PB_PATH": ":".join(map(str, roots)),
            "PB_WHEEL_FOLDERS": ":".join(build.wheel_folders),
            "PB_OUT": str(slot.out),
            "PB_PACKAGES": ",".join(build.packages),
            "PB_TOOLCHAIN": str(space.toolchain),
            **cache_settings(cache),
            **probe_settings(request),
            **{setting.name: str(setting.value) for setting in side.settings if setting.kind == "variable"},
            **({"PB_SETTINGS": json.dumps(list(map(asdict, side.settings)))} if side.settings else {}),
            **({"PYTHONHASHSEED": "0"} if request.mode == "results" else {}),
        }
        moved = functools.partial(setup.work_tree.moved, copy=cwd) if setup.work_tree else str
        command = failing_fast(moved(side.variant.command or setup.command))
        timeout_s = self.timeout_s(request) * (among if request.is_gated else 1)  # it waits for the others' turns
        launch = replace(self.launcher.launch(slot, command, timeout_s, env, build.layers), inherit=moved)
        if request.pins and not into:
            (slot.out / "pins").write_text(json.dumps(request.pins))
        launch = replace(
            launch, cwd=cwd, writable=(*launch.writable, cache), readable=(*launch.readable, *build.mounts)
        )
        return Prepared(request, slot, cache, launch, setup.is_lenient)

    def timeout_s(self, request: RunRequest) -> float:
        return self._setup.timeout_s * (1 if request.is_plain else _PROFILER_PATIENCE)

    def _tree(self, slot: Slot) -> Tree:
        return slot.files if self._setup.held is None else slot.held_files

    def restore(self, prepared: Prepared) -> bool:
        return self._tree(prepared.slot).restore(prepared.launch.cwd)

    def finish(self, prepared: Prepared, ended: Exit) -> Run:
        request, slot, build = prepared.request, prepared.slot, prepared.request.side.build
        is_first = request.mode in ("first", "seeded")
        own, is_lenient = [slot.tree, *build.layers], prepared.is_lenient
        run = run_of(ended, prepared.launch, self._tree(slot), own, keeps_log=is_first, is_lenient=is_lenient)
        run = run.model_copy(update={"wrote_files": self.restore(prepared), "probe_fault": self.probe_fault})
        if is_first and not run.has_probe:
            used = slot.compiled_sources()
            imported = tuple(sorted({*build.packages} & {p.removesuffix(".py") for u in used for p in u.split("/")}))
            run = run.model_copy(update={"used": used, "imported": imported})
        if run.failure and not request.needs_warm_caches:
            self.warm.discard(prepared.cache.name)
        elif not run.failure and not request.is_untimed:
            slot.has_run = True
            self.warm.add(prepared.cache.name)
            if is_first:
                self.launcher.workspace.share_kernels(build, prepared.cache)
        return run


def _after(run: Run, others: Sequence[Run | None]) -> Run:
    """The run, counting the processes of others that it took to get it."""
    return run.model_copy(update={"processes": sum(one.processes for one in (run, *others) if one)})


def cache_name(request: RunRequest) -> str:
    return digest(request.side.key, request.tuning, request.is_untimed)


def cache_settings(cache: Path) -> dict[str, str]:
    folders = {"TORCHINDUCTOR_CACHE_DIR": "", "TRITON_CACHE_DIR": "triton", "TORCH_EXTENSIONS_DIR": "extensions"}
    return {name: str(cache / folder) for name, folder in folders.items()}


def probe_settings(request: RunRequest) -> dict[str, str]:
    mode, scope = request.mode, request.scope
    settings = {
        "PB_MODE": _PROBE_MODES.get(mode, mode),
        "PB_FIRST": "1" if mode in ("first", "seeded") else "",
        "PB_GATE": "1" if request.is_gated else "",
        "PB_SCOPE": scope,
        "PB_CASES": json.dumps(request.side.cases) if request.side.cases else "",
        "PB_RECORDER": json.dumps(asdict(request.recorder)) if request.recorder else "",
        "PB_STOP_AFTER": str(request.graphs or ""),
        "TORCHINDUCTOR_COMPILE_THREADS": "1" if mode == "code" else "",  # its workers would each import torch in vain
        "PB_WHOLE_PROCESS": "1" if scope == "process" else "",
    }
    return {name: value for name, value in settings.items() if value}
