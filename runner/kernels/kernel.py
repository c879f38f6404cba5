"""A kernel, cleaned of whatever differs between two compiles of the same code."""

import functools
import re
from dataclasses import dataclass, field
from typing import Literal

from runner.kernels.capture import Facts, Tuning

Language = Literal["triton", "cpp", "library"]
TEMPORARY = re.compile(r"(?<![A-Za-z0-9])tmp(?:_acc)?\d+")
ITEM_BYTES = {
    "fp64": 8, "double": 8, "i64": 8, "u64": 8, "int64_t": 8, "float64": 8, "int64": 8,
    "fp16": 2, "bf16": 2, "i16": 2, "int16_t": 2, "at::BFloat16": 2, "at::Half": 2, "bfloat16": 2, "half": 2,
    "float16": 2,
    "i8": 1, "u8": 1, "i1": 1, "u1": 1, "int8_t": 1, "uint8_t": 1, "bool": 1, "int8": 1, "uint8": 1,
}  # fmt: skip


def item_bytes(dtype: str) -> int:
    return ITEM_BYTES.get(dtype, 1 if "fp8" in dtype or "loat8" in dtype else 4)


@dataclass(frozen=True)
class Traits:
    """What the source of one launch does."""

    kind: str = ""  # pointwise, reduction, persistent_reduction, template
    loads: int = 0
    stores: int = 0
    dtypes: frozenset[str] = frozenset()
    sizes: tuple[tuple[str, int], ...] = ()
    read_bytes: int | None = None
    written_bytes: int | None = None
    vector_width: int | None = None
    loop_nests: int = 0
    copies: tuple[int, ...] = ()  # bytes, for each loop nest that only copies
    largest_write: int = 0
    parallel: bool = False


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    language: Language
    source: str
    traits: Traits = field(default_factory=Traits)
    graph: str | None = None  # forward, backward or inference
    nodes: frozenset[str] = frozenset()  # of the model's graph
    launches: int = 1  # in one call
    source_line: str | None = None
    tuning: Tuning | None = None
    facts: Facts = field(default_factory=dict)  # about how it was compiled and launched, and on what
    us: float | None = None

    @functools.cached_property
    def key(self) -> str:
        """The same for the same code, however its temporaries are numbered."""
        numbers: dict[str, str] = {}
        return TEMPORARY.sub(lambda name: numbers.setdefault(name[0], f"t{len(numbers)}"), self.source)

    @functools.cached_property
    def shape(self) -> str:
        """The same for the same code at other sizes. Masks come and go with a size, so they are left out too."""
        text = re.sub(
            r"^(#.*|\s*\w*mask = .*)$|\b(\w+mask|None)\b(?: & \w+mask)*|, other=0\.0", "", self.key, flags=re.M
        )
        return re.sub(r"(?<![\w.])\d+(?![\d.])", "N", text)

    @functools.cached_property
    def operators(self) -> frozenset[str]:
        stem = re.sub(r"^(triton_\w{3}_fused|cpp_fused|triton|extern_kernels|aten)|_\d+$", "", self.name)
        return frozenset(re.findall(r"[a-z][a-z0-9]+", stem))
