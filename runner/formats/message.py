"""Something to tell the user, kept as data until a report or a progress line is rendered."""

from dataclasses import dataclass
from typing import Any

from templates import say


@dataclass(frozen=True, init=False)
class Message:
    """`key` names a sentence in templates/sentences, and `facts` fill it in. Facts may hold other messages."""

    key: str
    facts: dict[str, Any]

    def __init__(self, key: str, /, **facts: object) -> None:
        object.__setattr__(self, "key", key)
        object.__setattr__(self, "facts", facts)

    def __str__(self) -> str:
        return say(self.key, **self.facts)
