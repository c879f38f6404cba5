"""Read one Triton kernel as Inductor writes it, now or in older releases."""

import math
import re
from collections.abc import Sequence

from runner.kernels.kernel import Traits, item_bytes

_HEURISTIC = re.compile(
    r"^@(?:triton_heuristics\.)?(pointwise|reduction|persistent_reduction|cooperative_reduction|split_scan|template"
    r"|foreach|user_autotune|fixed_config)\(",
    re.MULTILINE,
)
_FUNCTION = re.compile(r"^@triton\.jit\b.*\n(?:@.*\n)*def (\w+)\(.*(?:\n(?:[ \t)].*)?)*", re.MULTILINE)
_SETTINGS = re.compile(
    r"\b(size_hints|reduction_hint|tile_hint|num_stages|num_warps|configs)=(\[.{0,600}?\]|\{.{0,200}?\}|[\w.]+)"
)
_ACCESS = re.compile(r"tl\.(load|store|atomic_\w+)\((\w+) \+ \((.*?)\), ")


def split_functions(text: str) -> list[tuple[str, str]]:
    """Each pasted kernel's name and text, with the heuristic above it."""
    found, since = [], 0
    for function in _FUNCTION.finditer(text):
        starts = [heuristic.start() for heuristic in _HEURISTIC.finditer(text, since, function.start())]
        found.append((function[1], text[starts[-1] if starts else function.start() : function.end()]))
        since = function.end()
    return found


def _header(heuristic: re.Match[str] | None, meta: str, types: Sequence[str]) -> list[str]:
    """What matters of the decorator, as comments."""
    pointers = [dtype[1:] for dtype in types if dtype.startswith("*")]
    settings = [f"{name}={value}" for name, value in _SETTINGS.findall(meta)]
    header = [f"# {heuristic[1]}: {', '.join(settings)}"] if heuristic else []
    if pointers:  # an aligned pointer allows vector loads
        aligned = {int(at) for at in re.findall(r"\((\d+),\): \[\['tt.divisibility'", meta)}
        loose = [str(at) for at, dtype in enumerate(types) if aligned and dtype.startswith("*") and at not in aligned]
        header.append(f"# types: {', '.join(pointers)}" + (f"; unaligned: {', '.join(loose)}" if loose else ""))
    if floats := [dtype for dtype in types if re.match(r"[bf][fp]\d", dtype)]:  # one in fp64 takes the kernel with it
        header.append(f"# numbers: {', '.join(floats)}")
    if (constants := re.search(r"'constants': (\{[^}]+\})", meta)) and "custom_kernel" in meta:
        header.append(f"# constants: {constants[1]}")
    return header


def read(text: str, buffer_items: Sequence[int | None]) -> tuple[str, Traits]:
    """The cleaned source, and what it does. `buffer_items` are the sizes of a launch's arguments, where known."""
    functions = list(_FUNCTION.finditer(text))
    if not functions:
        return text.strip(), Traits()
    heuristic = _HEURISTIC.search(text)
    main = next((f for f in functions if heuristic and f.start() > heuristic.start()), functions[-1])
    meta = text[heuristic.start() : main.start()] if heuristic else ""
    signature = re.search(r"'signature': \{([^}]*)\}", meta)
    types = re.findall(r": '(\*?\w+)'", signature[1]) if signature else []
    pointers = [dtype[1:] for dtype in types if dtype.startswith("*")]
    body = "\n".join(function[0] for function in functions).replace(f"def {main[1]}(", "def kernel(")
    lines = [
        line.rstrip()
        for line in body.split("\n")
        if line.strip() and not line.lstrip().startswith(("#", "@triton.jit"))
    ]
    sizes = {name: int(value) for name, value in re.findall(r"^ +(\w*numel) = (\d{1,18})$", main[0], re.MULTILINE)}
    arguments = [
        part.partition(":")[0].strip()
        for part in main[0].partition("def ")[2].partition("(")[2].partition(")")[0].split(",")
    ]
    dtypes = {name: dtype[1:] for name, dtype in zip(arguments, types, strict=False) if dtype.startswith("*")}
    moved = _bytes_moved(main[0], sizes, dtypes, dict(zip(arguments, buffer_items, strict=False)))
    traits = Traits(
        kind=heuristic[1]
        if heuristic
        else {"triton_per": "persistent_reduction", "triton_red": "reduction"}.get(main[1][:10], ""),
        loads=main[0].count("tl.load("),
        stores=main[0].count("tl.store(") + main[0].count("tl.atomic_"),
        dtypes=frozenset(pointers),
        sizes=tuple(sizes.items()),
        read_bytes=moved[0],
        written_bytes=moved[1],
    )
    return "\n".join([*_header(heuristic, meta, types), *lines]), traits


def _bytes_moved(
    body: str, sizes: dict[str, int], dtypes: dict[str, str], buffers: dict[str, int | None]
) -> tuple[int | None, int | None]:
    """Each pointer counts once: the smaller of its buffer, and the range of the axes that index it."""
    items: dict[tuple[bool, str], int] = {}
    for kind, pointer, index in set(_ACCESS.findall(body)):
        axes = {axis.rstrip("_") for axis in re.findall(r"\b([xyz]|r(?:\d_)?)\d+\b", index)}
        if "tmp" in index:  # an indirect index can reach anywhere
            axes = {name.removesuffix("numel").rstrip("_") for name in sizes}
        extents = [sizes.get(f"{axis}numel", sizes.get(f"{axis}_numel")) for axis in axes]
        reach = None if None in extents else math.prod(extent or 1 for extent in extents)
        known = [count for count in (reach, buffers.get(pointer)) if count]
        if not known or pointer not in dtypes:
            return None, None
        key = kind == "load", pointer
        items[key] = min(items.get(key, 0) + min(known), buffers.get(pointer) or min(known))
    if not items:
        return None, None
    totals = [
        sum(n * item_bytes(dtypes[name]) for (is_load, name), n in items.items() if is_load == loads)
        for loads in (True, False)
    ]
    return totals[0], totals[1]
