"""The labels under which a script may print its timings, read from its source."""

import ast
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator

from bot.threads.python_code import parsed

_LABEL_OPTIONS = ("description", "label", "sub_label", "name", "desc", "title")
_LONGEST_LABEL = 60


def _text(node: ast.AST | None) -> str | None:
    """A string, or the start of an f-string."""
    node = node.values[0] if isinstance(node, ast.JoinedStr) and node.values else node
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        return None
    text = re.split(r"[:=%{]", node.value)[0].strip()
    return text if re.search(r"[^\W\d_]", text) and len(text) <= _LONGEST_LABEL else None


def _labels(node: ast.AST, own_functions: set[str]) -> Iterator[tuple[Hashable, str | None]]:
    """Each with something that it shares with the other labels of its kind."""
    if isinstance(node, ast.Dict):
        yield from ((node, _text(key)) for key in node.keys)
    elif isinstance(node, ast.List | ast.Tuple):
        for item in node.elts:
            parts = item.elts if isinstance(item, ast.List | ast.Tuple) else [item]
            yield node, next(filter(None, map(_text, parts)), None)
    elif isinstance(node, ast.Call):
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        if name in (*own_functions, "print", "info"):
            yield name, next(filter(None, map(_text, node.args)), None)
        yield from (((name, word.arg), _text(word.value)) for word in node.keywords if word.arg in _LABEL_OPTIONS)


def label_groups(source: str) -> list[list[str]]:
    """Labels that belong together, such as the keys of one dictionary, in the order of the source."""
    if not isinstance(tree := parsed(source), ast.Module):
        return []
    own_functions = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    groups: dict[Hashable, dict[str, None]] = defaultdict(dict)
    for node in sorted((node for node in ast.walk(tree) if isinstance(node, ast.expr)), key=lambda node: node.lineno):
        for kind, label in _labels(node, own_functions):
            groups[kind] |= {label: None} if label else {}
    return [list(labels) for labels in groups.values() if len(labels) > 1]
