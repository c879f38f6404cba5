"""Whose code a file holds: the repro's and the project's own, or a library's."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TREE = os.environ.get("PB_TREE", "")
_ROOTS = [os.path.normpath(root) for root in os.environ.get("PB_PATH", "").split(":") if root]
_PACKAGES = [name for name in os.environ.get("PB_PACKAGES", "").split(",") if name]
_UNDER_TEST = tuple(f"{root}/{name}{end}" for root in _ROOTS for name in _PACKAGES for end in ("/", ".py"))
_TORCH = tuple(f"{root}/{name}/" for root in _ROOTS for name in ("torch", "torchgen", "functorch"))
_STANDARD = ("<frozen", f"{os.path.dirname(os.__file__)}/")
_JOB = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_NOT_OWN = (*_STANDARD, f"{_JOB}/probe/", f"{_JOB}/caches/", *(f"{r}/" for r in _ROOTS if not r.startswith(_JOB)))
_own_calls: dict[str, bool | None] = {}  # by file


def _is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def is_standard(file: str) -> bool:
    return file.startswith(_STANDARD) and not _is_installed(file)


def is_probe(file: str) -> bool:
    return file.startswith(f"{_JOB}/probe/")


def is_under_test(file: str) -> bool:
    return file.startswith(_UNDER_TEST)


def is_library(file: str) -> bool:
    """torch is one even where it is under test, since what it does with clocks, files and forks is known."""
    if file.startswith(_TORCH):
        return True
    return not is_under_test(file) and (file.startswith(_NOT_OWN) or _is_installed(file))


def _is_own_call(file: str) -> bool | None:
    """None where this file only passes a call on."""
    if not (is_standard(file) or is_probe(file)):
        return not is_library(file)
    return False if file.startswith("<frozen importlib") or "/importlib/metadata" in file else None


def is_called_by_own_code(frame: Any) -> bool:
    """Perhaps through the standard library, but not by the import system. A timed loop may ask in every round."""
    while frame:
        if (file := frame.f_code.co_filename) not in _own_calls:
            _own_calls[file] = _is_own_call(file)
        if (is_own := _own_calls[file]) is not None:
            return is_own
        frame = frame.f_back
    return False
