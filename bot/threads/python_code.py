"""Python as people paste it: from a file, the REPL or a notebook, whole or in pieces."""

import ast
import builtins
import re
import textwrap
from dataclasses import dataclass, replace

from bot.threads.shell_code import straightened
from runner.repros import clocks
from runner.repros.python import ADDED, parsed

_GENERATED = re.compile(
    r"async_compile|@triton_heuristics|empty_strided_(?:cuda|cpu)\(|def triton_(?:poi|red|per|tem|_)"
    r"|extern_kernels\.|# AOT ID"
    r'|assert_size_stride\(|extern "C" +void +kernel|^\s*triton_\w+\.run\(|def forward\(self, (?:arg0_1|primals_1|L_)',
    re.MULTILINE,
)
_TIMES = re.compile(
    r"timeit|perf_counter|time\.(?:time|monotonic|process)|do_bench|[Tt]imer|enable_timing|(?<!cudnn\.)benchmark|profile"
    r"|\btime\(\)|\.now\(\)|_clock\(|tqdm|exit\("
    r"|\} ?[mµun]?s\b"  # it prints a time, however it came by it
)
_PROMPT = re.compile(r"\s*(?:>>>|In ?\[[\d ]*\]:)(?: |$)")
_CONTINUED = re.compile(r"\s*\.\.\.:?(?: |$)")
_STATEMENT = re.compile(
    r"(?:import|from|def|class|for|with) .*[\w:]$|%%?time|@\w|[a-zA-Z_][\w.]*(?:, ?\w+)* ?= ?[^=\d]|\w+ = \d+$"
)
_TIMED = re.compile(r"\s*(?:\d[\d.,]* ?[mµμun]?s ±|\d+ loops?, best of|CPU times:|Wall time:|The slowest run)")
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
_LARGEST_SCRIPT, _MOST_MENDED_LINES = 200_000, 100


@dataclass(frozen=True)
class PastedScript:
    text: str
    defines: frozenset[str]
    undefined: frozenset[str]
    imports: frozenset[tuple[str, str]]  # module, and a name taken from it or ""
    acts: bool  # it does more than define things
    has_tests: bool
    shell: str = ""  # commands that stood in the same block
    output: str = ""  # that stood there too, or in its comments

    @property
    def times(self) -> bool:
        return bool(_TIMES.search(self.text))

    @property
    def lacking(self) -> list[str]:
        return sorted(self.undefined - _WELL_KNOWN.keys() - clocks.HELPERS.keys())

    @property
    def is_whole(self) -> bool:
        """It can be run by itself. A line or two without an import or a clock only show a usage."""
        is_more_than_a_usage = self.imports or self.times or (self.defines and self.text.count("\n") > 2)
        return bool(is_more_than_a_usage and (self.acts or self.has_tests) and not self.lacking)

    def completed(self) -> str:
        """With the imports that its author took for granted."""
        lines = [f"{line}{ADDED}\n" for name, line in _WELL_KNOWN.items() if name in self.undefined]
        futures = [found.end() for found in re.finditer(r"(?m)^from __future__ import (?:\([^)]*\))?.*\n", self.text)]
        head, rest = self.text[: max(futures, default=0)], self.text[max(futures, default=0) :]
        return "".join([head, *lines, *(text for name, text in clocks.HELPERS.items() if name in self.undefined), rest])


def is_generated(text: str) -> bool:
    """The minifier's output is generated too, but it is a whole repro."""
    return bool(_GENERATED.search(text)) and not (
        "class Repro(" in text and "async_compile" not in text and "import torch" in text
    )


def _without_prompts(lines: list[str]) -> tuple[list[str], list[str]]:
    """The code and the output of a session. Lines without a prompt are code if they begin like a statement."""
    if not any(map(_PROMPT.match, lines)):
        return lines, []
    code, output, state = list[str](), list[str](), "bare"
    for line in lines:
        if prompt := _PROMPT.match(line) or (_CONTINUED.match(line) if state == "entry" else None):
            code, state = [*code, line[prompt.end() :]], "entry"
        elif state != "error" and (_STATEMENT.match(line) or (state != "output" and _goes_on(code, line))):
            code, state = [*code, line], "bare"
        elif line.strip():
            is_an_error = state == "entry" and re.match(r"Traceback|-{20}|\w+Error\b", line)
            state, output = "error" if is_an_error or state == "error" else "output", [*output, line]
            del code[len(code) - bool(is_an_error and code[-1][:1].strip()) :]
    return [_printing(line, is_typed=True) for line in code], output


