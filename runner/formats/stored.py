"""What all stored formats share: frozen values, a version, and the way up from older versions."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

from runner.formats.problem import Problem

Document = dict[str, Any]
Migrations = Mapping[int, Callable[[Document], Document]]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Strict(Frozen):
    """Refuses unknown keys. A runner that ignored part of a job would answer another question than the one asked."""

    model_config = ConfigDict(extra="forbid")


def upgraded(document: Document, current: int, migrations: Migrations) -> Document:
    """`migrations[n]` turns format n into format n + 1."""
    found = document.get("format")
    if not isinstance(found, int) or found > current or any(n not in migrations for n in range(found, current)):
        raise Problem("unknown_format", found=found, current=current)
    for version in range(found, current):
        document = migrations[version](document) | {"format": version + 1}
    return document


def unchanged(document: Document) -> Document:
    """The migration to a format that only adds keys."""
    return document
