"""The parts of a report that say where the time and the memory went."""

from typing import Literal, Self

from runner.formats.stored import Frozen

Kind = Literal[
    "kernel", "copy", "idle", "operator", "python", "wait", "thread", "child", "compile", "import",
    "collector",  # Python's, of garbage
    "overlap",  # the time that a GPU's timer saw, less the time that the host spent between its two events
    "process",  # starting and ending the process
    "memory",
    "other",  # all that is too small for an entry of its own
]  # fmt: skip
Round = Literal["call", "item", "run"]


class Fact(Frozen):
    name: str
    before: int | float | str | None
    after: int | float | str | None


class Entry(Frozen):
    kind: Kind
    name: str
    file: str | None = None
    line: int | None = None
    before_calls: float | None = None
    after_calls: float | None = None
    facts: tuple[Fact, ...] = ()

    @property
    def where(self) -> str | None:
        return f"{self.file}:{self.line}" if self.file else None


class TimeEntry(Entry):
    before_us: float | None
    after_us: float | None

    @classmethod
    def of(cls, entry: Entry, before: float | None, after: float | None) -> Self:
        return cls(**dict(entry), before_us=before, after_us=after)

    @property
    def amounts(self) -> tuple[float | None, float | None]:
        return self.before_us, self.after_us


class MemoryEntry(Entry):
    before_bytes: int | None
    after_bytes: int | None

    @classmethod
    def of(cls, entry: Entry, before: float | None, after: float | None) -> Self:
        old, new = (None if amount is None else round(amount) for amount in (before, after))
        return cls(**dict(entry), before_bytes=old, after_bytes=new)

    @property
    def amounts(self) -> tuple[float | None, float | None]:
        return self.before_bytes, self.after_bytes


class TimeAccount(Frozen):
    """The entries' differences and `unexplained_us` add up to `measured_us`."""

    measured_us: float
    unexplained_us: float
    entries: tuple[TimeEntry, ...]
    lane: Literal["host", "device"] = "host"  # whose time is split. The two overlap, so they are never added
    round: Round = "call"  # what its times and counts are of
    commit: str | None = None  # a culprit, where the entries compare it with its parent and not the two ends
    elsewhere_us: float = 0  # of `unexplained_us`: what the ends lost beyond that commit


class MemoryAccount(Frozen):
    measured_bytes: int
    unexplained_bytes: int
    entries: tuple[MemoryEntry, ...]
    lane: Literal["host", "device"] = "host"


class Flame(Frozen):
    """A call stack, outermost first, and the time that ended in it."""

    stack: tuple[str, ...]
    before_us: float
    after_us: float


class Slice(Frozen):
    """A piece of a trace."""

    track: str
    name: str
    start_us: float
    us: float


class Listing(Frozen):
    kernel: str
    side: str
    language: Literal["ttgir", "ptx"]
    text: str


class Exhibits(Frozen):
    """What only a page has room for."""

    flames: tuple[Flame, ...] = ()
    traces: dict[str, tuple[Slice, ...]]  # by side
    listings: tuple[Listing, ...] = ()
