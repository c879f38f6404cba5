"""Reuse the bytecode that was installed with a package, which saves the first run of a job many seconds."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_machinery: Any = sys.modules["_frozen_importlib_external"]


def _folders(variable: str) -> list[str]:
    return [folder for folder in os.environ.get(variable, "").split(":") if folder]


def _read_beside_the_source(ours: tuple[str, ...]) -> None:
    """Python ignores a package's own __pycache__ once it is told to keep bytecode elsewhere."""
    elsewhere = _machinery.cache_from_source

    def cache_from_source(path: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(path, str) and not (args or kwargs or sys.flags.optimize or path.startswith(ours)):
            folder, name = os.path.split(path)
            if os.path.exists(installed := f"{folder}/__pycache__/{name[:-3]}.{sys.implementation.cache_tag}.pyc"):
                return installed
        return elsewhere(path, *args, **kwargs)

    _machinery.cache_from_source = cache_from_source


def _borrow_from_the_wheel(roots: list[str], wheel_folders: list[str]) -> None:
    """Most files of an overlay have the same text as the wheel's, so they have the same bytecode too."""
    loader, compile_source = _machinery.SourceFileLoader, _machinery.SourceFileLoader.source_to_code

    def source_to_code(self: Any, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        names = (path[len(root) :] for root in roots if isinstance(path, str) and path.startswith(f"{root}/"))
        for twin in (folder + name for name in names for folder in wheel_folders if not (args or kwargs)):
            if twin != path and os.path.isfile(twin) and self.get_data(twin) == data:
                code = loader(self.name, twin).get_code(self.name)
                sys.modules["_imp"]._fix_co_filename(code, path)
                return code
        return compile_source(self, data, path, *args, **kwargs)

    loader.source_to_code = source_to_code


def install() -> None:
    roots = [os.path.normpath(root) for root in _folders("PB_PATH")]
    _read_beside_the_source(tuple(roots))
    _borrow_from_the_wheel(roots, _folders("PB_WHEEL_FOLDERS"))
