"""A capture: a run's generated code, autotune choices and profile, as the probe reports them."""

from pydantic import Field

from runner.formats.stored import Frozen

Choice = dict[str, int | float | bool | str | None]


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


class Handwritten(Frozen):
    source: str
    registers: int | None = None
    spills: int | None = None
    shared_bytes: int | None = None


class KernelTime(Frozen):
    name: str
    us: float  # per call, or per launch where there are no calls
    launches: float
    graph: str | None = None  # a module's key
    parts: tuple[str, ...] = ()  # the device kernels behind a library's operator
    during_us: tuple[float, float] = (0, 0)  # from its first launch to the end of its last, where there are no calls


class Loop(Frozen):
    """The typical round on the GPU, from one launch of a kernel, or one call of a graph, to the next."""

    kernel: str  # or the graph's key
    period_us: float
    us: dict[str, float]  # by device kernel


class Profile(Frozen):
    per_call: bool
    on_gpu: bool
    kernels: tuple[KernelTime, ...]
    period_us: float | None = None  # from one call to the next, under the profiler
    loops: tuple[Loop, ...] = ()

    @property
    def total_us(self) -> float | None:
        return (sum(kernel.us for kernel in self.kernels) or None) if self.per_call else None


class Event(Frozen):
    """A graph break or a recompile."""

    where: str
    reason: str


class Function(Frozen):
    file: str
    name: str
    line: int
    calls: int
    own_s: float
    total_s: float


class Operator(Frozen):
    """All the calls of one operator from one line."""

    name: str
    stack: tuple[tuple[str, int, str], ...]  # the file, line and function of each caller, innermost first
    shapes: str  # those that took the most time
    calls: int
    own_s: float
    gap_s: float  # in Python, since the operator before it
    bytes: int  # of its results


class Region(Frozen):
    """What ran between two of the script's clock reads."""

    is_timed: bool
    operators: tuple[Operator, ...]


class Script(Frozen):
    """How the repro starts, and how it times itself."""

    fork_line: int = 0  # of its last import that runs can be forked after
    start_up_s: float = 0  # up to that line
    preload: tuple[str, ...] = ()  # the modules that torch loads later
    clock_reads: int = 0
    timer_calls: int = 0  # of Triton's timers, if nothing else reads a clock
    timed_s: float = 0  # from the first read to the last
    timed_cpu_s: float = 0
    timed_compile_s: float = 0  # spent compiling between two reads
    unsynchronized_reads: int = 0  # that ended a timing while the GPU was still working


class Capture(Frozen):
    modules: tuple[Module, ...] = ()
    tunings: dict[str, dict[str, Tuning]] = Field(default_factory=dict)  # by module, then kernel
    handwritten: dict[str, Handwritten] = Field(default_factory=dict)
    profile: Profile | None = None
    compile_s: float | None = None
    compiled_by_inductor: bool = False
    tuned_templates: int = 0  # the choices that max-autotune made, which are not pinned
    phases_s: dict[str, float] = Field(default_factory=dict)
    graph_breaks: tuple[Event, ...] = ()
    recompiles: tuple[Event, ...] = ()
    functions: tuple[Function, ...] = ()
    profiled_calls: int = 0
    main_file: str | None = None  # of the script whose functions were profiled
    regions: tuple[Region, ...] = ()
    script: Script = Script()
    others_worked: bool = False  # other threads or child processes, while a run in turns was timing
    used_torch: bool = False
    peak_device_bytes: int | None = None
    pins: dict[str, Choice] = Field(default_factory=dict)
    missing: dict[str, str] = Field(default_factory=dict)  # features whose hook did not fit, and why
