"""Python's way in for the probe. An environment's own sitecustomize still runs, and keeps this name."""

import os
import sys


def _run_the_shadowed_one() -> None:
    folder, ours = os.path.dirname(__file__), sys.modules.pop("sitecustomize")
    path = sys.path[:]
    sys.path[:] = [entry for entry in path if entry != folder]
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.path.insert(path.index(folder) if folder in path else 0, folder)
        sys.modules.setdefault("sitecustomize", ours)


try:
    _run_the_shadowed_one()
finally:
    if os.environ.get("PB_MODE"):
        from perfbot_probe import start

        start.start()
