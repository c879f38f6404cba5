"""Read one C++ kernel as Inductor writes it. It holds a loop nest for each thing that would be a kernel on a GPU."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.kernels.kernel import Traits, item_bytes

_CAST = re.compile(r"static_cast<(?:int64_t|long)>\(((?:[^()]|\([^()]*\))*)\)")
_BOILERPLATE = re.compile(r"#include|#pragma GCC|//|[{}]$|.*inductor_cpu_\w*div_error|if\(C10_LIKELY")
_LOOP = re.compile(r"for ?\((?:int64_t|long) (\w+) ?= ?(\w+); ?\w+ ?< ?([^;]+); ?\w+ ?(?:\+= ?(\d+)|\+\+)")
_ACCESS = re.compile(r"(store\()?\b((?:in_out|in|out)_ptr\d+)(?:\[([^\]]*)\]( \+?= )?| \+ ([^,;]*))")
_POINTER = re.compile(r"([\w:]+)\* (?:__restrict__ )?((?:in_out|in|out)_ptr\d+)")


@dataclass
class _Nest:
    touched: dict[tuple[bool, str], int | None] = field(default_factory=dict)  # by (is a write, pointer): items
    computes: bool = False

    def moved(self, types: Mapping[str, str], *, writes: bool) -> list[int]:
        """In bytes, by pointer."""
        own = ((name, items) for (is_write, name), items in self.touched.items() if is_write == writes)
        return [(items or 0) * item_bytes(types.get(name, "")) for name, items in own]


@dataclass
class _Walk:
    """What the lines so far have shown."""

    nests: list[_Nest] = field(default_factory=list)
    loops: list[tuple[int, str, int | None]] = field(default_factory=list)  # open ones: indent, variable, extent
    sizes: list[tuple[str, int]] = field(default_factory=list)
    writes: list[bool] = field(default_factory=list)  # for each access, whether it is one
    width: int = 1

    def take(self, line: str) -> str:
        """Returns the line, indented by its loops alone."""
        indent = len(line) - len(line.lstrip())
        self.loops = [loop for loop in self.loops if loop[0] < indent]
        cleaned = "    " * len(self.loops) + line.strip()
        if loop := _LOOP.search(line):
            self._open(loop, indent)
        elif self.loops:
            accesses = _ACCESS.findall(line)
            self.nests[-1].computes |= not accesses and "=" in line
            for is_store, pointer, subscript, is_assigned, offset in accesses:
                self._access(pointer, subscript or offset, is_write=bool(is_store or is_assigned))
        return cleaned

    def _open(self, loop: re.Match[str], indent: int) -> None:
        if not self.loops and (loop[2] == "0" or not self.nests):  # a tail loop continues the nest before it
            self.nests.append(_Nest())
        extent = int(loop[3]) if loop[3].isdigit() and len(loop[3]) < 18 else None
        self.loops.append((indent, loop[1], extent))
        self.width = max(self.width, int((loop[4] or "1")[:6]))
        self.sizes += [(loop[1], extent)] if extent else []

    def _access(self, pointer: str, index: str, *, is_write: bool) -> None:
        self.writes.append(is_write)
        extents = [extent for _, variable, extent in self.loops if variable in re.findall(r"\w+", index)]
        items = None if None in extents else math.prod(extent or 1 for extent in extents)
        seen = self.nests[-1].touched.get((is_write, pointer), 0)
        self.nests[-1].touched[is_write, pointer] = None if items is None or seen is None else max(items, seen)


def _lines(text: str) -> list[str]:
    lines = (_CAST.sub(r"\1", line.rstrip()) for line in text.split("\n") if line.strip())
    return [re.sub(r"\b(\d+)LL?\b", r"\1", line) for line in lines if not _BOILERPLATE.match(line.strip())]


def read(text: str) -> tuple[str, Traits]:
    types = {name: dtype for dtype, name in _POINTER.findall(text)}
    types |= {alias: types.get(name, "") for alias, name in re.findall(r"auto (out_ptr\d+) = (\w+);", text)}
    cleaned, nests = "\n".join(map((walk := _Walk()).take, _lines(text))), walk.nests
    reads, writes = ([n for nest in nests for n in nest.moved(types, writes=writes)] for writes in (False, True))
    is_known = bool(nests) and all(None not in nest.touched.values() for nest in nests)
    copies = (nest for nest in nests if not nest.computes and len(nest.touched) == 2)
    return cleaned, Traits(
        loads=walk.writes.count(False),
        stores=walk.writes.count(True),
        dtypes=frozenset(filter(None, types.values())),
        sizes=tuple(dict.fromkeys(walk.sizes)),
        read_bytes=sum(reads) if is_known else None,
        written_bytes=sum(writes) if is_known else None,
        vector_width=walk.width,
        loop_nests=len(nests),
        copies=tuple(sum(nest.moved(types, writes=True)) for nest in copies),
        largest_write=max(writes, default=0),
        parallel="omp parallel" in text,
    )
