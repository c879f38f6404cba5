"""Python as people paste it: from a file, the REPL or a notebook, whole or in pieces."""

import ast
import builtins
import re
import textwrap
import warnings
from dataclasses import dataclass

from bot.threads.shell_code import straightened

_GENERATED = re.compile(
    r"async_compile|@triton_heuristics|empty_strided_(?:cuda|cpu)\(|def triton_(?:poi|red|per|tem|_)"
    r"|extern_kernels\.|# AOT ID"
    r'|assert_size_stride\(|extern "C" +void +kernel|^\s*triton_\w+\.run\(|def forward\(self, (?:arg0_1|primals_1|L_)',
    re.MULTILINE,
)
_TIMES = re.compile(
    r"timeit|perf_counter|time\.(?:time|monotonic)|do_bench|Timer|enable_timing|benchmark|profile|\btime\(\)"
    r"|\} ?[mµun]?s\b"  # it prints a time, however it came by it
)
_PROMPT = re.compile(r"\s*(?:>>>|In ?\[[\d ]*\]:)(?: |$)")
_CONTINUED = re.compile(r"\s*\.\.\.:?(?: |$)")
_MAGIC = re.compile(r"(\s*)(?:\w+ = )?(%%?|!)(\w+)(.*)")
_WELL_KNOWN = {
    "torch": "import torch", "time": "import time", "timeit": "import timeit", "np": "import numpy as np",
    "nn": "from torch import nn", "F": "import torch.nn.functional as F", "triton": "import triton",
    "math": "import math",
    "tl": "import triton.language as tl", "do_bench": "from triton.testing import do_bench", "os": "import os",
    "partial": "from functools import partial", "sys": "import sys", "random": "import random",
    "optim": "from torch import optim", "tqdm": "from tqdm import tqdm", "gc": "import gc",
    "perf_counter": "from time import perf_counter", "statistics": "import statistics",
    "Timer": "from torch.utils.benchmark import Timer", "benchmark": "from torch.utils import benchmark",
}  # fmt: skip
_TIMEIT = """def _timeit(label, statement):  # added by perfbot, to time a statement as IPython does
    import timeit

    timer = timeit.Timer(statement)
    loops = timer.autorange()[0]
    print(f"{label}: {min(timer.repeat(5, loops)) / loops * 1e6:.4f} us")


"""
ADDED = "  # added by perfbot"
_START_CLOCK = f"import sys as _sys, time as _time; _began = _time.perf_counter(){ADDED}"
_STOP_CLOCK = f"""(_cuda := _sys.modules.get("torch.cuda")) and _cuda.is_initialized() and _cuda.synchronize(){ADDED}
print(f"time after the imports: {{_time.perf_counter() - _began:.6f}} s"){ADDED}
"""
_LARGEST_SCRIPT, _MOST_MENDED_LINES = 200_000, 100


@dataclass(frozen=True)
class Script:
    text: str
    defines: frozenset[str]
    undefined: frozenset[str]
    imports: frozenset[tuple[str, str]]  # module, and a name taken from it or ""
    acts: bool  # it does more than define things
    has_tests: bool
    shell: str = ""  # commands that stood in the same block

    @property
    def times(self) -> bool:
        return bool(_TIMES.search(self.text))

    @property
    def lacking(self) -> list[str]:
        return sorted(self.undefined - _WELL_KNOWN.keys() - {"_timeit"})

    def completed(self) -> str:
        """With the imports that its author took for granted."""
        lines = [f"{line}{ADDED}\n" for name, line in _WELL_KNOWN.items() if name in self.undefined]
        futures = [found.end() for found in re.finditer(r"(?m)^from __future__ import (?:\([^)]*\))?.*\n", self.text)]
        head, rest = self.text[: max(futures, default=0)], self.text[max(futures, default=0) :]
        return "".join([head, *lines, _TIMEIT if "_timeit" in self.undefined else "", rest])


def is_generated(text: str) -> bool:
    """The minifier's output is generated too, but it is a whole repro."""
    return bool(_GENERATED.search(text)) and not (
        "class Repro(" in text and "async_compile" not in text and "import torch" in text
    )


def parsed(text: str) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError()


def _without_prompts(lines: list[str]) -> list[str]:
    if not any(map(_PROMPT.match, lines)):
        return lines
    kept, in_entry = [], False
    for line in lines:
        prompt = _PROMPT.match(line) or (_CONTINUED.match(line) if in_entry else None)
        in_entry = bool(prompt)
        if prompt:
            kept.append(line[prompt.end() :])
    return [_printing(line) for line in kept]


def _printing(line: str) -> str:
    """The REPL shows a timing without being asked. A script has to print it."""
    tree = parsed(line) if _TIMES.search(line) or "time" in line else None
    is_shown = isinstance(tree, ast.Module) and len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr)
    return (
        f"print({line})"
        if is_shown and not line.startswith("print") and "#" not in line and "sleep" not in line
        else line
    )


