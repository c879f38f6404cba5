"""The job: all that a runner is told."""

from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, computed_field, field_validator

from runner.formats.problem import Problem
from runner.formats.stored import Document, Migrations, Strict, unchanged, upgraded

FORMAT = 2
MOST_CANDIDATES = 6
MIGRATIONS: Migrations = {1: unchanged}
Better = Literal["lower", "higher"]
Question = Literal["regression", "fix", "change"]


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


class Job(Strict):
    source: Source
    repro: Repro
    ends: Span | None = None
    suspects: tuple[Suspect, ...] = ()
    held: Held | None = None
    question: Question = "regression"
    search: bool = False
    metric: str | None = None
    better: Better | None = None
    about_compile_time: bool = False
    timeout_s: float | None = None
    notes: tuple[str, ...] = ()
    variants: tuple[Variant, Variant] | None = None
    candidates: tuple[Revision, ...] = Field(default=(), max_length=MOST_CANDIDATES)  # for ends, chosen by timing them
    called_fast: tuple[Revision, ...] = ()  # the candidates that the thread says are fast
    checks_newest: bool = False  # whether the newest release and the default branch are tried too
    only_measures: bool = False  # the slow end is timed alone, and nothing is explained
    lists_code: bool = False  # whether such a job also reports which code the repro executed
    comparisons: int = Field(default=1, ge=1)  # how many jobs, this one included, could raise the same alarm
    budget_s: float | None = Field(default=None, gt=0)  # it can only shorten the runner's own budget

    @computed_field  # type: ignore[prop-decorator]
    @property
    def format(self) -> int:
        """The oldest format that holds this job, so that an older runner refuses only what it would misread."""
        ends = (self.ends.before, self.ends.after) if self.ends else ()
        has_new_ends = any(end.pins or not (end.version or "0")[0].isdigit() for end in ends)
        has_new_work = self.variants or self.only_measures or self.comparisons > 1 or self.budget_s
        return 2 if has_new_work or has_new_ends or not (self.ends or self.suspects) else 1

    def document(self) -> Document:
        return self.model_dump(mode="json", exclude_defaults=True)

    @classmethod
    def load(cls, document: Document) -> Self:
        fields = {key: value for key, value in upgraded(document, FORMAT, MIGRATIONS).items() if key != "format"}
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise Problem("unreadable_job", key=".".join(map(str, error.errors()[0]["loc"]))) from error
