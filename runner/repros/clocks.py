"""Give clocks to a script that has none, and to a notebook's timing commands."""

import ast
import re

from runner.repros.python import ADDED, parsed

# By the name that a script uses for each.
HELPERS = {
    "_timeit": """def _timeit(label, statement):  # added by perfbot, to time a statement as IPython does
    import timeit
    timer, loops = timeit.Timer(statement), 1
    statement()  # a first call may load libraries or compile
    while (seconds := timer.timeit(loops)) < 0.02:
        loops *= 4
    times = [seconds] if seconds > 0.3 and loops == 1 else timer.repeat(5 if seconds < 0.3 else 1, loops)
    print(f"`{label}`: {min(times) / loops * 1e6:.4f} us")
""",
    "_clock": """def _clock(label=None, began=0):  # added by perfbot, to time statements that run once
    import sys, time
    (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized() and cuda.synchronize()
    now = time.perf_counter()
    label and print(f"`{label}`: {(now - began) * 1e6:.1f} us")
    return now
""",
    "_waited": """def _waited(result):  # added by perfbot
    import sys
    (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized() and cuda.synchronize()
    return result
""",
}
SET_UP, WHOLE = " (set-up)", "time after the imports"
_ONLY_SHOWS_OR_SETS = re.compile(r"^(?:print|assert|del|pass)\b|^[\w.]*\b(?:set_\w+|\w*seed|synchronize|assert\w+)\(")
_HAS_AN_EFFECT = re.compile(
    r"\w_\(|\.(?:backward|step|append|extend|pop|update|save|start|join)\(|\b(?:next|main|out=)"
)
_LONGEST_LABEL, _MOST_STATEMENTS = 80, 40


def label_of(code: str) -> str:
    """A loop is known by its body."""
    lines = [line.partition(" #")[0].strip() for line in code.replace("`", "'").split("\n")]
    work = [line for line in lines if line and not re.search(r"^#|^(?:for|with|while) .*:$|synchronize\(\)$", line)]
    return re.sub(r"(?<=[(\[,]); ", " ", "; ".join(work or lines))[:_LONGEST_LABEL]


def once(label: str, lines: list[str], indent: str = "") -> list[str]:
    return [f"{indent}_began = _clock(){ADDED}", *lines, f"{indent}_clock({label!r}, _began){ADDED}"]


def repeatedly(label: str, lines: list[str], indent: str = "") -> list[str]:
    tree = parsed(lines[0]) if len(lines) == 1 else None
    is_a_value = isinstance(tree, ast.Module) and [type(node) for node in tree.body] == [ast.Expr]
    body = [f"{indent}    {'return ' * is_a_value}{line}" for line in lines]
    return [f"{indent}def _timed():", *body, f"{indent}_timeit({label!r}, _timed)"]


def _names(node: ast.AST, how: type[ast.expr_context]) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, how)}


def _does_work(node: ast.stmt) -> bool:
    is_passive = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    computes = any(isinstance(one, ast.Call | ast.BinOp | ast.Subscript | ast.AugAssign) for one in ast.walk(node))
    return computes and not is_passive and not _ONLY_SHOWS_OR_SETS.search(ast.unparse(node))


def _timed(node: ast.stmt, lines: list[str], later: list[ast.stmt], own: set[str]) -> list[str]:
    """A statement with no effect is repeated once it is warm. `own` are the script's functions that have one."""
    value = node.value if isinstance(node, ast.Expr | ast.Assign) else None
    stored, code = _names(node, ast.Store), ast.unparse(value or node)
    label, indent = label_of(code), " " * node.col_offset
    is_set_up = bool(value and any(stored & (_names(one, ast.Load) - _names(one, ast.Store)) for one in later))
    is_pure = value and not (_HAS_AN_EFFECT.search(code) or (stored | own) & _names(value, ast.Load))
    if (
        is_set_up
        or not is_pure
        or any(not isinstance(target, ast.Name | ast.Tuple) for target in getattr(node, "targets", ()))
    ):
        return once(label + SET_UP * is_set_up, lines, indent)
    return [*lines, f"{indent}_timeit({label!r}, lambda: _waited({code})){ADDED}"]


def _top_level(body: list[ast.stmt]) -> list[ast.stmt]:
    """What stands under `if __name__ == "__main__"`, or under a `with` that sets a mode, counts as the top level."""
    found = []
    for node in body:
        head = ast.unparse(node).partition("\n")[0]
        is_a_frame = re.match(r"if __name__|with torch\.(?:no_grad|inference_mode)\(\):", head)
        found += _top_level(node.body) if is_a_frame and isinstance(node, ast.If | ast.With) else [node]
    return found


def with_clocks(text: str, *, for_each_statement: bool) -> str:
    """Otherwise one clock times all that follows the imports. The helpers are still to be put in."""
    if not isinstance(tree := parsed(text), ast.Module):
        return text
    lines, body = text.rstrip("\n").split("\n"), _top_level(tree.body)
    work = [node for node in body if _does_work(node)]
    has_own_lines = all(
        not lines[node.lineno - 1][: node.col_offset].strip() and ";" not in lines[(node.end_lineno or 1) - 1]
        for node in work
    )
    if for_each_statement and has_own_lines and 0 < len(work) <= _MOST_STATEMENTS:
        own = {
            node.name
            for node in tree.body
            if isinstance(node, ast.FunctionDef) and _HAS_AN_EFFECT.search(ast.unparse(node))
        }
        for at, node in reversed(list(enumerate(work))):
            span = slice(node.lineno - 1, node.end_lineno)
            lines[span] = _timed(node, lines[span], work[at + 1 :], own)
    else:
        is_a_heading = (
            isinstance(n, ast.Import | ast.ImportFrom) or isinstance(getattr(n, "value", None), ast.Constant)
            for n in tree.body
        )
        heading = tree.body[: [*is_a_heading, False].index(False)]
        start = max((node.end_lineno or 0 for node in heading), default=0)
        lines[start:] = once(WHOLE, lines[start:])
    return "\n".join(lines) + "\n"
