"""Write down the launches of one Triton kernel as source code, with made-up inputs of the same sizes and types."""

from __future__ import annotations

import ast
import functools
import inspect
import re
import textwrap
from typing import Any

from perfbot_probe import autotune, digests, hooks

_MOST_LAUNCHES, _MOST_COPIED = 16, 64
_OF_RUN = ("grid", "warmup")  # the arguments of `run` that are not the kernel's


def _is_jitted(value: Any) -> bool:
    return type(value).__name__ in ("JITFunction", "InterpretedFunction")


def _expression(value: Any, definitions: dict[str, str]) -> str:
    if _is_jitted(value):
        _define(value.__name__, value, definitions)
        return str(value.__name__)
    if type(value).__name__ == "constexpr":
        return f"triton.language.constexpr({_expression(value.value, definitions)})"
    if isinstance(value, tuple):
        return f"({''.join(f'{_expression(one, definitions)}, ' for one in value).rstrip()})"
    return f"float('{value}')" if repr(value) in ("inf", "-inf", "nan") else repr(value)


def _define(name: str, value: Any, definitions: dict[str, str]) -> None:
    """A library's function is imported. One of the project's own is copied, after all that it names."""
    if name in definitions or name == "triton":
        return
    origin = getattr(value.fn if _is_jitted(value) else value, "__module__", None) or ""
    is_a_librarys = callable(value) and re.match(r"(triton|torch)\.(?!_inductor.runtime.compile_tasks)", origin)
    if inspect.ismodule(value):
        if value.__name__.partition(".")[0] not in ("triton", "torch", "math"):
            raise ImportError(f"the script would need {value.__name__}")
        definitions[name] = f"import {value.__name__} as {name}"
    elif is_a_librarys and hasattr(value, "__name__"):
        definitions[name] = f"import {origin}\n{name} = {origin}.{value.__name__}"
    elif _is_jitted(value) and name == value.__name__:
        _define_function(value, definitions)
    else:
        definitions[name] = f"{name} = {_expression(value, definitions)}"


def _define_function(function: Any, definitions: dict[str, str]) -> None:
    scope = {**function.fn.__globals__, **inspect.getclosurevars(function.fn).nonlocals}
    text = getattr(function, "src", None) or textwrap.dedent(inspect.getsource(function.fn))
    text = re.sub(r"\A.*?^(?=def )", "", text, flags=re.DOTALL | re.MULTILINE).rstrip()
    nodes = list(ast.walk(ast.parse(text)))
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    definitions[function.__name__] = ""  # it may call itself
    for name in (node.id for node in nodes if isinstance(node, ast.Name) and node.id in scope and node.id not in own):
        _define(name, scope[name], definitions)
    kept = getattr(function, "do_not_specialize", None)
    del definitions[function.__name__]
    definitions[function.__name__] = f"@triton.jit{f'(do_not_specialize={kept!r})' if kept else ''}\n{text}"


def _made_up(tensor: Any) -> str:
    """Whole numbers may be indices, so they stay in range, and not below 0. A few are copied: they may be offsets."""
    shape, place = tuple(tensor.shape), f'device="{tensor.device.type}"'
    if tensor.is_floating_point():
        return f"torch.randn({shape}, {place}).to({tensor.dtype})"
    if tensor.numel() <= _MOST_COPIED:
        return f"torch.tensor({tensor.tolist()}, {place}, dtype={tensor.dtype})"
    most = int(tensor.max())
    return f"torch.randint({min(max(int(tensor.min()), 0), most)}, {most + 1}, {shape}, {place}).to({tensor.dtype})"


def _input(name: str, tensor: Any, inputs: dict[Any, tuple[str, str]]) -> str:
    """A kernel may reach all of a tensor's storage, and two of its arguments may share one."""
    storage = tensor.untyped_storage()
    count = storage.nbytes() // tensor.element_size()
    is_whole = tensor.is_contiguous() and tensor.numel() == count
    if (key := (storage.data_ptr(), tensor.dtype)) not in inputs:
        inputs[key] = name, _made_up(tensor if is_whole else tensor.detach().as_strided((count,), (1,), 0))
    view = f".as_strided({tuple(tensor.shape)}, {tensor.stride()}, {tensor.storage_offset()})"
    return inputs[key][0] + ("" if is_whole else view)