def _without_magics(lines: list[str]) -> tuple[list[str], list[str]]:
    """The Python, and the shell commands among it."""
    kept, shell = [], []
    for at, line in enumerate(lines):
        if not (magic := _MAGIC.fullmatch(line)):
            kept.append(line)
            continue
        indent, mark, name, rest = magic.groups()
        statement = re.sub(r"^(?:\s+-[nrp] ?\d+|\s+-[oqtc])*", "", rest).strip()
        if mark == "!" or name in ("pip", "cd"):
            shell.append(name + rest)
        elif name == "env":
            shell.append(f"export {statement}")
        elif name in ("timeit", "time"):
            end = next((n for n in range(at + 1, len(lines)) if lines[n].startswith("%%")), len(lines))
            body = lines[at + 1 : end] if mark == "%%" else [statement]
            label = re.sub(r"[^\w .()]", " ", next(filter(str.strip, body), "cell"))[:50].strip()
            kept += [statement] if mark == "%%" else []
            kept += [
                f"{indent}def _timed():",
                *(f"{indent}    {inner}" for inner in body),
                f"{indent}_timeit({label!r}, _timed)",
            ]
            if mark == "%%":
                lines[at + 1 : end] = [""] * (end - at - 1)
    return kept, shell


def _without_typography(lines: list[str]) -> tuple[list[str], ast.Module | SyntaxError]:
    """Mend the lines on which Python stumbles over a word processor's quote or dash. Other lines keep theirs."""
    lines = list(lines)
    for _ in range(_MOST_MENDED_LINES):
        tree = parsed("\n".join(lines))
        at = (tree.lineno or 1) - 1 if isinstance(tree, SyntaxError) else len(lines)
        if at >= len(lines) or (mended := straightened(re.sub("[–—]", "-", lines[at]))) == lines[at]:
            break
        lines[at] = mended
    return lines, tree


def script_of(block: str) -> Script | None:
    """None unless the block is Python that does or defines something."""
    if len(block) > _LARGEST_SCRIPT or is_generated(block) or not re.search(r"\(|import ", block):
        return None
    if re.search(
        r"^\W{0,3}(?:cat|tee|python3?) .{0,200}<<-? ?['\"]?\w", block, re.MULTILINE
    ):  # a here-document can parse as Python
        return None
    lines, shell = _without_magics(_without_prompts(textwrap.dedent(block).split("\n")))
    lines, tree = _without_typography(lines)
    # Output, or the command, may be pasted below the script. A line that looks like code is a real error.
    at = (tree.lineno or 1) - 1 if isinstance(tree, SyntaxError) else 0
    if 3 <= at < len(lines) and not re.match(r"\s|(def|class|for|with|if)\b|[\w.]+(\(| = )", lines[at]):
        shell, lines, tree = [*shell, *lines[at:]], lines[:at], parsed("\n".join(lines[:at]))
    return (
        _described("\n".join(lines).strip("\n") + "\n", tree, "\n".join(shell))
        if isinstance(tree, ast.Module)
        else None
    )


def with_a_clock(text: str) -> str:
    """A script that times nothing, made to print how long it takes after its imports."""
    script, tree = script_of(text), parsed(text)
    if (
        not (script and script.acts and isinstance(tree, ast.Module))
        or script.times
        or re.search(r"exit\(|tqdm|\btime\b", text)
    ):
        return text
    first = next(
        node for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom) and not _is_a_string(node)
    )
    imports = [
        node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom) and node.lineno < first.lineno
    ]
    lines, at = text.split("\n"), max((node.end_lineno or 0 for node in imports), default=0)
    return "\n".join([*lines[:at], _START_CLOCK, *lines[at:]]).rstrip("\n") + "\n" + _STOP_CLOCK


def _is_a_string(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def joined(first: Script, second: Script) -> Script:
    """Two cells of one notebook."""
    return Script(
        f"{first.text}\n{second.text}",
        first.defines | second.defines,
        (first.undefined | second.undefined) - first.defines - second.defines,
        first.imports | second.imports,
        first.acts or second.acts,
        first.has_tests or second.has_tests,
    )


def _described(text: str, tree: ast.Module, shell: str) -> Script | None:
    bound, used, imports, calls = set[str](), set[str](), set[tuple[str, str]](), False
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            bound |= {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
            module = getattr(node, "module", None)
            imports |= {(module, alias.name) if module else (alias.name, "") for alias in node.names}
        elif isinstance(name := getattr(node, "name", None) or getattr(node, "arg", None), str) and not isinstance(
            node, ast.keyword
        ):
            bound.add(name)
        calls = calls or isinstance(node, ast.Call | ast.FunctionDef | ast.ClassDef)
    passive = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    acts = any(
        isinstance(inner, ast.Call) for node in tree.body if not isinstance(node, passive) for inner in ast.walk(node)
    )
    undefined = (
        set() if "*" in bound else {name for name in used - bound if not hasattr(builtins, name) and name[:2] != "__"}
    )
    has_tests = any(isinstance(node, ast.FunctionDef) and node.name.startswith("test_") for node in tree.body)
    if not calls and not imports:
        return None
    return Script(text, frozenset(bound), frozenset(undefined), frozenset(imports), acts, has_tests, shell)
