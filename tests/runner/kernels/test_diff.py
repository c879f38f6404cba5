import re
from collections import Counter

from benchmarks.scale import many_kernels
from bot.replies.comment import diff_reply
from runner.causes import saved
from runner.kernels.capture import Capture, Compiled, KernelTime, Module, Profile
from tests.support.projects import SAMPLES

OLD_FORMAT = """@triton_heuristics.{kind}(
    size_hints=[4096, 16384],
    triton_meta={{'signature': {{0: '*{dtype}', 1: '*bf16', 2: 'i32', 3: 'i32'}}}},
)
@triton.jit
def triton_red_fused_sum_{number}(in_ptr0, out_ptr0, xnumel, rnumel, XBLOCK : tl.constexpr):
    xnumel = 4096
    rnumel = {size}
    tmp0 = tl.load(in_ptr0 + (r1 + ({size}*x0)), rmask, other=0.0)
    tl.store(out_ptr0 + (x0), tmp0, None)
"""


def diff(workload, after="after"):
    return saved.diff(*(saved.load(SAMPLES / "captures" / workload / side) for side in ("before", after)))


def of_texts(before, after):
    return saved.diff(*(Capture(modules=(Module(text=text),)) for text in (before, after)))


def test_dense_cat_is_six_splits_and_one_retuned_kernel_in_a_short_reply():
    found = diff("dense_cat")
    statuses, reply = Counter(kernel.status for kernel in found.kernels), diff_reply(found)
    assert (statuses["split"], statuses["retuned"], found.cause.kind) == (6, 1, "autotune")
    assert all(
        fact in found.cause.summary
        for fact in ("23.2 µs", "35.8 µs", "XBLOCK 512", "six kernels", "416 MiB", "% of the")
    )
    assert 20 < sum(block.count("\n") for block in re.findall(r"```diff(.*?)```", reply, re.DOTALL)) < 150
    assert "and 5 more like it" in reply and "/cache/" not in reply


def test_the_other_way_round_they_are_fused():
    found = saved.diff(*(saved.load(SAMPLES / "captures/dense_cat" / side) for side in ("after", "before")))
    assert sum(kernel.status == "fused" for kernel in found.kernels) == 6


def test_two_compiles_of_the_same_code_show_no_changed_code():
    assert {kernel.status for kernel in diff("dense_cat", "before_again").kernels} == {"same", "retuned"}


def test_the_same_code_on_more_data_is_the_workload():
    cause = diff("int8_gemv").cause
    assert cause.kind == "workload" and "1.27× the time for 1.30× the data" in cause.summary


def test_a_removed_kernel_is_placed_in_its_graph():
    cause = diff("saved_activation").cause
    assert (
        cause.kind == "kernels"
        and "`triton_poi_fused_sigmoid_0` was removed from the forward graph (128 µs" in cause.summary
    )


def test_pasted_kernels_of_an_old_format_are_compared():
    before = OLD_FORMAT.format(kind="reduction", dtype="i8", number=15, size=11008)
    assert (
        "1.30× the data"
        in of_texts(before, OLD_FORMAT.format(kind="reduction", dtype="i8", number=16, size=14336)).cause.summary
    )
    findings = (
        of_texts(before, OLD_FORMAT.format(kind="persistent_reduction", dtype="fp32", number=3, size=11008))
        .kernels[0]
        .findings
    )
    assert findings == ("a reduction became a persistent reduction", "dtypes `bf16, i8` → `bf16, fp32`")


def test_a_replaced_library_call_is_named():
    nodes = "# Source Nodes: [linear], Original ATen: [aten.mm]\n"
    kernel = OLD_FORMAT.format(kind="reduction", dtype="i8", number=0, size=8)
    found = of_texts(
        f"{nodes}extern_kernels.mm(arg0_1, buf0, out=buf1)", f"{kernel}{nodes}triton_red_fused_sum_0.run(buf0, buf1)"
    )
    assert found.kernels[0].findings == ("the library call `aten::mm` was replaced by generated code",)


def test_hand_written_triton_gets_a_source_diff_and_its_resources():
    def capture(body, registers, us):
        profile = Profile(per_call=False, kernels=(KernelTime(name="mine", us=us, launches=99),))
        return Capture(
            handwritten={"mine": Compiled(source=body, registers=registers, spills=0, shared_bytes=0)},
            profile=profile,
        )

    found = saved.diff(capture("def mine():\n    a", 32, 10), capture("def mine():\n    b", 255, 30))
    assert "-    a\n+    b" in found.kernels[0].diff and "registers 32 → 255" in found.cause.summary


def test_a_new_comment_does_not_change_a_hand_written_kernel():
    def status(before, after):
        sides = (Capture(handwritten={"mine": Compiled(source=source)}) for source in (before, after))
        return saved.diff(*sides).kernels[0].status

    assert status("def mine():\n    a = 1", "def mine():\n    # one\n\n    a = 1  # two") == "same"
    assert status("def mine():\n    asm('mov #1')", "def mine():\n    asm('mov #2')") == "changed"


def test_code_that_changed_at_no_cost_is_not_a_cause():
    profile = Profile(per_call=True, kernels=(KernelTime(name="triton_red_fused_sum_0", us=10, launches=1),))
    sides = (OLD_FORMAT.format(kind="reduction", dtype=dtype, number=0, size=8) for dtype in ("i8", "u8"))
    assert (
        saved.diff(*(Capture(modules=(Module(text=text),), profile=profile) for text in sides)).cause.kind == "unknown"
    )


def test_two_thousand_changed_kernels_are_matched_one_to_one():
    found = saved.diff(many_kernels(2000, changed=False), many_kernels(2000, changed=True))
    assert Counter((k.status, len(k.before), len(k.after)) for k in found.kernels) == {("changed", 1, 1): 2000}


def test_a_copy_loop_that_starts_to_compute_is_a_change_and_no_split():
    kernel = """extern "C" void kernel(const float* in_ptr0, float* out_ptr0)
{
    for(int64_t x0=0; x0<64; x0+=1)
    {
        auto tmp0 = in_ptr0[x0];
        %s
    }
}
"""
    found = of_texts(kernel % "out_ptr0[x0] = tmp0;", kernel % "auto tmp1 = tmp0 * 2;\n        out_ptr0[x0] = tmp1;")
    assert found.kernels[0].status == "changed" and "now computes" in found.cause.summary


def test_a_costly_function_that_a_kernel_starts_to_call_is_named():
    text = OLD_FORMAT.format(kind="reduction", dtype="bf16", number=0, size=4096)
    cubed, powered = (
        text.replace("), tmp0, None", f"), {new}, None") for new in ("tmp0 * tmp0", "libdevice.pow(tmp0, p)")
    )
    assert of_texts(cubed, powered).kernels[0].findings == ("calls of `pow` 0 → 1",)
    twice = powered.replace("pow(tmp0, p)", "pow(libdevice.pow(tmp0, p), q)")
    assert of_texts(powered, twice).kernels[0].findings == ("calls of `pow` 1 → 2",)
