"""Write a script that runs one Triton kernel as each side launched it, and prints both times."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from runner.formats.problem import SIDES
from runner.kernels.capture import KernelLaunch

_GPU_CLOCK = 'triton.testing.do_bench(launch, return_mode="median")'
_CPU_CLOCK = "1000 * timeit.timeit(launch, number=1)"
_FRAME = """import statistics
import torch
import triton
{imports}

{definitions}{sides}

torch.manual_seed(0)
launches = {{"before": before(), "after": after()}}
rounds = [{{side: {clock} for side, launch in launches.items()}} for _ in range(3)]
for side in launches:
    print(f"{{side}}: {{statistics.median(times[side] for times in rounds):.5f}} ms")
"""


@dataclass(frozen=True)
class SlowKernel:
    """The Triton kernel that holds most of a loss, with its name, its grid and its warps on each side."""

    names: tuple[str, ...]
    grids: tuple[tuple[int, ...], ...]
    warps: tuple[int, ...]
    ratio: float  # of its times for one launch


def _naming(names: set[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, names)) or '(?!)'})\b")


def _differing(before: dict[str, str], after: dict[str, str]) -> set[str]:
    """The names that stand for something else on each side, and those that use them."""
    shared = before.keys() & after.keys()
    found = {name for name in shared if before[name] != after[name]}
    while users := {name for name in shared - found if _naming(found).search(after[name])}:
        found |= users
    return found


def _renamed(launch: KernelLaunch, names: set[str], side: str) -> KernelLaunch:
    def renamed(text: str) -> str:
        return _naming(names).sub(rf"\g<0>_{side}", text)

    return launch.model_copy(
        update={
            "kernel": renamed(launch.kernel),
            "definitions": {renamed(name): renamed(text) for name, text in launch.definitions.items()},
            "arguments": {name: renamed(text) for name, text in launch.arguments.items()},
        }
    )


def _function(launch: KernelLaunch, side: str) -> str:
    inputs = "".join(f"    {name} = {text}\n" for name, text in launch.inputs.items())
    arguments = "".join(f"        {name}={text},\n" for name, text in launch.arguments.items())
    return f"def {side}():\n{inputs}    return lambda: {launch.kernel}[{launch.grid}](\n{arguments}    )\n"


def script_of(launches: Sequence[KernelLaunch]) -> str:
    """What both sides share stands once."""
    names = _differing(launches[0].definitions, launches[1].definitions)
    before, after = (_renamed(launch, names, side) for launch, side in zip(launches, SIDES, strict=True))
    texts = (before.definitions | after.definitions).values()
    imports = [*["import timeit"] * (not after.is_on_a_gpu), *(text for text in texts if text.startswith("import "))]
    return _FRAME.format(
        imports="".join(f"{text}\n" for text in imports),
        definitions="".join(f"{text}\n\n\n" for text in texts if text not in imports),
        sides="\n\n".join(map(_function, (before, after), SIDES)),
        clock=_GPU_CLOCK if after.is_on_a_gpu else _CPU_CLOCK,
    )
