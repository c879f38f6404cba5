"""Use the bytecode that was installed with a package. Python ignores it once it is told to keep bytecode elsewhere."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    machinery: Any = sys.modules["_frozen_importlib_external"]
    elsewhere, ours = machinery.cache_from_source, tuple(filter(None, os.environ.get("PB_PATH", "").split(":")))

    def cache_from_source(path: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(path, str) and not (args or kwargs or sys.flags.optimize or path.startswith(ours)):
            folder, name = os.path.split(path)
            if os.path.exists(installed := f"{folder}/__pycache__/{name[:-3]}.{sys.implementation.cache_tag}.pyc"):
                return installed
        return elsewhere(path, *args, **kwargs)

    machinery.cache_from_source = cache_from_source
