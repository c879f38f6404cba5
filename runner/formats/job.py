"""The job: all that a runner is told."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, ValidationError, field_validator, model_serializer

from runner.formats.problem import Problem
from runner.formats.stored import Document, Migrations, Strict, unchanged, upgraded
from runner.formats.units import dimension

FORMAT = 3
MOST_CANDIDATES, MOST_VALUES = 6, 30
Better = Literal["lower", "higher"]
Expectation = Literal["regression", "fix", "change"]


def is_inside(name: str) -> bool:
    """Whether a file name stays inside the folder that it is relative to."""
    parts = PurePosixPath(name).parts
    return bool(parts) and "\0" not in name and parts[0] not in ("/", "//") and not {"..", ".git"} & set(parts)


class Repro(Strict):
    command: str
    files: dict[str, str] = Field(default_factory=dict)
    requirements: tuple[str, ...] = ()
    from_thread: bool = False  # written for its author's machine, and to be mapped to this one

    @field_validator("files")
    @classmethod
    def _files_stay_inside(cls, files: dict[str, str]) -> dict[str, str]:
        if outside := [name for name in files if not is_inside(name)]:
            raise ValueError(f"not a relative file name: {outside[0]!r}")
        return files


class Revision(Strict):
    """A commit, a released version, or a version with the commit of its tag."""

    commit: str | None = Field(default=None, pattern="^[0-9a-f]{40,64}$")
    version: str | None = Field(default=None, pattern=r"^(latest|nightly|<?[0-9][\w.+!-]*)$")
    pins: tuple[Annotated[str, Field(pattern=r"^[a-z0-9][\w.-]*==[0-9][\w.+!]*$")], ...] = ()  # of other packages
    is_working_folder: bool = False  # its commit is a snapshot of that

    @property
    def label(self) -> str:
        return "the working folder" if self.is_working_folder else self.version or (self.commit or "")[:7]


class Variant(Strict):
    """One way to run the repro. The empty variant is the repro as it was written."""

    label: str = ""
    command: str | None = None


class Span(Strict):
    before: Revision
    after: Revision


class Suspect(Span):
    label: str
    pr: int | None = None


class Source(Strict):
    location: str  # a path or a git URL
    name: str | None = None  # owner/name
    refs: tuple[str, ...] = ()  # to fetch beside the branches and tags, such as refs/pull/7/head
    objects: str | None = None  # a further folder of git's objects, which holds the snapshot of a working folder


class Held(Strict):
    """A second repository that stays at one commit, and in which the repro runs."""

    source: Source
    commit: str


class Terminal(Strict):
    """What the user has at hand, where they typed the command themselves. Paths start at the repository's root."""

    edited: tuple[str, ...] = ()  # the files whose edits neither side has
    untracked: tuple[str, ...] = ()  # the files that git lacks. A whole folder ends in a slash
    python_path: tuple[str, ...] = ()
    root: str = ""  # of the work tree, as an absolute path


class _Question(Strict):
    kind: str

    @model_serializer(mode="wrap")
    def _with_its_kind(self, write: SerializerFunctionWrapHandler) -> Document:
        return {"kind": self.kind, **write(self)}


class Measure(_Question):
    """Time one revision, and explain nothing."""

    kind: Literal["measure"] = "measure"
    revision: Revision
    lists_code: bool = False  # whether the report also has the functions that the repro executed


class Compare(_Question):
    """Compare two revisions, and explain the difference."""

    kind: Literal["compare"] = "compare"
    ends: Span


class Versus(_Question):
    """Compare two ways to run one revision, or else what is installed."""

    kind: Literal["versus"] = "versus"
    variants: tuple[Variant, Variant]
    revision: Revision | None = None
    is_ordered: bool = True  # otherwise the one that runs faster becomes `before`


class Search(_Question):
    """Find a slowdown and its culprits. Failing that, compare the timings of one run, or show where the time goes."""

    kind: Literal["search"] = "search"
    ends: Span | None = None
    revision: Revision | None = None  # to run where there are no ends, in place of what is installed
    suspects: tuple[Suspect, ...] = ()
    candidates: tuple[Revision, ...] = Field(default=(), max_length=MOST_CANDIDATES)  # for ends, chosen by timing them
    called_fast: tuple[Revision, ...] = ()  # the candidates that the thread says are fast
    checks_newest: bool = False  # whether the newest release and the default branch are tried too


Question = Measure | Compare | Versus | Search


class Figure(Strict):
    """A timing that a reporter wrote. It is never a measurement."""

    name: str
    value: float = Field(gt=0)
    unit: str | None = None
    better: Better = "lower"

    @property
    def cost(self) -> float:
        return (self.value * dimension(self.unit)[1]) ** (1 if self.better == "lower" else -1)


