"""A run: what one process of the repro showed, read from the untrusted files that it left."""

import json
import os
import re
import signal
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pydantic import Field

from runner.account.recording import Recording
from runner.account.regions import Reads
from runner.formats.message import Message
from runner.formats.report import Way
from runner.formats.stored import Frozen
from runner.kernels.capture import Capture, Module, combined
from runner.metrics.values import Value
from runner.results.computed import Round
from runner.sandboxes import files
from runner.sandboxes.machine import Conditions
from runner.sandboxes.sandbox import OUTPUT_LIMIT, Exit

_LARGEST_FILE = 64 * 2**20
_LARGEST_CAPTURE = 256 * 2**20
_ERROR_LINE = re.compile(r"^(?:\[rank\d+\]: |E +)?([\w.]*(?:Error|Exception|Exit)\b.*)$", re.MULTILINE)
_TRACEBACK = re.compile(
    r"(?m)^(Exception ignored .*\n)?Traceback \(most recent call last\):\n(?: .*\n)++([\w.]{1,100})"
)
_MOST_ERRORS = 100
_NEEDS_GPU = re.compile(r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|0 active drivers")
_NEEDS_NETWORK = re.compile(r"huggingface\.co|LocalEntryNotFound|OfflineMode|name resolution|Network is unreachable")


class Run(Frozen):
    values: dict[str, Value] = Field(default_factory=dict)
    numbers: dict[str, Value] = Field(default_factory=dict)  # each printed one by its place, where sides may be timings
    capture: Capture = Capture()
    recordings: tuple[Recording, ...] = ()  # one for each process, and first the one that read its clock most
    rounds: tuple[Round, ...] = ()  # what its regions computed
    result_lines: dict[str, str] = Field(default_factory=dict)
    conditions: tuple[Conditions, ...] = ()
    user_s: float = 0  # of the processors' time; forked runs only
    system_s: float = 0
    imported: tuple[str, ...] = ()  # the build's packages that it was seen to import
    used: frozenset[str] = frozenset()  # the files of the tree that it imported or opened; first runs only
    modules: frozenset[str] = frozenset()  # every top-level module that it imported; first runs only
    sought: frozenset[str] = frozenset()  # the files of the tree that it looked for in vain; first runs only
    unset: frozenset[str] = frozenset()  # the variables that it looked up in vain; first runs only
    inputs: frozenset[str] = frozenset()  # the files outside the tree that it imported or read; first runs only
    sizes: dict[str, str] = Field(default_factory=dict)  # what it printed about the size of its work
    errors: frozenset[str] = frozenset()  # the exceptions whose tracebacks it printed, although it exited with 0
    not_numbers: dict[str, str] = Field(default_factory=dict)  # labels that had `nan` or `inf` for a value
    limits: frozenset[str] = frozenset()  # those that kept a part of its output from being read
    warnings: tuple[Message, ...] = ()
    failure: Message | None = None
    late_failure: Message | None = None  # it came after timings, which may still serve
    log: str = ""
    way: Way = "fresh"
    has_probe: bool = True
    probe_fault: Message | None = None  # how runs failed under the probe, so that this one was made without it
    is_reused: bool = False  # from an earlier attempt at the job
    wrote_files: bool = False  # in its working folder
    processes: int = 1  # of the repro, that were started to make it

    @property
    def reads(self) -> Reads:
        return self.recordings[0].reads if self.recordings else Reads()


def is_sought(path: str, sought: Collection[str]) -> bool:
    """A folder's path ends in a slash. In `sought`, a `*` stands for a folder's files, or for a module's ending."""
    folder, slash, name = path.rstrip("/").rpartition("/")
    forms = {path.rstrip("/"), f"{folder}/*", f"{folder}{slash}{name.partition('.')[0]}.*"}
    return not forms.isdisjoint(sought) or (path.endswith("/") and any(one.startswith(path) for one in sought))


@dataclass(frozen=True)
class Evidence:
    capture: Capture
    started: bool
    stopped: bool  # on purpose, once its code was generated
    imports: set[tuple[str, str]]  # package and origin
    recordings: tuple[Recording, ...]
    rounds: tuple[Round, ...]
    names: dict[str, frozenset[str]]  # by the field of a run that they belong in


def read_evidence(out: Path, tree: str) -> Evidence:
    """`tree` is cut from every path, so that they read as paths of the repository."""
    lines = (files.read(out, "events", _LARGEST_FILE) or b"").decode(errors="replace").split("\n")
    events = [(*line.split("\t"), "", "")[:3] for line in lines]
    missing = {name[:80]: detail[:200] for kind, name, detail in events[:10_000] if kind == "missing"}
    modules: dict[str, Module] = {}
    captures: list[Capture] = []
    recordings: list[Recording] = []
    rounds: list[Round] = []
    room = _LARGEST_CAPTURE
    for name in sorted(os.listdir(out)):  # no subfolder, which a live process could swap for a link
        if name.startswith(("module-", "process-")) and (data := files.read(out, name, min(_LARGEST_FILE, room))):
            room -= len(data)
            try:
                document = json.loads(data.replace(f"{tree}/".encode(), b""))
                if name.startswith("module-"):
                    modules.setdefault(document["key"], Module.model_validate(document))
                else:
                    captures.append(Capture.model_validate(document))
                    recordings += [Recording.model_validate(document["recording"])] if "recording" in document else []
                    rounds += map(Round.model_validate, document.get("rounds", ()))
            except (ValueError, RecursionError, LookupError, TypeError):
                missing["results"] = "unreadable"
    capture = combined(captures).model_copy(update={"modules": tuple(modules.values()), "missing": missing})
    recordings.sort(key=lambda one: (-len(one.reads.sites), -len(one.nodes)))
    kinds = {kind for kind, _, _ in events}
    imports = {(name, origin) for kind, name, origin in events if kind == "import"}

    def named(wanted: str) -> frozenset[str]:
        return frozenset(name.removeprefix(f"{tree}/") for kind, name, _ in events if kind == wanted)

    inputs = frozenset(path for path in named("used") if path.startswith("/"))
    names = {"used": named("used") - inputs, "inputs": inputs, "modules": named("module")}
    names |= {"sought": named("sought"), "unset": named("unset")}
    return Evidence(capture, "started" in kinds, "stopped" in kinds, imports, tuple(recordings), tuple(rounds), names)


def errors_in(text: str) -> frozenset[str]:
    """The exceptions that end the tracebacks in an output. Those that Python ignores while it exits do no harm."""
    found = _TRACEBACK.finditer(text) if "Traceback" in text else ()
    return frozenset(islice((match[2] for match in found if not match[1]), _MOST_ERRORS))


def missing_module(log: str) -> str | None:
    found = re.findall(r"No module named '?(\w+)'?$", log, re.MULTILINE)
    return found[-1] if found else None


def failure_of(ended: Exit, timeout_s: float) -> Message | None:
    if ended.ok:
        return None
    if ended.ending != "exited":
        return Message(f"run_{ended.ending}", timeout_s=timeout_s, limit=OUTPUT_LIMIT)
    text = ended.stderr[-20_000:] if ended.stderr.strip() else ended.stdout[-20_000:]
    if module := missing_module(text):
        return Message("run_lacks_module", module=module)
    number = -ended.status if ended.status < 0 else ended.status - 128
    error = (_ERROR_LINE.findall(text) or text.strip().split("\n"))[-1]
    return Message(
        "run_crashed",
        status=ended.status,
        signal=signal.Signals(number).name if 0 < number < 32 else None,
        error=error.strip(),
        needs_gpu=bool(_NEEDS_GPU.search(error)),
        needs_toolkit="CUDA_HOME" in error,
        needs_network=bool(_NEEDS_NETWORK.search(text)),
    )


def foreign_import(imports: Iterable[tuple[str, str]], own: Iterable[Path]) -> Message | None:
    """The failure of a run that imported a package under test from anywhere but its build."""
    places = tuple(f"{place}/" for place in own)
    stranger = next(
        ((name, at) for name, at in sorted(imports) if at.startswith("/") and not at.startswith(places)), None
    )
    return Message("run_foreign_import", package=stranger[0], origin=stranger[1]) if stranger else None
