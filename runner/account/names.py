"""Name a timed region from its source, where the script printed no name with its number."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from runner.repros.python import parsed
from runner.repros.settings import setter_called_by

Lines = Sequence[tuple[str, int]]  # of a clock read, from the outermost call inwards
_ONLY_TIMES = re.compile(r"print\(|synchronize\(|\btime\(|perf_counter|\.record\(|\.append\(|\.now\(")
_LONGEST = 80


class RegionText(NamedTuple):
    comment: str = ""
    statement: str = ""
    state: Mapping[str, str] = MappingProxyType({})  # the last statement above it that assigns or sets each name


def _comment_at(lines: Sequence[str], first: int, last: int) -> str:
    """On the line above, or on one of these lines. Figures that the reporter noted there are no name."""
    found = (
        re.search(r"(?:^\s*|\s)#+ *(.*)", line)
        for line in (lines[first - 2] if first > 1 else "", *lines[first - 1 : last])
    )
    texts = (
        match[1].strip(" -=#:") for at, match in enumerate(found) if match and (at or not match.string[: match.start()])
    )
    return next(
        (
            text
            for text in texts
            if re.match(r"[A-Za-z]", text) and not re.search(r"\d\.\d|\d ?[mµun]?s\b|perfbot", text)
        ),
        "",
    )


def _simple_statements(nodes: Sequence[ast.AST]) -> Iterator[ast.stmt]:
    for node in nodes:
        if isinstance(node, ast.stmt) and not hasattr(node, "body"):
            yield node
        else:
            yield from _simple_statements(list(ast.iter_child_nodes(node)))


def _what_it_sets(node: ast.stmt) -> tuple[str, str] | None:
    """A name, and the statement."""
    text = ast.unparse(node)
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]), text
    setter = setter_called_by(node)
    return (setter, text) if re.search(r"\.(?!set[a-z]*$)\w+$", setter) else None  # as against `results.setdefault`


def _timed_by(call: ast.stmt, earlier: Sequence[ast.stmt]) -> str:
    """What a statement hands to a timer: a lambda's body, else the arguments of its innermost timing call."""
    if timer := re.search(r"(?<![\w.])(\w+)\.(?:\w*autorange|timeit|repeat)\(", ast.unparse(call)):
        call = next((one for one in reversed(earlier) if ast.unparse(one).startswith(f"{timer[1]} = ")), call)
    calls = [node for node in ast.walk(call) if isinstance(node, ast.Call) and (node.args or node.keywords)]
    if found := next((node for node in ast.walk(call) if isinstance(node, ast.Lambda)), None):
        return ast.unparse(found.body)
    own = next(
        (one for one in calls if not re.search(r"\b(print|format|min|round|str|mean|median)$", ast.unparse(one.func))),
        None,
    )
    if not own:
        return ast.unparse(getattr(call, "value", None) or call)
    first = own.args[0] if own.args else own.keywords[0].value
    is_a_timer = re.search(r"timeit|repeat|Timer", ast.unparse(own.func))
    return (
        str(first.value)
        if is_a_timer and isinstance(first, ast.Constant)
        else ast.unparse(first if is_a_timer else own)
    )


def work_in(nodes: Sequence[ast.AST]) -> str:
    """The statements among these, or in their bodies, that do more than time and print."""
    every = (node.value if isinstance(node, ast.Assign | ast.Expr) else node for node in _simple_statements(nodes))
    work = [
        text
        for node in every
        if not _ONLY_TIMES.search(text := ast.unparse(node)) and not isinstance(node, ast.Constant)
    ]
    return "; ".join(work)[:_LONGEST]


def source_of(start: Lines, end: Lines, depth: int, files: Mapping[str, str]) -> RegionText:
    """At the call that lies `depth` calls below the script's top level, or else at the innermost one."""
    if not (shared := min(len(start), len(end))):
        return RegionText()
    (file, first), (_, last) = start[min(depth, shared - 1)], end[min(depth, shared - 1)]
    if (
        not isinstance(tree := parsed(text := files.get(file, "")), ast.Module)
        or max(first, last) > text.count("\n") + 1
    ):
        return RegionText()
    every = list(_simple_statements(tree.body))
    earlier = [node for node in every if (node.end_lineno or 0) < first]
    if first == last:
        around = [node for node in every if node.lineno <= first <= (node.end_lineno or 0)]
        statement = _timed_by(around[0], earlier) if around else ""
    else:
        statement = work_in([node for node in every if first <= node.lineno <= last])
    comment = _comment_at(text.split("\n"), first, max(first, last - 1))
    indent = min((node.col_offset for node in every if node.lineno == first), default=0)
    state = dict(filter(None, (_what_it_sets(node) for node in earlier if node.col_offset <= indent)))
    return RegionText(comment[:_LONGEST], " ".join(statement.split())[:_LONGEST], state)


def settings_apart(regions: Sequence[RegionText]) -> list[str]:
    """For each region, what the script has set otherwise than for the others. A new variable is no setting."""
    names = dict.fromkeys(name for region in regions for name in region.state)
    shared = (name for name in names if "." in name or all(name in region.state for region in regions))
    apart = [name for name in shared if len({region.state.get(name) for region in regions}) > 1]
    found = ("; ".join(region.state[name] for name in apart if name in region.state) for region in regions)
    return [text[:_LONGEST] or "at first" * bool(apart) for text in found]
