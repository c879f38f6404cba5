"""Parse a stranger's Python, and make small edits to it that a reader can see."""

import ast
import re
import warnings
from collections.abc import Mapping

from runner.formats.job import Repro
from runner.formats.problem import Problem

ADDED = "  # added by perfbot"
LEFT_OUT = "  # perfbot left out: "


def parsed(text: str) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError()


def nodes_of(text: str) -> list[ast.AST]:
    return list(ast.walk(tree)) if isinstance(tree := parsed(text), ast.Module) else []


def replaced(text: str, node: ast.stmt | ast.expr, new: str, remark: str) -> str:
    """The remark stands at the end of the line. Python counts columns in bytes."""
    lines = text.encode().split(b"\n")
    first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
    line = lines[first][: node.col_offset] + new.encode() + lines[last][node.end_col_offset :]
    return b"\n".join(
        [*lines[:first], line + remark.encode() * (not line.endswith(b"\\")), *lines[last + 1 :]]
    ).decode()


def without_the_failed_import(repro: Repro, log: str) -> tuple[Repro, str] | None:
    """The repro without what one of its scripts could not import, and that name. A later use of it still fails."""
    error = re.findall(r"No module named '([\w.]+)'|ImportError: cannot import name '(\w+)'", log)
    places = [(name, int(line)) for name, line in re.findall(r'File "(.+?)", line (\d+)', log) if name in repro.files]
    if not (error and places and repro.from_thread):
        return None
    (file, line), missing = places[-1], "".join(error[-1])
    for node in nodes_of(repro.files[file]):
        if isinstance(node, ast.Import | ast.ImportFrom) and node.lineno == line:
            kept = [alias for alias in node.names if not f"{alias.name}.".startswith(f"{missing}.")]
            node.names = kept if len(kept) < len(node.names) else []
            text = replaced(repro.files[file], node, ast.unparse(node) if node.names else "pass", LEFT_OUT + missing)
            return repro.model_copy(update={"files": repro.files | {file: text}}), missing
    return None


def without_needless_waits(repro: Repro, log: str) -> tuple[Repro, str] | None:
    """The repro without its waits for a GPU, if one of those failed and it has no other use for a GPU."""
    files = {
        name: re.sub(r"(?m)torch\.cuda\.synchronize\(\)$", f"pass{LEFT_OUT}a wait", t)
        for name, t in repro.files.items()
    }
    is_needless = not any(re.search(r"(?m)^[^#\n]*cuda", text) for text in files.values())
    has_failed = repro.from_thread and "torch.cuda.synchronize()" in log and files != repro.files
    return (repro.model_copy(update={"files": files}), "torch.cuda.synchronize") if has_failed and is_needless else None


def _first_value(text: str, name: str) -> ast.expr | None:
    """What is first assigned to a name, or else the default of a parameter or an option, or a keyword's value."""
    assigned, given = list[ast.expr](), list[ast.expr]()
    for node in nodes_of(text):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                pairs = zip(getattr(target, "elts", ()), getattr(node.value, "elts", ()), strict=False)
                assigned += [value for one, value in ((target, node.value), *pairs) if getattr(one, "id", "") == name]
        elif isinstance(node, ast.arguments):
            given += [
                value for arg, value in zip(node.args[::-1], node.defaults[::-1], strict=False) if arg.arg == name
            ]
        elif isinstance(node, ast.Call):
            options = [
                str(arg.value).lstrip("-").replace("-", "_") for arg in node.args if isinstance(arg, ast.Constant)
            ]
            given += [word.value for word in node.keywords if word.arg == ("default" if name in options else name)]
    return min(assigned or given, key=lambda value: value.lineno, default=None)


def with_values(repro: Repro, values: Mapping[str, str]) -> Repro:
    """Each value is a Python expression. A bare word stands for a string, where it replaces one."""
    files = dict(repro.files)
    for name, value in values.items():
        found = {file: node for file, text in files.items() if (node := _first_value(text, name))}
        if not found:
            known = (
                n.id
                for text in files.values()
                for n in nodes_of(text)
                if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            )
            raise Problem("no_such_variable", name=name, known=list(dict.fromkeys(known))[:10])
        for file, node in found.items():
            is_a_word = isinstance(getattr(node, "value", None), str) and value[0] not in "'\""
            files[file] = replaced(files[file], node, repr(value) if is_a_word else value, f"  # perfbot set {name}")
            if isinstance(parsed(files[file]), SyntaxError):
                raise Problem("bad_option", key="set", error="the value is not a Python expression")
    return repro.model_copy(update={"files": files})
