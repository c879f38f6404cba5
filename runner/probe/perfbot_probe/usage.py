"""Note which files of the tree, and which modules, a run used. They tell whether a change can have run at all."""

from __future__ import annotations

import atexit
import os
import sys

from perfbot_probe import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(tree: str) -> None:
    opened: set[str] = set()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        # Inductor reads all of torch's source to hash it. A Python file is in use only when it is imported.
        if event == "open" and isinstance(arguments[0], str) and not arguments[0].endswith((".py", ".pyc")):
            opened.add(os.path.abspath(arguments[0]))

    def save() -> None:
        loaded = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
        paths = opened | {os.path.abspath(file) for file in (*loaded.values(), *sys.argv[:1]) if isinstance(file, str)}
        lines = [f"used\t{path}" for path in paths if path.startswith(f"{tree}/")]
        hooks.log("\n".join([*lines, *(f"module\t{name}" for name in loaded if "." not in name)]))

    sys.addaudithook(audit)
    atexit.register(hooks.attempt, "files in use", save)
