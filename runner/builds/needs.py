"""The packages that a repro needs and the measured environment lacks."""

import ast
import fnmatch
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from runner.builds.locks import HEAVY, parsed_requirements

_DISTRIBUTIONS = {
    "PIL": "pillow", "cv2": "opencv-python-headless", "sklearn": "scikit-learn", "skimage": "scikit-image",
    "yaml": "pyyaml", "bs4": "beautifulsoup4", "dateutil": "python-dateutil", "attr": "attrs",
}  # fmt: skip


@dataclass(frozen=True)
class Needs:
    install: list[str]
    refused: list[str]  # not on the operator's list


def imports_of(sources: Iterable[str]) -> set[str]:
    """Top-level modules that the scripts import outside any `try`, `if` or function."""
    names = set()
    for source in sources:
        try:
            body = ast.parse(source).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        for node in body:
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names}


def distribution_of(module: str) -> str:
    return canonicalize_name(_DISTRIBUTIONS.get(module, module))


def unmet(requirements: Collection[str], installed: Mapping[str, str], markers: Mapping[str, str]) -> dict[str, str]:
    """By canonical name."""
    found = {canonicalize_name(one.name): one for one in parsed_requirements(requirements, markers)}
    return {
        name: str(one)
        for name, one in found.items()
        if name not in installed or not one.specifier.contains(installed[name], prereleases=True)
    }


def needs_of(
    wanted: Mapping[str, str], pinned: Mapping[str, str], under_test: Collection[str], allowed: Collection[str]
) -> Needs:
    """Both hold requirements by name. The repro's `wanted` never replace torch, and one side's `pinned` may."""
    patterns, needs = [pattern.lower().replace("_", "-") for pattern in allowed], Needs([], [])
    wanted = {name: requirement for name, requirement in wanted.items() if name not in HEAVY}
    for name, requirement in sorted({**wanted, **pinned}.items()):
        if name not in (*under_test, "pip"):
            is_allowed = name in HEAVY or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
            (needs.install if is_allowed else needs.refused).append(requirement)
    return needs
