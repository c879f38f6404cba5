"""The job: all that a runner is told."""

from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, field_validator

from runner.formats.problem import Problem
from runner.formats.stored import Document, Migrations, Strict, unchanged, upgraded

FORMAT = 3
MOST_CANDIDATES = 6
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

    @property
    def label(self) -> str:
        return self.version or (self.commit or "")[:7]


class Variant(Strict):
    """One way to run the repro. The empty variant is the repro as it was written."""

    label: str = ""
    command: str | None = None
    is_labelled: bool = False  # it is one of the timings that the repro prints, and `label` says which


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


class Measure(Strict):
    """Time one revision, and explain nothing."""

    kind: Literal["measure"] = "measure"
    revision: Revision
    lists_code: bool = False  # whether the report also has the functions that the repro executed


class Compare(Strict):
    """Compare two revisions, and explain the difference."""

    kind: Literal["compare"] = "compare"
    ends: Span


class Versus(Strict):
    """Compare two ways to run one revision, or else what is installed."""

    kind: Literal["versus"] = "versus"
    variants: tuple[Variant, Variant]
    revision: Revision | None = None


class Search(Strict):
    """Find a slowdown and its culprits. With nothing to compare, it shows where the time goes."""

    kind: Literal["search"] = "search"
    ends: Span | None = None
    suspects: tuple[Suspect, ...] = ()
    candidates: tuple[Revision, ...] = Field(default=(), max_length=MOST_CANDIDATES)  # for ends, chosen by timing them
    called_fast: tuple[Revision, ...] = ()  # the candidates that the thread says are fast
    checks_newest: bool = False  # whether the newest release and the default branch are tried too


Question = Measure | Compare | Versus | Search


def _with_a_question(job: Document) -> Document:
    """Format 2 said what it asked by a flag or a key of its own for each kind of job."""
    asked = {key: job[key] for key in (*Search.model_fields, "variants", "lists_code") if job.get(key)}
    revision = {"revision": asked["ends"]["after"]} if "ends" in asked else {}
    if job.get("only_measures"):
        question = {"kind": "measure", "revision": {}, **revision, "lists_code": "lists_code" in asked}
    elif "variants" in asked:
        question = {"kind": "versus", "variants": asked["variants"], **revision}
    else:
        question = {"kind": "compare" if asked.keys() == {"ends"} and not job.get("search") else "search", **asked}
    old = {*Search.model_fields, "variants", "lists_code", "only_measures", "search"}
    kept = {key: value for key, value in job.items() if key not in old}
    return kept | {"question": question, "expects": job.get("question", "regression")}


MIGRATIONS: Migrations = {1: unchanged, 2: _with_a_question}


class Job(Strict):
    format: int = FORMAT
    source: Source
    repro: Repro
    question: Question = Field(discriminator="kind")
    expects: Expectation = "regression"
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
        if isinstance(self.question, Compare | Search):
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

    def document(self) -> Document:
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return {"format": FORMAT, **fields, "question": {"kind": self.question.kind, **fields["question"]}}

    @classmethod
    def load(cls, document: Document) -> Self:
        try:
            return cls.model_validate(upgraded(document, FORMAT, MIGRATIONS))
        except ValidationError as error:
            raise Problem("unreadable_job", key=".".join(map(str, error.errors()[0]["loc"]))) from error
