"""The dependencies that a commit declares. Only static metadata is read, so no code of the repository's runs."""

import ast
import configparser
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

_METADATA = re.compile(
    r"pyproject\.toml|setup\.(cfg|py)|(uv|poetry|pdm)\.lock|[\w.-]*(requirements|constraints)[\w./-]*\.(txt|in)"
)
_AT_RUN_TIME = re.compile(r"requirements(\.txt|/(base|core|common|runtime|main|requirements)\.txt)")
_UNREADABLE = (
    ValueError,
    SyntaxError,
    TypeError,
    AttributeError,
    KeyError,
    RecursionError,
    MemoryError,
    configparser.Error,
)


class Declared(NamedTuple):
    requirement: Requirement
    is_required: bool  # as against an extra, a development tool or an entry of a lock file


def is_metadata(path: str) -> bool:
    return bool(_METADATA.fullmatch(path))


def declared_in(texts: Mapping[str, bytes]) -> dict[str, Declared]:
    """By canonical name. URLs, paths and index options are left out."""
    found: dict[str, Declared] = {}
    for path, data in sorted(texts.items()):
        with suppress(*_UNREADABLE):
            for text, is_required in _entries(path, data.decode(errors="replace")):
                with suppress(InvalidRequirement):
                    requirement = Requirement(re.split(r"\s+(?:#|--|\\)", text.strip())[0])
                    name = canonicalize_name(requirement.name)
                    if not requirement.url and (name not in found or is_required > found[name].is_required):
                        found[name] = Declared(requirement, is_required)
    return found


def _entries(path: str, text: str) -> Iterator[tuple[str, bool]]:
    if path.endswith(".lock"):
        yield from ((f"{entry['name']}=={entry.get('version', 0)}", False) for entry in tomllib.loads(text)["package"])
    elif path == "pyproject.toml":
        yield from _of_pyproject(tomllib.loads(text))
    elif path == "setup.cfg":
        (parser := configparser.ConfigParser()).read_string(text)
        yield from _required(parser["options"]["install_requires"].splitlines())
    elif path == "setup.py":
        lists = (
            node.value
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.keyword) and node.arg == "install_requires"
        )
        yield from _required(entry for found in lists for entry in ast.literal_eval(found))
    else:
        yield from ((line, bool(_AT_RUN_TIME.fullmatch(path))) for line in text.splitlines())


def _required(entries: Iterable[str]) -> Iterator[tuple[str, bool]]:
    return ((entry, True) for entry in entries)


def _of_pyproject(table: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    project = table.get("project", {})
    yield from _required(project.get("dependencies", ()))
    yield from ((entry, False) for extra in project.get("optional-dependencies", {}).values() for entry in extra)
    for name, wanted in table.get("tool", {}).get("poetry", {}).get("dependencies", {}).items():
        if name != "python" and isinstance(wanted, str):
            yield name + re.sub(r"^[\^~](?!=)", ">=", re.sub(r"^(?=\d)", "==", wanted)).removeprefix("*"), True
