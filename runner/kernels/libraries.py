"""What the name of a library's kernel tells: cuBLAS, CUTLASS, cuDNN, the attention kernels and torch's own."""

import re

from runner.kernels.capture import Facts

_GENERATIONS = {"volta": "sm70", "turing": "sm75", "ampere": "sm80"}
_WITHOUT_TENSOR_CORES = re.compile(r"simt|ffma|_[sd]gemm|^[sd]gemm|gemv|implicit_convolve")
_WITH_TENSOR_CORES = re.compile(
    r"tensorop|tf32|warpgroup|tensor\d|wmma|gmma|[sh](884|1688|16816)|nvjet|flash|fmha|sdpa"
)
_ATTENTION = {
    "cuDNN": "cudnn.*(sdpa|flash|fmha)",
    "FlashAttention": "flash_(fwd|bwd)",
    "memory-efficient": "fmha_cutlass",
}


def short_name(name: str) -> str:
    """A C++ kernel's name runs to a thousand characters. Its function and its functor tell it apart."""
    name = re.sub(r"^void |\(anonymous namespace\)::|at::native::|at::|c10::", "", name)
    if template := re.match(r"cutlass::Kernel\d?<(\w+)>", name):
        return template[1][:120]
    head = re.match(r"(?:[^<(]|(?<= )\()*", name)
    assert head
    inner = re.findall(r"\w*(?:Functor\w*(?:<\w+>)?|_kernel\w*|cutlass_\w+|Ops?\b)", name[head.end() :])
    telling = next((word for word in inner if not word.startswith("gpu_kernel")), None)
    return (f"{head[0]}<{telling}>" if telling else head[0])[:120]


def facts_in(name: str) -> Facts:
    """Only what the name says outright."""
    facts: Facts = {"kernel": (short := short_name(name))}
    if found := re.search(r"(?:(?<![a-z])sm_?|cutlass_)(\d{2,3})(?!\d)|^(volta|turing|ampere)_", short):
        facts["architecture"] = f"sm{found[1]}" if found[1] else _GENERATIONS[found[2]]
    if _WITHOUT_TENSOR_CORES.search(short):
        facts["tensor cores"] = "unused"
    elif _WITH_TENSOR_CORES.search(short):
        facts["tensor cores"] = "used, with TF32" if "tf32" in short else "used"
    if found := re.search(r"align(\d+)", short):
        facts["alignment in elements"] = int(found[1])
    if found := re.search(r"(?:_|tilesize)(\d{2,3}x\d{2,3})(?!\d)", short):
        facts["tile"] = found[1]
    if backend := next((backend for backend, pattern in _ATTENTION.items() if re.search(pattern, short)), None):
        facts["attention backend"] = backend
    if "elementwise_kernel" in short:
        facts["access"] = "vectorized" if short.startswith("vectorized") else "one element at a time"
    return facts