def _described(function: Any, grid: Any, given: dict[str, Any], doubles: list[str]) -> dict[str, Any]:
    """`doubles` are the numbers that arrived as fp64. In a launch by hand, they would arrive as fp32."""
    definitions: dict[str, str] = {}
    inputs: dict[Any, tuple[str, str]] = {}
    _define_function(function, definitions)
    for name in doubles:
        text, typed = definitions[function.__name__], f"{name}: triton.language.float64"
        definitions[function.__name__] = re.sub(rf"(?<=[(,\s]){name}\b(: *[\w.]+)?", typed, text, count=1)
    arguments = {
        name: _input(name, value, inputs) if digests.is_tensor(value) else _expression(value, definitions)
        for name, value in given.items()
    }
    return {
        "kernel": function.__name__,
        "definitions": definitions,
        "inputs": dict(inputs.values()),
        "grid": [int(size) for size in grid],
        "arguments": arguments,
        "is_on_a_gpu": bool(hooks.cuda_if_started()),
    }


@functools.cache
def _function_of(tuner: Any) -> Any:
    """A kernel from Inductor's cache, or from one of its worker processes, comes without its Python function."""
    return tuner.fn if tuner.fn.fn else tuner._reload_kernel().fn


class _Launches:
    """The latest of each kind, since an autotuner's choice is launched after its candidates."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._seen: dict[str, dict[str, Any]] = {}

    def _note(self, function: Any, grid: Any, given: dict[str, Any], doubles: list[str]) -> None:
        key = repr([grid, *((one.shape, one.stride()) if digests.is_tensor(one) else one for one in given.values())])
        self._seen[key] = self._seen.pop(key, {}) or _described(function, grid, given, doubles)
        self._seen = dict(list(self._seen.items())[-_MOST_LAUNCHES:])
        hooks.facts["launches"] = list(self._seen.values())

    def _note_handwritten(self, function: Any, args: Any, kwargs: dict[str, Any]) -> None:
        given = dict(zip(function.arg_names, args)) | {k: v for k, v in kwargs.items() if k not in _OF_RUN}  # noqa: B905
        defaults = {name: one.default for name, one in inspect.signature(function.fn).parameters.items()}
        grid = kwargs["grid"](defaults | given) if callable(kwargs["grid"]) else kwargs["grid"]
        self._note(function, grid, given, [])

    def _note_generated(self, tuner: Any, args: Any) -> None:
        config, meta = tuner.launchers[0].config, tuner.triton_meta
        args, grid = tuner._interpret_args_grid(args, config)
        names = [one.name for one in tuner.fn.params if not one.is_constexpr]
        constants = {name: value for name, value in meta.get("constants", {}).items() if name not in names}
        given = dict(zip(names, args)) | constants | autotune.choice_of(config)  # noqa: B905
        self._note(_function_of(tuner), grid, given, [name for name in names if meta["signature"].get(name) == "fp64"])

    def on_handwritten(self, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        if function.__name__ == self._name and not kwargs.get("warmup"):
            hooks.attempt("launches", self._note_handwritten, function, args, kwargs)
        return original(function, *args, **kwargs)

    def on_generated(self, original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(tuner, *args, **kwargs)  # it makes the choice
        if self._name in (tuner.inductor_meta.get("kernel_name"), tuner.fn.__name__):
            hooks.attempt("launches", self._note_generated, tuner, args)
        return result


def install(name: str) -> None:
    launches = _Launches(name)
    for module, owner, around in (
        ("triton.runtime.jit", "JITFunction", launches.on_handwritten),
        ("triton.runtime.interpreter", "InterpretedFunction", launches.on_handwritten),
        ("torch._inductor.runtime.triton_heuristics", "CachingAutotuner", launches.on_generated),
    ):
        hooks.wrap_on_import(f"{module}.{owner}.run", "launches", around)
