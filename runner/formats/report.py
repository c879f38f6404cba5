"""The report: all that a job found, and the one input of every rendering."""

import re
from typing import Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from runner.formats.accounts import Exhibits, MemoryAccount, TimeAccount
from runner.formats.faults import Fault, kind_of
from runner.formats.job import Better, Expectation, Figure, Repro
from runner.formats.problem import Problem, SideName, StopReason
from runner.formats.stored import Document, Frozen, Migrations, unchanged, upgraded
from runner.formats.text import redact, redact_document

FORMAT = 2
MIGRATIONS: Migrations = {1: unchanged}
Verdict = Literal["slower", "faster", "no_change", "inconclusive", "failed", "measured"]
Role = Literal["decides", "control", "info"]
Status = Literal["same", "changed", "retuned", "added", "removed", "split", "fused"]
CauseKind = Literal["kernels", "autotune", "workload", "host", "compile", "unknown"]
Way = Literal["fresh", "forked", "turns"]
BuildKind = Literal["checkout", "overlay", "wheel", "transplant", "source", "installed"]

_MORE_MEMORY, _MORE_MEMORY_MIB = 1.1, 32  # a peak has risen only if it passes both
_is_commit = re.compile("[0-9a-f]{40,}").fullmatch


class Metric(Frozen):
    name: str
    unit: str | None
    better: Better
    before: float
    after: float
    ratio: float
    interval: tuple[float, float] | None
    verdict: Verdict
    role: Role = "decides"
    pairs: tuple[tuple[float, float], ...] = ()

    @property
    def cost_ratio(self) -> float:
        """Above 1 when worse, whichever direction is better."""
        return self.ratio if self.better == "lower" else 1 / self.ratio

    @property
    def cost_interval(self) -> tuple[float, float]:
        low, high = self.interval or (self.ratio, self.ratio)
        return (low, high) if self.better == "lower" else (1 / high, 1 / low)

    @property
    def is_much_more_memory(self) -> bool:
        is_large = self.ratio > _MORE_MEMORY and self.after - self.before > _MORE_MEMORY_MIB
        return self.name.partition(",")[0] == "peak memory" and is_large

    @property
    def swapped(self) -> "Metric":
        opposite: dict[str, Verdict] = {"slower": "faster", "faster": "slower"}
        return self.model_copy(
            update={
                "before": self.after,
                "after": self.before,
                "ratio": 1 / self.ratio,
                "interval": self.interval and (1 / self.interval[1], 1 / self.interval[0]),
                "verdict": opposite.get(self.verdict, self.verdict),
                "pairs": tuple(pair[::-1] for pair in self.pairs),
            }
        )


class Measurement(Frozen):
    """A metric of a job with one side. In a report's JSON it stands under `metrics`."""

    name: str
    unit: str | None
    better: Better
    before: None = None
    after: float
    ratio: None = None
    interval: None = None
    verdict: Literal["measured"] = "measured"
    role: Role = "decides"
    values: tuple[float, ...] = ()  # of each run
    is_guarded: bool = False  # it does not decide, but must not get slower unnoticed


class Size(Frozen):
    """The answer for one value of `-L`."""

    value: str
    verdict: Verdict
    metric: Metric | Measurement | None = None  # the one that decided
    failure: str | None = None


class Reason(Frozen):
    """Why some benchmarks of a suite moved."""

    names: tuple[str, ...]
    summary: str


class Suite(Frozen):
    total: int  # of the benchmarks that both sides ran
    ruled_out: float  # a change of this share, in those that were not seen to move
    new: tuple[str, ...] = ()
    gone: tuple[str, ...] = ()
    broken_before: dict[str, str] = Field(default_factory=dict)  # with the error
    broken_after: dict[str, str] = Field(default_factory=dict)
    unjudged: tuple[str, ...] = ()  # they give no time
    reasons: tuple[Reason, ...] = ()

    @property
    def newly_broken(self) -> dict[str, str]:
        return {name: error for name, error in self.broken_after.items() if name not in self.broken_before}


class KernelChange(Frozen):
    status: Status
    before: tuple[str, ...]
    after: tuple[str, ...]
    diff: str = ""
    graph: str | None = None  # forward, backward or inference
    before_us: float | None = None
    after_us: float | None = None
    before_bytes: int | None = None
    after_bytes: int | None = None
    findings: tuple[str, ...] = ()
    source_line: str | None = None
    group: int = 0  # kernels that changed in the same way share a number

    @property
    def lost_us(self) -> float:
        return (self.after_us or 0) - (self.before_us or 0)


