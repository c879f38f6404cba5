"""Whether two captures hold the same generated code."""

import re

from runner.formats.digest import digest
from runner.kernels.capture import Capture
from runner.kernels.inventory import inventory
from runner.kernels.modules import kernels_of

_ALLOCATION = re.compile(r"empty_strided\w*(\(\(.*)")


def fingerprint(capture: Capture, graphs: int) -> str:
    """Of the first `graphs` modules: their kernels, how often each is launched, and the layouts of their buffers."""
    modules = capture.modules[:graphs]
    kernels = [sorted((kernel.key, kernel.launches) for kernel in kernels_of(module)) for module in modules]
    return digest(kernels, [sorted(_ALLOCATION.findall(module.text)) for module in modules])


def tuned_kernels_differ(before: Capture, after: Capture) -> bool:
    """Whether a kernel that was chosen or tuned by benchmark runs on one side only, or with another choice."""

    def tuned(capture: Capture) -> set[tuple[str, str]]:
        kernels = inventory(capture)
        was_tuned = (k for k in kernels if k.tuning and (len(k.tuning.candidates) > 1 or k.traits.kind == "template"))
        return {(kernel.key, str(kernel.tuning)) for kernel in was_tuned}

    return tuned(before) != tuned(after) or before.pins != after.pins


def code_differs(one: Capture, other: Capture) -> bool:
    graphs = max(len(one.modules), len(other.modules))
    return fingerprint(one, graphs) != fingerprint(other, graphs)


def run_the_same_kernels(one: Capture, other: Capture) -> bool:
    """Generated and hand-written ones alike, and with the same choices of the autotuner."""
    return one.handwritten == other.handwritten and not code_differs(one, other) and _choices(one) == _choices(other)


def _choices(capture: Capture) -> set[tuple[str, str]]:
    return {(kernel.key, str(kernel.tuning.choice)) for kernel in inventory(capture) if kernel.tuning}
