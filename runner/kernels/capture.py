"""A capture: a run's generated code, autotune choices and profile, as the probe reports them."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from runner.formats.stored import Frozen

Choice = dict[str, int | float | bool | str | None]
Facts = dict[str, str | int | float]  # by a name in plain words


class Origin(Frozen):
    name: str  # the kernel's name, less its prefix and number
    nodes: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()


class Module(Frozen):
    key: str = ""
    text: str
    origins: tuple[Origin, ...] = ()


class Tuning(Frozen):
    choice: Choice
    candidates: tuple[str, ...] = ()


class Compiled(Frozen):
    """What Triton made of a kernel. Only a traced run has its code, and only a hand-written kernel its source."""

    source: str = ""
    arguments: dict[str, str] = Field(default_factory=dict)  # the type or the constant value of each
    warps: int | None = None
    stages: int | None = None
    registers: int | None = None
    spills: int | None = None
    shared_bytes: int | None = None
    ptx: str = ""
    ttgir: str = ""


class KernelLaunch(Frozen):
    """One launch of a Triton kernel, as pieces of source code."""

    kernel: str
    definitions: dict[str, str]  # of the kernel and all that it names, each after those that it needs
    inputs: dict[str, str]  # the expression that makes each tensor
    grid: tuple[int, ...]
    arguments: dict[str, str]
    is_on_a_gpu: bool


class KernelTime(Frozen):
    """A library's kernels stand under the name of their operator."""

    name: str
    us: float
    launches: float
    graph: str | None = None  # a module's key
    line: str | None = None  # that launched it
    facts: Facts = Field(default_factory=dict)


class Profile(Frozen):
    kernels: tuple[KernelTime, ...]
    per_call: bool = True  # or else per launch

    @property
    def total_us(self) -> float | None:
        return (sum(kernel.us for kernel in self.kernels) or None) if self.per_call else None


class Event(Frozen):
    """A graph break, or a compile. A recompile's reason is the guard that failed, and a first compile has none."""

    where: str
    reason: str
    read: int = 0  # how often the script had read its clock by then


class Function(Frozen):
    file: str
    name: str
    calls: int = 0


class Operators(Frozen):
    calls: int = 0
    bytes: int = 0  # of their results


class Script(Frozen):
    """How the repro starts, and how it times itself."""

    fork_line: int = 0  # of its last import that runs can be forked after
    start_up_s: float = 0  # up to that line
    libraries: tuple[tuple[str, float], ...] = ()  # that it has imported by then, with the seconds of each
    preload: tuple[str, ...] = ()  # the modules that torch loads later
    clock_reads: int = 0
    timer_calls: int = 0  # of Triton's timers, if nothing else reads a clock
    timed_s: float = 0  # from the first read to the last
    timed_cpu_s: float = 0
    other_threads_s: float = 0  # of that
    timed_compile_s: float = 0  # spent compiling between two reads
    unsynchronized_reads: int = 0  # that ended a timing while the GPU was still working


class Switch(Frozen):
    """A setting that a run read."""

    kind: Literal["config", "variable", "threads", "launch"]
    name: str
    value: bool | int | float | str | None
    default: bool | int | float | str | None = None
    files: tuple[str, ...] = ()  # that read it
    is_changed: bool = False  # by the measured code


class SuiteRun(Frozen):
    """What pytest-benchmark or asv measured, by each benchmark's full name."""

    times_s: dict[str, float] = Field(default_factory=dict)
    broken: dict[str, str] = Field(default_factory=dict)  # with the error
    unjudged: dict[str, str] = Field(default_factory=dict)  # those that give no time, with their unit


class Capture(Frozen):
    suite: SuiteRun = SuiteRun()
    switches: tuple[Switch, ...] = ()
    modules: tuple[Module, ...] = ()
    tunings: dict[str, dict[str, Tuning]] = Field(default_factory=dict)  # by module, then kernel
    handwritten: dict[str, Compiled] = Field(default_factory=dict)
    launches: tuple[KernelLaunch, ...] = ()
    profile: Profile | None = None
    compile_s: float | None = None
    compiled_by_inductor: bool = False
    tuned_templates: int = 0  # the choices that max-autotune made, which are not pinned
    phases_s: dict[str, float] = Field(default_factory=dict)
    graph_breaks: tuple[Event, ...] = ()
    compiles: tuple[Event, ...] = ()
    functions: tuple[Function, ...] = ()
    profiled_calls: int = 0
    main_file: str | None = None  # of the script whose functions were profiled
    operators: Operators = Operators()
    script: Script = Script()
    others_worked: bool = False  # other threads or child processes, while a run in turns was timing
    waited_s: float = 0  # for its turn on the GPU
    peak_device_bytes: int | None = None
    pins: dict[str, Choice] = Field(default_factory=dict)
    missing: dict[str, str] = Field(default_factory=dict)  # features whose hook did not fit, and why

    @property
    def recompiles(self) -> tuple[Event, ...]:
        return tuple(event for event in self.compiles if event.reason)


def combined(processes: Sequence[Capture]) -> Capture:
    """Times, counts and tables add up. Of the rest, the process with most to say about each thing did the work."""
    if not processes[1:]:
        return processes[0] if processes else Capture()
    fields: dict[str, object] = {}
    for name in set().union(*(one.model_fields_set for one in processes)):
        values = [getattr(one, name) for one in processes if name in one.model_fields_set]
        if name in ("compile_s", "tuned_templates"):
            fields[name] = sum(filter(None, values))
        elif name in ("tunings", "handwritten", "pins"):
            fields[name] = {key: value for table in values for key, value in table.items()}
        elif name == "script":
            fields[name] = max(values, key=lambda script: script.clock_reads)
        else:
            fields[name] = max(values, key=lambda value: value if isinstance(value, int) else len(repr(value)))
    return Capture.model_validate(fields)