class Cause(Frozen):
    kind: CauseKind
    summary: str
    share: float | None = None  # of the measured change, where that is known
    commit: str | None = None  # the culprit that it was found for; None if it was found between the two ends


class Hunk(Frozen):
    file: str
    line: int


class Culprit(Frozen):
    commit: str
    pr: int | None
    hunks: tuple[Hunk, ...] = ()
    title: str = ""
    ratio: float = 1.0  # its cost against its parent: above 1 is worse
    highest_ratio: float | None = None  # that its runs allow
    narrowed: bool = False  # undoing the hunks alone was seen to restore the speed
    hunk_share: float | None = None  # of this commit's slowdown
    patch: str = ""  # undoes the hunks at the slow end
    rewritten: bool = False  # their lines have changed since, so the patch is for the commit and not for the slow end
    reason: str | None = None  # for one that the report's `cause` is not about
    parent: str | None = None
    metric: str | None = None  # the name of the one that `ratio` is of

    def may_explain(self, whole: Metric, share: float = 1) -> bool:
        """Whether, within the noise of either, this share of its slowdown is all of that between the ends."""
        return self.ratio**share >= whole.cost_interval[0] or (self.highest_ratio or 1) ** share >= whole.cost_ratio


class Dependency(Frozen):
    """Another package, whose change of version was measured to cost time."""

    name: str
    before: str
    after: str | None
    ratio: float  # of all the packages that were found together with it


class Newest(Frozen):
    """What the newest release, or the default branch, showed."""

    label: str
    is_fixed: bool
    ratio: float | None = None  # of the slow end's cost to this one's, where it is fixed
    fixed_in: str | None = None  # the first version that is fast again
    fixed_by: str | None = None  # the commit that won the time back
    title: str = ""


class Range(Frozen):
    good: str
    bad: str
    size: int | None = None
    reason: str = ""

    @property
    def unit(self) -> Literal["commit", "version"]:
        return "commit" if _is_commit(self.bad) else "version"

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(end[:12] if _is_commit(end) else end for end in (self.good, self.bad))


class Tried(Frozen):
    """One revision that a search ran."""

    place: int  # how many commits or versions it lies after the fast end
    label: str
    ratios: tuple[float, ...] = ()  # the cost of each timed run, against that of the fast end
    is_broken: bool = False


class Searched(Frozen):
    metric: str
    unit: Literal["commit", "version"]
    tried: tuple[Tried, ...]


class Slowdown(Frozen):
    """What was confirmed in an earlier thread."""

    thread: int
    metric: str
    ratio: float = Field(gt=1)  # of cost


class Checked(Frozen):
    """Whether two sides compute the same."""

    outcome: Literal["same", "differ", "unknown"]
    summary: str
    error: float | None = None  # the largest, against the size of the values


class Workaround(Frozen):
    setting: str  # a line of Python, or NAME=value
    ratio: float  # of the time with it to the time without
    results: Checked
    share: float | None = None  # of the lost time, that it wins back
    costs_precision: bool = False
    turns_off_a_check: bool = False
    size: str | None = None  # the value of `-L` that it was found for


class KernelScript(Frozen):
    """It runs one Triton kernel alone, as each side launched it. The times are those that it printed."""

    kernel: str
    text: str
    before_us: float
    after_us: float


class SettingsTried(Frozen):
    count: int
    refused: tuple[str, ...] = ()  # they won time, but were not seen to keep the results
    unsettled: tuple[str, ...] = ()  # they looked quicker, but the runs were too noisy to tell
    is_whole: bool = True  # as against ended by its time limit


class Claimed(Frozen):
    """What the thread says of the two sides."""

    is_sure: bool = True  # that it calls `after` the slow one
    ratio: float | None = None  # of their costs
    figures: tuple[Figure, Figure] | None = None  # the reporter's own
    metric: str | None = None  # that those are of


class FirstUse(Frozen):
    """A metric that mostly times a first call, and what it was when the script ran a second time in one process."""

    metric: str
    variants: tuple[str, ...]  # those that paid for a first call
    unit: str | None
    before: float
    after: float


class OtherReading(Frozen):
    title: str
    options: str  # that choose it in a command


class BuildUsed(Frozen):
    side: SideName
    kind: BuildKind
    variant: str | None = None
    command: str | None = None  # the variant's, where it has one of its own
    is_printed: bool = True  # the name of a variant without a command, as against one taken from its source
    is_working_folder: bool = False
    commit: str | None = None
    version: str | None = None
    wheel: str | None = None
    exact: bool = True
    lock: dict[str, str] = Field(default_factory=dict)  # its packages, where they are not the measured environment's


