"""The ways a job ends early."""

from typing import Literal

from templates import say

Side = Literal["before", "after"]


class Problem(Exception):
    """Something the user can act on. Its message names the cause and the remedy."""

    def __init__(self, key: str, /, **facts: object) -> None:
        super().__init__(say(key, **facts))
        self.key = key
        self.log = str(facts.get("log", ""))


class Stopped(Exception):
    """The job was cancelled, or another runner has it now."""
