"""Whether a script leaves a library set otherwise than it was when the script began to time."""

import ast
import re
from collections.abc import Iterator, Sequence

from runner.repros.python import nodes_of

_SETTER = re.compile(r"_?(?:\w*_)?(?:set|use_|enable|disable|preferred_|allow_)")


def setter_called_by(node: ast.AST) -> str:
    """The function's dotted name, if the statement is a call that by its name sets something."""
    called = ast.unparse(node.value.func) if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) else ""
    return called if _SETTER.match(called.rpartition(".")[2]) else ""


def _settings(nodes: Sequence[ast.AST]) -> Iterator[tuple[str, int]]:
    """What the script assigns to or sets in anything that it imported, with the line. A `with` undoes its own."""
    imported = {(one.asname or one.name).partition(".")[0] for one in nodes if isinstance(one, ast.alias)}
    for node in nodes:  # a name for a part of a library, as in `matmul = torch.backends.cuda.matmul`
        if isinstance(node, ast.Assign) and (part := re.fullmatch(r"(\w+)[\w.]*", ast.unparse(node.value))):
            imported |= {ast.unparse(node.targets[0])} if part[1] in imported else set()
    for node in nodes:
        is_stored = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
        name = ast.unparse(node) if is_stored else setter_called_by(node)
        if isinstance(node, ast.stmt | ast.expr) and re.split(r"\W", name)[0] in imported:
            yield name, node.lineno


def changes_a_setting_midway(text: str, first_read: Sequence[int]) -> bool:
    """`first_read` has the lines that lead to the first clock read. What is set on the way there is set each time."""
    nodes = nodes_of(text)
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]

    def scope_of(line: int) -> int:
        return max((one.lineno for one in functions if one.lineno <= line <= (one.end_lineno or 0)), default=0)

    def comes_before(line: int, read: int) -> bool:
        """For certain, so not under a condition that the read is free of."""
        conditions = (range(one.lineno, (one.end_lineno or 0) + 1) for one in nodes if isinstance(one, ast.If))
        return (
            line < read and scope_of(line) == scope_of(read) and all(read in one for one in conditions if line in one)
        )

    made = list(_settings(nodes))
    early = {name for name, line in made if any(comes_before(line, read) for read in first_read)}
    return any(name not in early for name, _ in made)
