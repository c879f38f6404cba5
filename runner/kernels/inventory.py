"""All the kernels of one capture, each with its time and its autotune choice."""

import re
from dataclasses import replace

from runner.kernels.capture import Capture, KernelTime
from runner.kernels.kernel import Kernel
from runner.kernels.libraries import short_name
from runner.kernels.modules import kernels_of
from runner.kernels.ptx import facts_of


def _without_comments(source: str) -> str:
    lines = (re.sub(r"""^([^'"#]*?)\s*#.*""", r"\1", line).rstrip() for line in source.split("\n"))
    return "\n".join(filter(None, lines))


def profiled_names(kernel: Kernel) -> tuple[str, str]:
    """A profile knows a hand-written kernel in a graph by its function's name, without Inductor's number."""
    return kernel.name[:120], re.sub(r"_\d+$", "", kernel.name)


def inventory(capture: Capture) -> list[Kernel]:
    times: dict[tuple[str | None, str], KernelTime] = {}
    for time in capture.profile.kernels if capture.profile else ():
        key = time.graph, short_name(time.name)
        times[key] = time.model_copy(update={"us": time.us + (times[key].us if key in times else 0)})
    kernels, graphs = [], {}
    for module in capture.modules:
        for kernel in kernels_of(module):
            graphs[module.key] = kernel.graph
            keys = ((graph, name) for name in profiled_names(kernel) for graph in (module.key, None))
            found = next((times.pop(key) for key in keys if key in times), None)
            kernel = replace(kernel, tuning=capture.tunings.get(module.key, {}).get(kernel.name))
            kernels.append(replace(kernel, us=found.us, facts=found.facts) if found else kernel)
    known = {name for _, name in times} | {profiled_names(kernel)[1] for kernel in kernels}
    for (graph, name), time in times.items():
        written, launches = capture.handwritten.get(name), max(round(time.launches), 1)
        kernel = Kernel(name, "library", name, graph=graphs.get(graph or ""), source_line=time.line, us=time.us)
        if written:
            kernel = replace(kernel, language="triton", source=_without_comments(written.source))
        facts = time.facts or (facts_of(written) if written else {})
        is_counted = capture.profile and capture.profile.per_call
        kernels.append(replace(kernel, facts=facts, launches=launches if is_counted else 1))
    idle = {name: written for name, written in capture.handwritten.items() if name not in known}
    return kernels + [
        Kernel(name, "triton", _without_comments(written.source), facts=facts_of(written))
        for name, written in idle.items()
    ]
