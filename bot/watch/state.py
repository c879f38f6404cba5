"""Where the watching of one benchmark stands. It is stored after every job, so a crash loses and repeats nothing."""

from typing import Literal, NamedTuple

from pydantic import Field

from runner.formats.job import Revision, Source
from runner.formats.stored import Frozen

Stage = Literal[
    "measure",  # time the tick's revision alone, for the history
    "compare",  # test a hint: an earlier revision against the tick's, in pairs
    "search",  # compare them afresh, and find the culprit
    "recheck",  # after a speed-up, test whether a known slowdown is gone
]


class Tick(Frozen):
    """One revision, at which a repository's whole list is measured."""

    key: str  # the same whenever the same revision is asked for
    source: Source
    revision: Revision
    position: int  # along the main line
    off_its_line: tuple[str, ...] = ()  # the keys of ticks that lie no later, but are not among its ancestors
    is_in_the_past: bool = False  # it is an ancestor of the revision that was measured last


class Task(Frozen):
    stage: Stage
    variant: str
    tick: Tick
    before: Revision | None = None
    machine: str | None = None  # the one whose history raised the hint
    step: int | None = None  # the one that is rechecked
    is_second_try: bool = False


class Baseline(Frozen):
    """The stretch of a variant's history in which no change has been confirmed or ruled out yet."""

    first: int = 0  # the number of its first measurement
    reference: Revision | None = None  # the oldest revision since which no change has been confirmed
    drifted: float = 0  # how much slower than that the first measurement seemed, in logs
    doubts: int = 0  # rises with each hint in a row that a comparison did not bear out


class State(Frozen):
    tasks: tuple[Task, ...] = ()
    baselines: dict[str, Baseline] = Field(default_factory=dict)  # by variant
    measured: int = 0  # the number of the last measurement
    defined_after: int = 0  # the measurements up to this one ran an earlier definition
    listed_at: int | None = None  # the measurement that last listed the executed code
    faults: int = 0  # ticks in a row at which the machine could not run it
    tried_at: str | None = None  # the key of the tick at which it was paused, or was last tried since
    used_at: str | None = None  # the commit at which its files were last listed
    not_judged: str | None = None  # what its newest measurement left open, and why
    rechecked: dict[int, tuple[str, float]] = Field(default_factory=dict)  # by open step: a revision, and its ratio
    is_open_told: bool = False  # a thread hears of that once, until a tick has been judged again

    def baseline(self, variant: str) -> Baseline:
        return self.baselines.get(variant, Baseline(first=self.defined_after + 1))

    def redefined(self) -> "State":
        """The history is kept. The next measurement is compared with its last revision, and not with its values."""
        return State(measured=self.measured, defined_after=self.measured)


class Point(NamedTuple):
    number: int
    metric: str
    variant: str
    machine: str
    tick: str
    position: int
    commit: str | None
    version: str | None
    value: float
    unit: str | None
    better: str
    time: float

    @property
    def revision(self) -> Revision:
        return Revision(commit=self.commit, version=self.version)


class OpenStep(NamedTuple):
    """A confirmed slowdown that is not known to be gone."""

    id: int
    before: Revision
    ratio: float
