"""An operator's arguments, from the form that torch's profiler gives them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from runner.kernels.capture import Facts

_TYPES = {
    "float": "float32", "double": "float64", "c10::Half": "float16", "c10::BFloat16": "bfloat16", "long int": "int64",
    "int": "int32", "short int": "int16", "signed char": "int8", "unsigned char": "uint8",
}  # fmt: skip
_NO_TENSORS = ("", "Scalar", "ScalarList", "GenericList")
_MOST_TENSORS = 6


def _are_numbers(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, int) for value in values)


def _is_contiguous(sizes: Sequence[int], strides: Sequence[int]) -> bool:
    step = 1
    for size, stride in zip(reversed(sizes), reversed(strides), strict=False):
        if size > 1 and stride != step:
            return False
        step *= size
    return True


def _counted(texts: Sequence[str]) -> str:
    runs = [(text, len(list(same))) for text, same in itertools.groupby(texts)]
    return ", ".join(text if count == 1 else f"{count} × {text}" for text, count in runs[:_MOST_TENSORS])


def facts_of_inputs(arguments: Mapping[str, Any]) -> Facts:
    columns = (arguments.get(key) for key in ("Input type", "Input Dims", "Input Strides", "Concrete Inputs"))
    tensors, strides, others = list[str](), list[str](), list[str]()
    for kind, sizes, steps, value in itertools.zip_longest(*(c if isinstance(c, list) else [] for c in columns)):
        if kind == "TensorList" and isinstance(sizes, list):
            tensors += map(str, sizes) if sizes else ["a long list"]
        elif kind not in _NO_TENSORS and _are_numbers(sizes):
            tensors.append(f"{_TYPES.get(str(kind), str(kind).removeprefix('c10::'))}{sizes}")
            strides.append(str(steps) if _are_numbers(steps) and not _is_contiguous(sizes, steps) else "contiguous")
        elif value:
            others.append(str(value))
    facts = {"inputs": _counted(tensors), "other arguments": ", ".join(others)}
    facts["strides"] = (
        ", ".join(strides[:_MOST_TENSORS]) if {*strides} - {"contiguous"} else "contiguous" * bool(strides)
    )
    return {name: text[:200] for name, text in facts.items() if text}
