"""All the kernels of one capture, each with its time and its autotune choice."""

import re
from dataclasses import replace

from runner.kernels.capture import Capture, Handwritten, KernelTime, Profile
from runner.kernels.kernel import Kernel, Language
from runner.kernels.loops import CACHE_FLUSH
from runner.kernels.modules import kernels_of

_RARE = 0.05  # of the busiest kernel's launches; rarer ones belong to the script's set-up


def short_name(name: str) -> str:
    """A C++ kernel's name runs to a thousand characters. Its function and its functor tell it apart."""
    name = re.sub(r"^void |\(anonymous namespace\)::|at::native::|at::|c10::", "", name)
    head = re.match(r"(?:[^<(]|(?<= )\()*", name)
    assert head
    inner = re.search(r"\w*(?:Functor\w*(?:<\w+>)?|_kernel\w*|cutlass_\w+|Ops?\b)", name[head.end() :])
    return (f"{head[0]}<{inner[0]}>" if inner else head[0])[:120]


def steady_kernels(profile: Profile) -> list[KernelTime]:
    if profile.per_call:
        return list(profile.kernels)
    kernels = [kernel for kernel in profile.kernels if CACHE_FLUSH not in kernel.name]
    most = max((kernel.launches for kernel in kernels), default=0)
    return [kernel for kernel in kernels if kernel.launches >= max(3, most * _RARE)]


def _without_comments(written: Handwritten) -> Handwritten:
    lines = (re.sub(r"""^([^'"#]*?)\s*#.*""", r"\1", line).rstrip() for line in written.source.split("\n"))
    return written.model_copy(update={"source": "\n".join(filter(None, lines))})


def inventory(capture: Capture) -> list[Kernel]:
    handwritten = {name: _without_comments(written) for name, written in capture.handwritten.items()}
    times: dict[tuple[str | None, str], KernelTime] = {}
    for time in steady_kernels(capture.profile) if capture.profile else ():
        key = time.graph, short_name(time.name)
        times[key] = time.model_copy(update={"us": time.us + (times[key].us if key in times else 0)})
    kernels, graphs = [], {}
    for module in capture.modules:
        for kernel in kernels_of(module):
            graphs[module.key] = kernel.graph
            # The profile knows a hand-written kernel by its function's name, without Inductor's number.
            names = (kernel.name[:120], re.sub(r"_\d+$", "", kernel.name))
            key = next(
                (key for name in names for key in ((module.key, name), (None, name)) if key in times), (None, "")
            )
            found = times.pop(key, None)
            tuning = capture.tunings.get(module.key, {}).get(kernel.name)
            source = (
                kernel.source + "".join(f"\n# runs {short_name(part)}" for part in found.parts)
                if found and kernel.language == "library"
                else kernel.source
            )
            kernels.append(replace(kernel, source=source, us=found.us if found else None, tuning=tuning))
    launched = set()
    for (graph, name), time in times.items():
        written = handwritten.get(name)
        source = (
            written.source if written else "\n".join([name, *(f"# runs {short_name(part)}" for part in time.parts)])
        )
        language: Language = "triton" if written else "library"
        launched.add(name)
        kernels.append(Kernel(name, language, source, graph=graphs.get(graph or ""), resources=written, us=time.us))
    known = launched | {re.sub(r"_\d+$", "", kernel.name) for kernel in kernels}
    idle = {name: written for name, written in handwritten.items() if name not in known}
    return kernels + [Kernel(name, "triton", written.source, resources=written) for name, written in idle.items()]
