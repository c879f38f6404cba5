"""Instruction counts of kernels that Triton compiles for a GPU that this machine need not have."""

import json
import os
import subprocess
import sys

import pytest

from runner.kernels.libraries import facts_in
from runner.kernels.ptx import instruction_counts

KERNELS = """import json, triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def scale(x, factor):
    at = tl.arange(0, 512)
    tl.store(x + at, tl.load(x + at) * factor)

@triton.jit
def gather(x, factor):
    at = tl.arange(0, 512)
    tl.atomic_add(x + at, tl.load(x + at // factor))

@triton.jit
def square(x, factor):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(x + at, tl.dot(tl.load(x + at), tl.load(x + at)))

def ptx(kernel, pointer="*fp32", factor="fp32", aligned=True):
    attributes = {(0,): [["tt.divisibility", 16]]} if aligned else {}
    source = triton.compiler.ASTSource(kernel, {"x": pointer, "factor": factor}, attrs=attributes)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_warps": 4}).asm["ptx"]

print(json.dumps({
    "plain": ptx(scale), "unaligned": ptx(scale, aligned=False), "fp64": ptx(scale, factor="fp64"),
    "gather": ptx(gather, factor="i32"), "square": ptx(square, "*fp16"),
}))
"""


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    """The Makefile keeps Triton apart, so that torch does not load it in every other test."""
    (script := tmp_path_factory.mktemp("triton") / "kernels.py").write_text(KERNELS)
    env = {**os.environ, "PYTHONPATH": f"{sys.prefix}/triton", "TRITON_CACHE_DIR": str(script.parent)}
    texts = json.loads(subprocess.check_output([sys.executable, script], env=env))
    return {name: instruction_counts(text) for name, text in texts.items()}


def test_the_width_of_loads_and_stores_follows_the_alignment(counts):
    assert (counts["plain"]["loads"], counts["plain"]["stores"]) == ("1 × 128 bits", "1 × 128 bits")
    assert (counts["unaligned"]["loads"], counts["unaligned"]["stores"]) == ("4 × 32 bits", "4 × 32 bits")


@pytest.mark.parametrize(
    ("name", "kind", "least"),
    [
        ("fp64", "fp64 instructions", 12),  # to widen, to multiply and to narrow each of four numbers
        ("gather", "atomics", 1),
        ("gather", "integer divisions", 4),
        ("square", "tensor-core instructions", 1),
    ],
)
def test_each_kind_of_instruction_is_counted_only_where_it_is(counts, name, kind, least):
    assert counts[name][kind] >= least and counts["plain"][kind] == 0


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("ampere_sgemm_128x64_nn", {"architecture": "sm80", "tensor cores": "unused", "tile": "128x64"}),
        ("void cutlass::Kernel2<cutlass_80_simt_sgemm_128x32_8x5_nn_align1>(Params)", {"alignment in elements": 1}),
        ("ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_tn", {"tensor cores": "used"}),
        ("fmha_cutlassF_bf16_aligned_64x64_rf_sm80(Params)", {"attention backend": "memory-efficient"}),
        (
            "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64>>(P)",
            {"attention backend": "FlashAttention"},
        ),
    ],
)
def test_a_library_kernels_name_tells_what_it_is(name, facts):
    assert facts.items() <= facts_in(name).items()