class Claim(Strict):
    """What a thread says. It ranks what to compare, and the runs decide."""

    slow: str = ""  # its words for the slow way
    fast: str = ""  # and for the fast one, where it says outright that one is slower than the other
    ratio: float | None = Field(default=None, gt=1)
    figures: tuple[Figure, ...] = ()
    is_about_a_gpu: bool = False


class Sweep(Strict):
    """A size, and the values of it to answer for."""

    name: str = Field(pattern=r"^[A-Za-z_]\w*$")
    values: tuple[Annotated[str, Field(min_length=1, max_length=200)], ...] = Field(
        min_length=1, max_length=MOST_VALUES
    )

    @classmethod
    def of(cls, name: str, values: str) -> Self:
        separator = "[,;]" if re.search(r"[,;]|[^\d\s.]", values) else r"\s"  # numbers may be parted by spaces alone
        try:
            return cls(
                name=name, values=tuple(dict.fromkeys(filter(None, map(str.strip, re.split(separator, values)))))
            )
        except ValidationError as error:
            raise Problem("bad_sweep", most=MOST_VALUES) from error


class Proposal(Strict):
    """Another reading of a thread. One without a repro is only offered to the reader."""

    title: str
    options: str  # that choose it in a command
    remarks: tuple[str, ...] = ()
    repro: Repro | None = None
    question: Question = Field(default=Search(), discriminator="kind")
    expects: Expectation = "regression"


def _with_a_question(job: Document) -> Document:
    """Format 2 said what it asked by a flag or a key of its own for each kind of job."""
    asked = {key: job[key] for key in (*Search.model_fields, "variants", "lists_code") if job.get(key)}
    revision = {"revision": asked["ends"]["after"]} if "ends" in asked else {}
    timings = [variant.get("label", "") for variant in asked.get("variants", ()) if variant.get("is_labelled")]
    if job.get("only_measures"):
        question = {"kind": "measure", "revision": {}, **revision, "lists_code": "lists_code" in asked}
    elif timings:
        question = {"kind": "search", **revision}
    elif "variants" in asked:
        variants = [{key: value for key, value in one.items() if key != "is_labelled"} for one in asked["variants"]]
        question = {"kind": "versus", "variants": variants, **revision}
    else:
        question = {"kind": "compare" if asked.keys() == {"ends"} and not job.get("search") else "search", **asked}
    old = {*Search.model_fields, "variants", "lists_code", "only_measures", "search"}
    kept = {key: value for key, value in job.items() if key not in old}
    return kept | {"question": question, "expects": job.get("question", "regression"), "timings": timings or None}


MIGRATIONS: Migrations = {1: unchanged, 2: _with_a_question}


class Job(Strict):
    format: int = FORMAT
    source: Source
    repro: Repro
    question: Question = Field(discriminator="kind")
    expects: Expectation = "regression"
    tunes: Literal["", "briefly", "full"] = ""  # how long it looks for a workaround once it has its answer
    sweep: Sweep | None = None
    memory_decides: bool = True  # otherwise a rise of the peak is only told
    claim: Claim = Claim()
    timings: tuple[str, str] | None = None  # the names of two that one run prints, which are to be compared
    title: str = ""  # of the reading of its thread that it follows
    remarks: tuple[str, ...] = ()  # on that reading
    others: tuple[Proposal, ...] = ()  # tried in turn, if it does not run or has nothing to compare
    held: Held | None = None
    terminal: Terminal | None = None
    metric: str | None = None
    better: Better | None = None
    about_compile_time: bool = False
    timeout_s: float | None = None
    notes: tuple[str, ...] = ()
    comparisons: int = Field(default=1, ge=1)  # how many jobs, this one included, could raise the same alarm
    budget_s: float | None = Field(default=None, gt=0)  # it can only shorten the runner's own budget

    @property
    def ends(self) -> Span | None:
        """The revisions of its two sides, if it names them. They are the same where it runs only one."""
        if isinstance(self.question, Compare) or (isinstance(self.question, Search) and self.question.ends):
            return self.question.ends
        return Span(before=revision, after=revision) if (revision := self.question.revision) else None

    @property
    def variants(self) -> tuple[Variant, Variant] | None:
        return self.question.variants if isinstance(self.question, Versus) else None

    @property
    def search(self) -> Search | None:
        return self.question if isinstance(self.question, Search) else None

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        return self.search.suspects if self.search else ()

    @property
    def readings(self) -> list["Job"]:
        """The job itself, and then one for each of its other proposals that can run."""
        fields = ("title", "remarks", "repro", "question", "expects")
        return [self, *(self.model_copy(update={k: getattr(p, k) for k in fields}) for p in self.others if p.repro)]

    def document(self) -> Document:
        return {"format": FORMAT, **self.model_dump(mode="json", exclude_defaults=True)}

    @classmethod
    def load(cls, document: Document) -> Self:
        try:
            return cls.model_validate(upgraded(document, FORMAT, MIGRATIONS))
        except ValidationError as error:
            raise Problem("unreadable_job", key=".".join(map(str, error.errors()[0]["loc"]))) from error
