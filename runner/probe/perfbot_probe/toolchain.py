"""Pay for the C++ toolchain's set-up once, not in every process, and keep its cost out of the compile time."""

from __future__ import annotations

import os
from time import perf_counter

from perfbot_probe import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = os.environ.get("PB_TOOLCHAIN", "")
set_up_s = [0.0]


def as_set_up(original: Any, *args: Any, **kwargs: Any) -> Any:
    before_s, started = set_up_s[0], perf_counter()
    try:
        return original(*args, **kwargs)
    finally:
        set_up_s[0] = before_s + perf_counter() - started


def _real_include_path(cpp_extension: Any) -> None:
    """An overlay links `torch/include`. Each new path to it would build another precompiled header of 149 MB."""
    include = os.path.join(cpp_extension._TORCH_PATH, "include")
    if os.path.islink(include):
        cpp_extension._TORCH_PATH = os.path.dirname(os.path.realpath(include))
        cpp_extension.TORCH_LIB_PATH = os.path.realpath(cpp_extension.TORCH_LIB_PATH)


def _header_checked_once(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Inductor preprocesses the header in each process, to see if it changed. One parent's forks have the same."""
    import hashlib
    from contextlib import suppress

    note = os.path.join(hooks.OUT, f"header-{hashlib.sha256(f'{args} {kwargs}'.encode()).hexdigest()[:20]}")
    if os.path.exists(note) and not os.environ.get("PB_WHOLE_PROCESS"):
        return os.readlink(note)
    path = as_set_up(original, *args, **kwargs)
    with suppress(OSError):
        os.symlink(path, note)
    return path


def _shared_headers(codecache: Any) -> None:
    if hasattr(codecache, "_precompile_header"):
        codecache._HEADER_DIR = os.path.join(FOLDER, "headers")
        codecache._HEADER_LOCK_DIR = os.path.join(FOLDER, "headers", "locks")
        hooks.wrap(codecache, "_precompile_header", _header_checked_once)


def _remembered_vector_checks(module: Any) -> None:
    """Inductor tries each vector instruction set in a child process that imports torch: seconds in every run."""
    import hashlib

    with open(module.__file__, "rb") as file:
        version = hashlib.sha256(file.read() + os.environ.get("CXX", "").encode()).hexdigest()

    def check(original: Any, isa: Any, code: str) -> bool:
        key = hashlib.sha256(f"{version} {type(isa).__name__} {isa.build_arch_flags()} {code}".encode()).hexdigest()
        passed = os.path.join(FOLDER, f"isa-{key[:20]}")
        if os.path.exists(passed) and not os.environ.get("PB_WHOLE_PROCESS"):
            return True
        os.environ["PB_HELPER"] = "1"
        try:
            works = bool(as_set_up(original, isa, code))
        finally:
            del os.environ["PB_HELPER"]
        if works:  # a failure may be a passing one, so it is never remembered
            open(passed, "w").close()
        return works

    hooks.wrap(module.VecISA, "check_build", check)


def install() -> None:
    hooks.after_import("torch.utils.cpp_extension", "shared toolchain", _real_include_path)
    hooks.after_import("torch._inductor.codecache", "shared toolchain", _shared_headers)
    hooks.after_import("torch._inductor.cpu_vec_isa", "shared toolchain", _remembered_vector_checks)
