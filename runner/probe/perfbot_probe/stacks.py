"""One table of the call stacks that a recording refers to. A node is a place in the code, with its caller."""

from __future__ import annotations

import functools
import linecache
import opcode
import re
import sys

from perfbot_probe import clock, places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ROOT = -1
_RESUME = opcode.opmap.get("RESUME")
_nodes: dict[tuple[int, Any, Any], int] = {}
_parents: dict[int, int] = {}
_codes: dict[int, Any] = {}  # by id, which is far quicker to hash


def at(parent: int, code: Any, offset: int) -> int:
    _codes[id(code)] = code
    _parents[node := _nodes.setdefault((parent, id(code), offset), len(_nodes))] = parent
    return node


def depth(node: int) -> int:
    found = 0
    while node in _parents:
        node, found = _parents[node], found + 1
    return found


def marked(parent: int, role: str, name: str) -> int:
    """A node that is no code, but what the code above it does, such as an import or a wait."""
    return _nodes.setdefault((parent, role, name), len(_nodes))


def named(parent: int, file: str, line: int, function: str) -> int:
    """For a frame of which only the names are left."""
    return _nodes.setdefault((parent, (file, function), line), len(_nodes))


def is_entering(frame: Any) -> bool:
    """Python handles signals as it enters a function, when none of that function has run yet."""
    code, offset = frame.f_code.co_code, frame.f_lasti
    return bool(code[offset] == _RESUME and not code[offset + 1] & 3)


@functools.cache
def is_own(file: str) -> bool:
    """A library may make code of its own under a name like `<string>`."""
    if file.startswith("<"):
        return file == {"-c": "<string>", "-": "<stdin>", "": "<stdin>"}.get(sys.argv[0])
    return clock.kind_of(file) != "timer" and (places.is_under_test(file) or not places.is_library(file))


@functools.cache
def _lines_of(code_id: int) -> dict[int, int]:
    """The jump that ends a loop's round may have no line. It gets that of its target."""
    code = _codes[code_id]
    lines = {offset: line or 0 for start, end, line in code.co_lines() for offset in range(start, end, 2)}
    if not all(lines.values()):
        import dis

        jumps = (one for one in dis.get_instructions(code) if one.opcode in opcode.hasjrel)
        lines |= {jump.offset: lines.get(jump.argval, 0) for jump in jumps if not lines[jump.offset]}
    return lines


@functools.cache
def _loop_around(file: str, line: int) -> int:
    """The line that starts the innermost loop, which may be this one. Parsing large files would take seconds."""
    depth = 10**6
    for number in range(line, 0, -1):
        text = linecache.getline(file, number)
        if (code := text.lstrip()) and not code.startswith(("#", ")", "]")) and len(text) - len(code) < depth:
            depth = len(text) - len(code)
            if re.match(r"(async +)?(for|while)\b", code):
                return number
            if not depth or re.match(r"(async +)?(def|class)\b", code):
                break
    return 0


def _place(what: Any, where: Any) -> tuple[Any, ...]:
    if isinstance(what, str):
        return what, "", 0, where[:300], "", 0
    if code := _codes.get(what):
        what, where = (code.co_filename, getattr(code, "co_qualname", code.co_name)), _lines_of(what).get(where)
    (file, function), line = what, where or (code.co_firstlineno if code else 0)
    if not is_own(file):
        return "library", file, line, function, "", 0
    return "own", file, line, function, linecache.getline(file, line).strip()[:200], _loop_around(file, line)


def document() -> dict[str, Any]:
    numbers: dict[tuple[Any, ...], int] = {}
    place = functools.cache(lambda what, where: numbers.setdefault(_place(what, where), len(numbers)))
    nodes = [(parent, place(what, where)) for parent, what, where in _nodes]
    return {"nodes": nodes, "places": list(numbers)}
