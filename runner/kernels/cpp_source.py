"""Read one C++ kernel as Inductor writes it. It holds a loop nest for each thing that would be a kernel on a GPU."""

import math
import re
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


def read(text: str) -> tuple[str, Traits]:
    lines = [_CAST.sub(r"\1", line.rstrip()) for line in text.split("\n")]
    lines = [
        re.sub(r"\b(\d+)LL?\b", r"\1", line) for line in lines if line.strip() and not _BOILERPLATE.match(line.strip())
    ]
    types = {name: dtype for dtype, name in _POINTER.findall(text)}
    types |= {alias: types.get(name, "") for alias, name in re.findall(r"auto (out_ptr\d+) = (\w+);", text)}
    nests: list[_Nest] = []
    loops: list[tuple[int, str, int | None]] = []  # open ones: indent, variable, extent
    cleaned, width, sizes, loads, stores = [], 1, [], 0, 0
    for line in lines:
        indent = len(line) - len(line.lstrip())
        loops = [loop for loop in loops if loop[0] < indent]
        cleaned.append("    " * len(loops) + line.strip())
        if loop := _LOOP.search(line):
            if not loops and (loop[2] == "0" or not nests):  # a tail loop continues the nest before it
                nests.append(_Nest())
            extent = int(loop[3]) if loop[3].isdigit() and len(loop[3]) < 18 else None
            loops.append((indent, loop[1], extent))
            width = max(width, int((loop[4] or "1")[:6]))
            sizes += [(loop[1], extent)] if extent else []
        elif loops:
            accesses = _ACCESS.findall(line)
            nests[-1].computes |= not accesses and "=" in line
            for is_store, pointer, subscript, is_assigned, offset in accesses:
                is_write, index = bool(is_store or is_assigned), set(re.findall(r"\w+", subscript or offset))
                stores, loads = stores + is_write, loads + (not is_write)
                extents = [extent for _, variable, extent in loops if variable in index]
                items = None if None in extents else math.prod(extent or 1 for extent in extents)
                seen = nests[-1].touched.get((is_write, pointer), 0)
                nests[-1].touched[is_write, pointer] = None if items is None or seen is None else max(items, seen)

    def moved(nest: _Nest, writes: bool) -> list[int]:
        return [
            (n or 0) * item_bytes(types.get(name, ""))
            for (is_write, name), n in nest.touched.items()
            if is_write == writes
        ]

    is_known = bool(nests) and all(None not in nest.touched.values() for nest in nests)
    traits = Traits(
        loads=loads,
        stores=stores,
        dtypes=frozenset(filter(None, types.values())),
        sizes=tuple(dict.fromkeys(sizes)),
        read_bytes=sum(sum(moved(nest, False)) for nest in nests) if is_known else None,
        written_bytes=sum(sum(moved(nest, True)) for nest in nests) if is_known else None,
        vector_width=width,
        loop_nests=len(nests),
        copies=tuple(sum(moved(nest, True)) for nest in nests if not nest.computes and len(nest.touched) == 2),
        largest_write=max((size for nest in nests for size in moved(nest, True)), default=0),
        parallel="omp parallel" in text,
    )
    return "\n".join(cleaned), traits