class Failure(Frozen):
    side: SideName | Literal["both"] | None
    kind: Fault | None = None  # a report that was stored without one has none
    message: str
    log: str = ""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(side=None, kind=kind_of(problem.message, "request"), message=str(problem), log=problem.log)


class SuspectOutcome(Frozen):
    label: str
    outcome: Literal["culprit", "cleared", "unknown"]


class Method(Frozen):
    machine: str
    sandbox: str
    pairs: int
    repeated_pairs: int = 0
    cold: bool = False
    way: Way = "fresh"  # how the timed runs were made
    is_borne_out: bool = False  # fresh processes showed the change that a shortcut did
    seconds: dict[str, float] = Field(default_factory=dict)  # by stage


class Diff(Frozen):
    kernels: tuple[KernelChange, ...] = ()
    cause: Cause | None = None


class Report(Frozen):
    format: int = FORMAT
    verdict: Verdict
    metrics: tuple[Metric, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    kernels: tuple[KernelChange, ...] = ()
    cause: Cause | None = None
    account: TimeAccount | None = None
    memory: MemoryAccount | None = None
    exhibits: Exhibits | None = None
    suite: Suite | None = None
    sweep: str | None = None  # the name of the size
    sizes: tuple[Size, ...] = ()
    results: Checked | None = None
    workarounds: tuple[Workaround, ...] = ()
    settings: SettingsTried | None = None
    kernel_script: KernelScript | None = None
    culprits: tuple[Culprit, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    first_slow_version: str | None = None
    newest: tuple[Newest, ...] = ()
    range: Range | None = None
    builds: tuple[BuildUsed, ...] = ()
    failure: Failure | None = None
    runs: int = 0
    reason: str | None = None  # why it is inconclusive, and what would settle it
    objections: tuple[str, ...] = ()  # the kinds of those that `reason` puts into words
    stopped: StopReason | None = None  # why the job ended before its work did
    host_bound: bool = False  # no change was seen, and the GPU works for under half of the printed time
    question: Expectation = "regression"
    claim: Claimed | None = None
    first_uses: tuple[FirstUse, ...] | None = ()  # None where the script could not be run twice to tell
    reading: int = 0  # which of its job's readings ran
    other_readings: tuple[OtherReading, ...] = ()
    repo: str | None = None
    repro: Repro | None = None
    suspects: tuple[SuspectOutcome, ...] = ()
    notes: tuple[str, ...] = ()
    method: Method | None = None
    logs: dict[str, str] = Field(default_factory=dict)  # by side
    searches: tuple[Searched, ...] = ()
    executed: dict[str, tuple[str, ...]] = Field(
        default_factory=dict
    )  # if asked for: each file used, and its functions
    fixes: Slowdown | None = None  # the one that the measured pull request says it fixes

    @model_validator(mode="before")
    @classmethod
    def _read_measurements(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("verdict") == "measured" and "measurements" not in fields:
            return {**fields, "metrics": (), "measurements": fields.get("metrics", ())}
        return fields

    @model_serializer(mode="wrap")
    def _write_measurements(self, write: SerializerFunctionWrapHandler) -> Document:
        document: Document = write(self)
        measurements = document.pop("measurements", None)
        return document | {"format": FORMAT} | ({"metrics": measurements} if measurements else {})

    @property
    def compares_variants(self) -> bool:
        return any(build.variant for build in self.builds)

    @property
    def results_differ(self) -> bool:
        """Between revisions. For two variants, another precision may be the point."""
        return bool(self.results and self.results.outcome == "differ" and not self.compares_variants)

    @property
    def breaks_a_benchmark(self) -> bool:
        return bool(self.suite and self.suite.newly_broken)

    @property
    def is_of_one_side(self) -> bool:
        return len({(build.commit, build.version, build.variant) for build in self.builds}) == 1 and not self.metrics

    def blanked(self, secrets: list[str]) -> Self:
        """A patch with a blank in it would not apply, so it is left out."""
        culprits = (
            c if redact(c.patch, secrets) == c.patch else c.model_copy(update={"patch": ""}) for c in self.culprits
        )
        whole = self.model_copy(update={"culprits": tuple(culprits)})
        return self.model_validate(redact_document(whole.model_dump(mode="json"), secrets))

    @classmethod
    def load(cls, document: Document) -> Self:
        return cls.model_validate(upgraded(document, FORMAT, MIGRATIONS))

    @classmethod
    def failed(cls, problem: Problem) -> Self:
        return cls(verdict="failed", failure=Failure.of(problem))
