"""Shorten a forked run's exit, which with torch loaded spends over a second on freeing objects one by one."""

from __future__ import annotations

import gc
import sys

_LARGE = ("torch", "triton", "sympy", "mpmath", "networkx", "numpy")

is_wanted = False


def skip_the_libraries() -> None:
    """It has to be the last exit handler. A fresh process keeps the exit that it has anywhere else.

    Python goes on to empty each module of `sys.modules` that is still alive. So the large libraries are taken out of
    there, and the rest are kept alive, which closes the files that the script left open.
    """
    if not is_wanted:
        return
    kept: list[object] = list(sys.modules.values())
    kept.append(kept)  # a frozen cycle is never freed
    for name in [name for name in list(sys.modules) if name.partition(".")[0] in _LARGE]:
        del sys.modules[name]
    gc.freeze()
