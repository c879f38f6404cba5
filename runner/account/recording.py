"""A recording: what the probe saw of one process, before anything is made of it."""

import functools
import re
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from runner.account.regions import Reads
from runner.formats.stored import Frozen
from runner.kernels.capture import Compiled

ROOT = -1
_DEEPEST = 700
Line = tuple[str, str, str]  # a file, a function and the line's text, since its number moves between commits


class CodePlace(NamedTuple):
    """A line of code, or else a mark for what the line above it does. A mark's name stands in `function`."""

    role: Literal["own", "library", "import", "thread", "child", "wait", "collector"]
    file: str
    line: int
    function: str
    text: str = ""
    loop: int = 0  # the line that starts the innermost loop around it


@functools.cache
def short_path(file: str) -> str:
    if re.search(r"(^|/)c\w{40,}\.py$", file):
        return "generated code"
    return re.sub(r".*/((site|dist)-packages|lib/python[\d.]+|store/[0-9a-f]{12,})/", "", file)


@functools.cache
def line_of(place: CodePlace) -> Line:
    """A comprehension belongs to the function that it stands in."""
    function = re.sub(r"(\.<locals>)?\.?<(genexpr|\w+comp)>", "", place.function) or "<module>"
    return short_path(place.file), function, place.text or str(place.line)


class TracedStep(NamedTuple):
    """The traced code has come to a node."""

    at_us: float
    node: int
    us: float  # until the next step, less the tracer's own time
    begins: bool  # the line, as against coming back to it from a call


class Detail(NamedTuple):
    kind: Literal["operator", "call", "kernel", "copy"]  # a call is one of CUDA's functions
    name: str
    arguments: dict[str, Any]  # as torch's profiler names them


class Activity(NamedTuple):
    detail: int
    at_us: float
    us: float
    thread: int | str
    link: int  # shared by a kernel and the call that launched it


class Trace(Frozen):
    """Its counts cover the spans between two reads. Its steps and activities cover only their start."""

    first_read: int
    last_read: int = 0
    is_cut: bool = False  # the counting ended in the middle of a span
    ends_in_a_line: bool = False  # the steps did
    counts: tuple[tuple[int, int], ...] = ()  # a node for each point in a line, and how often it was passed
    starts: tuple[tuple[int, int], ...] = ()  # the nodes that spans started in, and how often
    steps: tuple[TracedStep, ...] = ()
    details: tuple[Detail, ...] = ()
    activities: tuple[Activity, ...] = ()  # by their start
    compiled: dict[str, Compiled] = Field(default_factory=dict)


class Recording(Frozen):
    reads: Reads = Reads()
    places: tuple[CodePlace, ...] = ()
    nodes: tuple[tuple[int, int], ...] = ()  # the node that called each, and its place
    samples: tuple[tuple[int, int, float], ...] = ()  # the number of reads until then, a node, and seconds
    imports: dict[str, int] = Field(default_factory=dict)  # each module, with the number of reads until then
    interval_s: float = 0  # the least between two samples, where taking one costs much
    sampled_s: float = 0  # of a whole process
    cost_s: float = 0  # that sampling added to it
    trace: Trace | None = None
    memory: tuple[tuple[int, int], ...] = ()  # a node, and the bytes that it took or gave back

    @model_validator(mode="after")
    def _refers_to_what_is_there(self) -> Self:
        trace = self.trace or Trace(first_read=0)
        used = [node for _, node, _ in self.samples] + [step.node for step in trace.steps]
        used += [node for node, _ in (*self.memory, *trace.counts, *trace.starts)]
        if not (
            all(ROOT <= caller < at and 0 <= place < len(self.places) for at, (caller, place) in enumerate(self.nodes))
            and all(ROOT <= node < len(self.nodes) for node in used)
            and all(0 <= activity.detail < len(trace.details) for activity in trace.activities)
        ):
            raise ValueError("a reference leads nowhere")
        return self

    def stack(self, node: int) -> tuple[CodePlace, ...]:
        """The outermost comes first."""
        found: list[CodePlace] = []
        while node != ROOT and len(found) < _DEEPEST:
            node, place = self.nodes[node]
            found.append(self.places[place])
        return tuple(reversed(found))
