"""Take a generated module, or kernels pasted from one, apart into kernels."""

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from runner.kernels import cpp_source, triton_source
from runner.kernels.capture import Module, Origin
from runner.kernels.kernel import Kernel, Language, Traits

_DEFINITION = re.compile(
    r"^(\w+) = async_compile\.(triton|cpp)\w*\([^\n]*?'''(.*?)(?:'''|\Z)", re.MULTILINE | re.DOTALL
)
_PASTED_CPP = re.compile(r'^extern "C" +void +(\w+)\(.*?(?:^\}|\Z)', re.MULTILINE | re.DOTALL)
_NODES = re.compile(r"# (?:Topologically Sorted )?Source Nodes: \[([^\]]*)\]")
_BUFFER = re.compile(
    r"(\w+) = (?:empty_strided\w*\(|empty\(|reinterpret_tensor\(\w+, )\(([^)]*)\)"
    r"|assert_size_stride\((\w+), \(([^)]*)\)"
)
_CALL = re.compile(r"(?:\w+ = )?([\w.]+?)(?:\.run)?\((.*)\)")
_LIBRARY = re.compile(r"(?:extern_kernels|torch\.ops\.(\w+)|aten)\.(\w+)(?:\.\w+)?")
_ARGUMENT = re.compile(r"reinterpret_tensor\(\w+, \(([^)]*)\), \([^)]*\), [^)]*\)|(?:c_void_p\()?(\w+)[^,]*")


@dataclass
class _Use:
    launches: int = 0
    nodes: set[str] = field(default_factory=set)
    buffer_items: list[int | None] = field(default_factory=list)
    calls: Counter[str] = field(default_factory=Counter)


def _items(shape: str) -> int | None:
    extents = [part.strip() for part in shape.split(",") if part.strip()]
    return math.prod(map(int, extents)) if all(extent.isdigit() and len(extent) < 18 for extent in extents) else None


def _uses(wrapper: str, names: set[str]) -> dict[str, _Use]:
    """How the wrapper launches each kernel and calls each library."""
    uses: dict[str, _Use] = defaultdict(_Use)
    buffers: dict[str, int | None] = {}
    nodes: list[str] = []
    for line in map(str.strip, wrapper.partition("\ndef get_args(")[0].partition("\ndef benchmark_")[0].split("\n")):
        if comment := _NODES.match(line):
            nodes = re.findall(r"\w+", comment[1])
        elif buffer := _BUFFER.match(line):
            buffers[buffer[1] or buffer[3]] = _items(buffer[2] or buffer[4] or "")
        elif alias := re.match(r"(buf\d+) = (\w+)(?:;|$)", line):
            buffers[alias[1]] = buffers.get(alias[2])
        elif (call := _CALL.match(line)) and (call[1] in names or (library := _LIBRARY.fullmatch(call[1]))):
            use = uses[
                call[1] if call[1] in names else f"{library and (library[1] or 'aten')}::{library and library[2]}"
            ]
            use.launches += 1
            use.nodes.update(nodes)
            if call[1] in names:
                use.buffer_items = [
                    buffers.get(name) if name else _items(view) for view, name in _ARGUMENT.findall(call[2])
                ]
            else:
                use.calls[call[1] + "(" + re.sub(r"\b(buf|arg|primals_|[a-z_]+_)\d+(_1)?\b", "_", call[2]) + ")"] += 1
            nodes = []
    return uses


def _origin_finder(origins: tuple[Origin, ...]) -> Callable[[str], Origin | None]:
    waiting: dict[str, deque[Origin]] = defaultdict(deque)
    for origin in origins:
        waiting[origin.name].append(origin)

    def take(name: str) -> Origin | None:
        queue = waiting[re.sub(r"^.*?(?=fused)|_\d+$", "", name)]
        return queue.popleft() if queue else None

    return take


def kernels_of(module: Module) -> list[Kernel]:
    text = module.text
    direction = re.search(r"# AOT ID: \['\d+_(forward|backward|inference)", text)
    graph = direction[1] if direction else None
    found: dict[str, tuple[Language, str]] = {}
    pieces, since = [], 0
    for definition in _DEFINITION.finditer(text):
        found[definition[1]] = "cpp" if definition[2] == "cpp" else "triton", definition[3]
        pieces.append(text[since : definition.start()])
        since = definition.end()
    wrapper = "".join([*pieces, text[since:]])
    pasted: list[tuple[str, Language, str]] = [
        (name, "triton", source) for name, source in triton_source.split_functions(wrapper)
    ]
    pasted += [(match[1], "cpp", match[0]) for match in _PASTED_CPP.finditer(wrapper)]
    for name, language, source in pasted:
        if found.get(name, (language, source))[1].strip() != source.strip():
            name = f"{name}_{len(found)}"
        found[name] = language, source
    uses, origin_of = _uses(wrapper, set(found)), _origin_finder(module.origins)
    kernels = []
    for name, (language, source) in found.items():
        use, origin = uses.get(name, _Use(launches=1)), origin_of(name)
        cleaned, traits = cpp_source.read(source) if language == "cpp" else triton_source.read(source, use.buffer_items)
        nodes = frozenset(use.nodes or (origin.nodes if origin else ()))
        line = origin.lines[0] if origin and origin.lines else None
        kernels.append(Kernel(name, language, cleaned, traits, graph, nodes, use.launches, line))
    for name, use in uses.items():
        if name not in found:
            source = "\n".join(f"{call}  # {count}×" for call, count in sorted(use.calls.items()))
            kernels.append(Kernel(name, "library", source, Traits(), graph, frozenset(use.nodes), use.launches))
    return kernels
