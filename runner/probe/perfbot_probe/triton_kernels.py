"""What Triton made of a kernel: its launch settings, its arguments' types, its registers, and its code."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter
from typing import Any

from perfbot_probe import generated, hooks

_MOST_DESCRIBED, _LONGEST_CODE = 60, 1_000_000
is_watching = False
_launched: dict[str, Any] = {}  # by name: the variant that the script last launched itself


def _of_a_launch(kernel: Any) -> dict[str, Any]:
    source, names = kernel.src, kernel.src.fn.arg_names

    def name_of(key: Any) -> str:
        return str(names[key[0]] if isinstance(key, tuple) else names[key] if isinstance(key, int) else key)

    arguments = {name_of(key): str(kind) for key, kind in source.signature.items()}
    attributes = source.attrs if isinstance(source.attrs, dict) else {}
    arguments |= {name_of(key): f"{arguments[name_of(key)]}, multiple of 16" for key in attributes if attributes[key]}
    arguments |= {name_of(key): f"constant {value}"[:80] for key, value in source.constants.items()}
    return {
        "source": source.fn.src,
        "arguments": arguments,
        "warps": kernel.metadata.num_warps,
        "stages": kernel.metadata.num_stages,
        "registers": kernel.n_regs,
        "spills": kernel.n_spills,
        "shared_bytes": kernel.metadata.shared,
    }


def _of_a_tuner(tuner: Any) -> dict[str, Any]:
    """Inductor compiles in other processes, and keeps no more than it needs to launch. Triton's cache has the rest."""
    launcher = tuner.launchers[0]
    arguments = {name: str(kind) for name, kind in tuner.triton_meta["signature"].items()}
    constants = {**tuner.triton_meta.get("constants", {}), **launcher.config.kwargs}
    found = {
        "arguments": arguments | {str(name): f"constant {value}"[:80] for name, value in constants.items()},
        "warps": launcher.config.num_warps,
        "stages": launcher.config.num_stages,
        "registers": launcher.n_regs,
        "spills": launcher.n_spills,
        "shared_bytes": launcher.shared,
    }
    folder = glob.escape(os.path.join(os.environ["TRITON_CACHE_DIR"], launcher.cache_hash))
    for level in ("ptx", "ttgir"):
        for path in glob.glob(f"{folder}/*.{level}"):
            with open(path, errors="replace") as file:
                found[level] = file.read(_LONGEST_CODE)
    return found


def described(launches: list[str]) -> dict[str, Any]:
    """For the kernels that were launched most, given the name of each launch."""
    tuners = {
        tuner.inductor_meta.get("kernel_name", name): tuner for _, name, tuner in generated.tuners() if tuner.launchers
    }
    tuners = {re.sub(r"_\d+$", "", name): tuner for name, tuner in tuners.items()} | tuners
    found: dict[str, Any] = {}
    for name in [name for name, _ in Counter(launches).most_common() if name in {**tuners, **_launched}]:
        if len(found) < _MOST_DESCRIBED and (kernel := _launched.get(name)):
            code = {level: kernel.asm[level][:_LONGEST_CODE] for level in ("ptx", "ttgir") if level in kernel.asm}
            found[name] = {**(hooks.attempt("hand-written Triton", _of_a_launch, kernel) or {}), **code}
        elif len(found) < _MOST_DESCRIBED:
            found[name] = hooks.attempt("instruction counts", _of_a_tuner, tuners[name]) or {}
    return found


def watch_launches() -> None:
    def run(original: Any, *args: Any, **kwargs: Any) -> Any:
        kernel = original(*args, **kwargs)
        if is_watching and hasattr(kernel, "asm"):
            _launched[kernel.name] = kernel
        return kernel

    hooks.wrap_on_import("triton.runtime.jit.JITFunction.run", "hand-written Triton", run)


def _note_if_handwritten(kernel: Any) -> None:
    function = kernel.src.fn
    # A kernel from one of Inductor's worker processes comes without its Python function.
    if function.fn and not (function.fn.__module__ or "").startswith("torch._inductor.runtime"):
        hooks.facts.setdefault("handwritten", {})[kernel.name] = _of_a_launch(kernel)


def watch_loading() -> None:
    def load(original: Any, kernel: Any) -> Any:
        is_new = kernel.module is None
        result = original(kernel)
        if is_new and not re.match(r"triton_([a-z]{3}_fused|$)", kernel.name):
            hooks.attempt("hand-written Triton", _note_if_handwritten, kernel)
        return result

    hooks.wrap_on_import("triton.compiler.compiler.CompiledKernel._init_handles", "hand-written Triton", load)
