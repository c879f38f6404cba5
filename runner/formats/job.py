"""The job: all that a runner is told."""

from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, field_validator

from runner.formats.stored import Document, Frozen, Migrations, upgraded

FORMAT = 1
MIGRATIONS: Migrations = {}
Better = Literal["lower", "higher"]
Question = Literal["regression", "fix", "change"]


def is_inside(name: str) -> bool:
    """Whether a file name stays inside the folder that it is relative to."""
    parts = PurePosixPath(name).parts
    return bool(parts) and "\0" not in name and parts[0] not in ("/", "//") and not {"..", ".git"} & set(parts)


class Repro(Frozen):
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


class Revision(Frozen):
    """A commit, a released version, or a version with the commit of its tag."""

    commit: str | None = Field(default=None, pattern="^[0-9a-f]{40,64}$")
    version: str | None = Field(default=None, pattern=r"^[0-9][\w.+!-]*$")

    @property
    def label(self) -> str:
        return self.version or (self.commit or "")[:7]


class Span(Frozen):
    before: Revision
    after: Revision


class Suspect(Span):
    label: str
    pr: int | None = None


class Source(Frozen):
    location: str  # a path or a git URL
    name: str | None = None  # owner/name
    refs: tuple[str, ...] = ()  # to fetch beside the branches and tags, such as refs/pull/7/head


class Held(Frozen):
    """A second repository that stays at one commit, and in which the repro runs."""

    source: Source
    commit: str


class Job(Frozen):
    format: int = FORMAT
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

    @classmethod
    def load(cls, document: Document) -> Self:
        return cls.model_validate(upgraded(document, FORMAT, MIGRATIONS))
