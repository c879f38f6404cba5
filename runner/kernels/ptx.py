"""The facts of a compiled Triton kernel: how it is launched, what it takes of the GPU, and its instructions by kind."""

import re
from collections import Counter

from runner.kernels.capture import Compiled, Facts

_OPCODE = re.compile(r"(?:^|[{;])\s*(?:@!?%?\w+\s+)?([a-z][a-z0-9]*(?:\.[\w:]+)*)(?=[\s;])(?![^;\n]*:\s*$)", re.M)
_KINDS = {
    "fp64 instructions": r".*\.f64",
    "atomics": r"(atom|red)\.",
    "tensor-core instructions": r"(mma|wmma\.mma|wgmma\.mma|tcgen05\.mma)",
    "asynchronous copies": r"cp\.async(?!.*(commit|wait))",
    "integer divisions": r"(div|rem)\.[su]\d",
    "floating-point divisions": r"(div|rcp)\..*f\d",
    "special-function instructions": r"(ex2|lg2|sin|cos|tanh|r?sqrt)\.",
    "64-bit multiplications": r"(mul|mad)\.(lo|hi)\.[su]64",
    "shared-memory accesses": r"((ld|st)\.shared|ldmatrix|stmatrix)",
    "local-memory accesses": r"(ld|st)\.local",
    "barriers": r"(bar|barrier)\.",
    "shuffles": r"shfl\.",
    "branches": r"bra\b",
    "instructions": r"",
}


def _widths(opcodes: Counter[str], verb: str) -> str:
    """Such as `2 × 128 bits, 1 × 32 bits`, for global memory."""
    bits: Counter[int] = Counter()
    for opcode, count in opcodes.items():
        if found := re.fullmatch(rf"{verb}\.global.*?(?:\.v(\d))?\.[bsuf](\d+)", opcode):
            bits[int(found[1] or 1) * int(found[2])] += count
    return ", ".join(f"{bits[width]} × {width} bits" for width in sorted(bits, reverse=True)) or "none"


def instruction_counts(ptx: str) -> Facts:
    """As they stand in the text, so a loop's body counts once."""
    opcodes = Counter(_OPCODE.findall(re.sub(r"//.*", "", ptx.partition(".section")[0])))
    counts = {kind: sum(n for opcode, n in opcodes.items() if re.match(form, opcode)) for kind, form in _KINDS.items()}
    return {"loads": _widths(opcodes, "ld"), "stores": _widths(opcodes, "st"), **counts}


def facts_of(kernel: Compiled) -> Facts:
    launch = {
        "warps": kernel.warps,
        "stages": kernel.stages,
        "registers": kernel.registers,
        "spills": kernel.spills,
        "shared memory in bytes": kernel.shared_bytes,
    }
    return {
        **{name: value for name, value in launch.items() if value is not None},
        **{f"argument {name}": kind for name, kind in kernel.arguments.items()},
        **(instruction_counts(kernel.ptx) if kernel.ptx else {}),
    }
