"""A ticket: one accepted delivery from GitHub, and what has become of it."""

from dataclasses import dataclass, fields
from typing import Literal, Self

from bot.database import Row
from runner.formats.stored import Document


@dataclass(frozen=True)
class Ticket:
    """`bot/tables.py` explains the columns."""

    id: int
    key: str
    repo: str  # in lower case
    number: int
    user: str
    private: bool
    kind: str
    verb: str | None
    state: Literal["new", "queued", "answered", "cancelled", "ignored"]
    summary: str
    attempts: int
    retry_at: float
    created: float
    request: Document  # it stays unread, so that one from a newer perfbot can still be listed and closed
    title: str | None
    outcome: str | None
    notes: list[str] | None

    @classmethod
    def of(cls, row: Row) -> Self:
        return cls(**{field.name: getattr(row, field.name) for field in fields(cls)})

    @property
    def repo_as_written(self) -> str:
        return str(self.request["repo"])

    @property
    def head(self) -> str | None:
        """The commit that was labelled."""
        head: str | None = self.request["head"]
        return head

    @property
    def when_written(self) -> tuple[str, int]:
        """Deliveries arrive in any order. Of two in one second, a comment's own number tells which is later."""
        return self.request["at"] or "", self.request["comment"]["id"] if self.kind == "comment" else self.id

    def is_after(self, other: "Ticket") -> bool:
        if self.kind == other.kind == "comment":
            return self.when_written[1] > other.when_written[1]
        return (self.when_written[0], self.id) > (other.when_written[0], other.id)
