"""Whether a script leaves a library set otherwise than it was when the script began to time."""

import ast
import re
from collections.abc import Iterator, Sequence

from runner.repros.python import nodes_of

_SETTER = re.compile(r"set|use_|enable|disable|preferred_|allow_")


def _settings(nodes: Sequence[ast.AST]) -> Iterator[tuple[str, int]]:
    """What the script assigns to or sets in anything that it imported, with the line. A `with` undoes its own."""
    imported = {(one.asname or one.name).partition(".")[0] for one in nodes if isinstance(one, ast.alias)}
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            name = ast.unparse(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            called = ast.unparse(node.value.func)
            name = called if _SETTER.match(called.rpartition(".")[2]) else ""
        else:
            continue
        if re.split(r"\W", name)[0] in imported:
            yield name, node.lineno


def changes_a_setting_midway(text: str, first_read: Sequence[int]) -> bool:
    """`first_read` has the lines that lead to the first clock read. What is set on the way there is set each time."""
    nodes = nodes_of(text)
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]

    def scope_of(line: int) -> int:
        return max((one.lineno for one in functions if one.lineno <= line <= (one.end_lineno or 0)), default=0)

    made = list(_settings(nodes))
    early = {name for name, line in made if any(line < at and scope_of(line) == scope_of(at) for at in first_read)}
    return any(name not in early for name, _ in made)