def _goes_on(code: list[str], line: str) -> bool:
    last = next((one for one in reversed(code) if one.strip()), "")
    is_open = last.rstrip().endswith((":", ",", "(", "[", "\\")) or last[:1].isspace()
    return bool(line.strip()) and (
        (is_open and line[0] in " \t)]") or bool(re.match(r"#|(?!tensor|array|torch\.Size)[\w.]+\(", line))
    )


def _printing(line: str, *, is_typed: bool = False) -> str:
    """A timing that a session or a notebook shows without being asked has to be printed by a script."""
    tree = parsed(line) if "time" in line or (is_typed and " - " in line) or "autorange" in line else None
    value = (
        tree.body[0].value
        if isinstance(tree, ast.Module) and len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr)
        else None
    )
    is_a_timing = re.search(r"\b(?:timeit|repeat|\w*autorange)\(|\)? ?- ?\w", line) or (
        is_typed and "sleep" not in line
    )
    return (
        f"print({ast.unparse(value)})"
        if value and is_a_timing and not re.match(r"print|log|\w+\.(?:info|append)", line)
        else line
    )


def _without_magics(lines: list[str]) -> tuple[list[str], list[str]]:
    """The Python, and the shell commands among it."""
    kept, shell = [], []
    for at, line in enumerate(lines):
        if not (magic := _MAGIC.fullmatch(line)):
            kept.append(_printing(re.sub(r"^(\s*print) ([^=(].*?)( #.*)?$", r"\1(\2)", line)))  # as Python 2 wrote it
            continue
        indent, mark, name, rest = magic.groups()
        statement = re.sub(r"^(?:\s+-[nrp] ?\d+|\s+-[oqtc])*", "", rest).strip()
        if mark == "!" or name in ("pip", "cd"):
            shell.append(name + rest)
        elif name == "env":
            shell.append(f"export {statement}")
        elif name in ("timeit", "time"):
            end = (
                next((n for n in range(at + 1, len(lines)) if lines[n].startswith("%")), len(lines))
                if mark == "%%"
                else at + 1
            )
            body, lines[at + 1 : end] = lines[at + 1 : end] or [statement], [""] * (end - at - 1)
            label = clocks.label_of("\n".join(body)) or "cell"
            label += f" #{count + 1}" if (count := sum(f"({label!r}"[:-1] in one for one in kept)) else ""
            kept += [statement] if mark == "%%" else []
            kept += (
                clocks.repeatedly(label, body, indent)
                if name == "timeit"
                else clocks.once(label, [indent + one for one in body], indent)
            )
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


def script_of(block: str) -> PastedScript | None:
    """None unless the block is Python that does or defines something."""
    if len(block) > _LARGEST_SCRIPT or is_generated(block) or not re.search(r"\(|import ", block):
        return None
    if re.search(
        r"^\W{0,3}(?:cat|tee|python3?) .{0,200}<<-? ?['\"]?\w", block, re.MULTILINE
    ):  # a here-document can parse as Python
        return None
    typed, output = _without_prompts(textwrap.dedent(block).split("\n"))
    output += [found[1] for line in typed if (found := re.search(r"(?:^|\s)#(.*\d.*)", line[:500]))]
    typed, printed = [line for line in typed if not _TIMED.match(line)], list(filter(_TIMED.match, typed))
    lines, shell = _without_magics(typed)
    if not re.search(r"\.(?:timeit|repeat|\w*autorange|collect_callgrind)\(", block):  # a timer that is never started
        lines = [re.sub(r"^(\w+) = [\w.]*Timer\(.*\)$", rf"\g<0>; print(\1.timeit(3)){ADDED}", line) for line in lines]
    lines, tree = _without_typography(lines)
    # Output, or the command, may be pasted below the script. A line that looks like code is a real error.
    at = (tree.lineno or 1) - 1 if isinstance(tree, SyntaxError) else 0
    if 3 <= at < len(lines) and not re.match(r"\s|(def|class|for|with|if)\b|[\w.]+(\(| = )", lines[at]):
        shell, output = [*shell, *lines[at:]], [*output, *lines[at:]]
        lines, tree = lines[:at], parsed("\n".join(lines[:at]))
    script = _described("\n".join(lines).strip("\n") + "\n", tree) if isinstance(tree, ast.Module) else None
    return script and replace(script, shell="\n".join(shell), output="\n".join([*output, *printed]))


def joined(first: PastedScript, second: PastedScript) -> PastedScript:
    """Two cells of one notebook."""
    return PastedScript(
        f"{first.text}\n{second.text}",
        first.defines | second.defines,
        (first.undefined | second.undefined) - first.defines - second.defines,
        first.imports | second.imports,
        first.acts or second.acts,
        first.has_tests or second.has_tests,
    )


def _described(text: str, tree: ast.Module) -> PastedScript | None:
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
    return PastedScript(text, frozenset(bound), frozenset(undefined), frozenset(imports), acts, has_tests)
