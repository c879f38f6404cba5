"""The ways in which a job ends early."""

from collections.abc import Callable
from typing import Literal

from runner.formats.message import Message

SideName = Literal["before", "after"]
SIDES: tuple[SideName, SideName] = ("before", "after")
StopReason = Literal["budget", "cancelled"]
Check = Callable[[], None]  # called while waiting for something slow; it raises Stopped to end the wait


class Problem(Exception):
    """Something that the user can act on. Its message names the cause and the remedy."""

    def __init__(self, key: str, /, **facts: object) -> None:
        super().__init__(key)
        self.key, self.message = key, Message(key, **facts)
        self.log = str(facts.get("log", ""))

    def __str__(self) -> str:
        return str(self.message)


class Stopped(Exception):
    """The job's time is spent, or the job was cancelled."""


def never_stop() -> None:
    """The check for work that belongs to no job."""
