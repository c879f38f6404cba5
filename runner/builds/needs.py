"""The packages that a repro needs and the measured environment lacks."""

import ast
import fnmatch
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from runner.builds.environment import Environment
from runner.builds.index import unmet

_DISTRIBUTIONS = {
    "PIL": "pillow", "cv2": "opencv-python-headless", "sklearn": "scikit-learn", "skimage": "scikit-image",
    "yaml": "pyyaml", "bs4": "beautifulsoup4", "dateutil": "python-dateutil", "attr": "attrs",
}  # fmt: skip
_NEVER = ("torch", "triton", "pytorch-triton", "pip")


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


def needs_of(
    requirements: Iterable[str],
    missing_modules: Iterable[str],
    environment: Environment,
    under_test: Collection[str],
    allowed: Collection[str],
) -> Needs:
    wanted = {canonicalize_name(found.name): str(found) for found in unmet(requirements, environment)}
    for module in missing_modules:
        name = canonicalize_name(_DISTRIBUTIONS.get(module, module))
        wanted.setdefault(name, name)
    protected = {canonicalize_name(name) for name in (*under_test, *_NEVER)}
    patterns = [pattern.lower().replace("_", "-") for pattern in allowed]
    needs = Needs([], [])
    for name, requirement in sorted(wanted.items()):
        if name not in protected:
            is_allowed = any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
            (needs.install if is_allowed else needs.refused).append(requirement)
    return needs
