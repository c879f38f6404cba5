"""What to run, and the interface of whatever runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from runner.account.regions import Window
from runner.builds.build import Build
from runner.formats.digest import digest
from runner.formats.job import Variant
from runner.kernels.capture import Choice, Script
from runner.metrics.labels import Picks
from runner.runs.run import Run

Mode = Literal[
    "first",  # with empty caches. It records the generated code, the compile time and the files that were used
    "seeded",  # the same, but it may reuse kernels that other builds compiled, so its compile time does not count
    "cold",  # timed with empty caches
    "timed",  # timed with warm caches
    "rehearsed",  # the same, after the script has run once in that process
    "kernels",  # with the kernels of each call of a graph timed
    "sampled",  # with its stack sampled
    "traced",  # with the lines, operators and kernels of one region traced
    "memory",  # with the lines that take memory logged
    "results",  # seeded, with what its regions compute
    "switches",  # with empty caches, and the settings that it reads
    "launches",  # with those of one Triton kernel written down
    "code",  # ended as soon as its code is generated
    "counted",  # with its Python calls and operators counted
]


Starts = tuple[tuple[tuple[str, int], ...], ...]  # for each region, the script's lines that lead to its first read


@dataclass(frozen=True)
class Setting:
    kind: Literal["config", "call", "variable", "launch"]
    name: str
    value: object
    line: str  # as a reader would write it


@dataclass(frozen=True)
class Side:
    build: Build
    variant: Variant
    picks: Picks | None = None  # where it is some of the timings that one run prints
    settings: tuple[Setting, ...] = ()
    cases: tuple[str, ...] = ()  # the benchmarks of a suite that are to run, where not all are

    @property
    def key(self) -> str:
        return digest(self.build.key, self.variant.command, *(setting.line for setting in self.settings))

    @property
    def label(self) -> str:
        if self.settings:
            return self.settings[0].line + " and others" * (len(self.settings) > 1)
        return self.variant.label or self.build.revision.label or "what is installed"


@dataclass(frozen=True)
class Turns:
    """How the sides take turns. Both get the same, so that nothing here can favour one of them."""

    turn_s: float  # of CPU time. With 0, one turn lasts from the first clock read to the end
    ask_for_s: float  # how long each call of Triton's timers is asked again
    on_one_core: bool


@dataclass(frozen=True)
class Shortcut:
    """A way to make a side's runs that is quicker or steadier than a fresh process for each."""

    way: Literal["forked", "turns"]
    script: Script  # as the side's first run saw it
    turns: Turns
    host_bytes: float  # that a run needs
    device_bytes: float
    watches_clocks: bool = False  # even where it takes no turns
    shared: tuple[str, ...] = ()  # the libraries that are imported once for all commits
    compiles: bool = False
    overlaps_set_up: bool = False  # two forks run side by side up to their first clock read, and then each alone
    needs_all_cores: bool = False  # its threads spin while they wait for each other, so two such forks would crawl
    expects_wide_rounds: bool = field(default=False, compare=False)  # whose parents start beside the first pair's

    @property
    def stops(self) -> bool:
        """Whether one side stands still while the other is timed."""
        return self.way == "turns" or self.overlaps_set_up


@dataclass(frozen=True)
class Recorder:
    """What a run that is recorded for an account is told."""

    on_gpu: bool = False
    is_cold: bool = False  # its caches are empty
    is_whole: bool = False  # the whole process is timed
    rare_clocks: bool = False  # the script reads none of the usual ones
    window: Window | None = None  # of a traced run
    limit_s: float = 0  # of its tracing
    starts: Starts = ()  # of the regions whose results are wanted


@dataclass(frozen=True)
class RunRequest:
    """Everything that determines a run."""

    side: Side
    mode: Mode
    tuning: int = 0  # which of the job's independent autotunings it uses
    scope: str = ""  # the part of the run that is profiled or timed; the probe lists the scopes
    recorder: Recorder | None = None
    graphs: int = 0  # for mode `code`: how many graphs to wait for
    shortcut: Shortcut | None = None
    parent: int | None = None  # runs with the same number are forked from one process; None takes any
    most_passes: int = 1  # in turns, a pair may be the median of several from the same parents
    may_overlap: bool = False  # with others of its round, though what it prints is read
    is_gated: bool = False  # it overlaps with others on a GPU, so it waits for its turn before it times anything
    pins: Mapping[str, Choice] = field(default_factory=dict)  # the choices that its tuning has drawn so far

    @property
    def key(self) -> str:
        return digest(
            self.side.key,
            self.side.cases,
            self.mode,
            self.tuning,
            self.scope,
            repr(self.recorder),
            self.graphs,
            self.shortcut and self.shortcut.way,
            self.parent,
            self.most_passes,
        )

    @property
    def is_plain(self) -> bool:
        """Whether it is made for what the repro prints, and so can do without the probe."""
        return self.mode in ("first", "seeded", "cold", "timed")

    @property
    def is_untimed(self) -> bool:
        return self.mode in ("code", "counted", "switches")

    @property
    def needs_warm_caches(self) -> bool:
        """A fork of a repro that compiles nothing has none to fill."""
        if self.shortcut and self.shortcut.shared and not self.shortcut.compiles:
            return False
        return (
            not self.recorder.is_cold if self.recorder else self.mode in ("timed", "rehearsed", "kernels", "launches")
        )


class Executor(Protocol):
    def run(self, requests: Sequence[RunRequest]) -> list[Run]:
        """Make one round of runs, starting them in this order. Raises Stopped when the job has to end."""
