"""Note what a run depended on: the files and modules that it used, and the files and variables that it sought in vain.

They tell whether a change can have run at all, and whether the run saw what the same command sees by hand.
"""

from __future__ import annotations

import atexit
import os
import sys

from perfbot_probe import hooks, places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_PATHS = 50_000

_read: set[str] = set()
_sought: set[str] = set()  # a `*` stands for all that a folder holds, or for any ending of a module's file
_unset: set[str] = set()


def _note(paths: set[str], path: Any, ending: str = "") -> None:
    if isinstance(path, (str, os.PathLike)) and len(paths) < _MOST_PATHS:
        paths.add(os.path.abspath(os.fsdecode(path)) + ending)


def _audit(event: str, arguments: tuple[Any, ...], frame: Any) -> None:
    if event == "open" and not arguments[2] & (os.O_CREAT | os.O_WRONLY):
        # Inductor reads all of torch's source to hash it, which puts no Python file to use.
        if not str(arguments[0]).endswith((".py", ".pyc")) or places.is_called_by_own_code(frame):
            _note(_read, arguments[0])
    elif event != "open" and places.is_called_by_own_code(frame):
        _note(_sought, arguments[0] or ".", "/*")


def _test_path(original: Any, *args: Any, **kwargs: Any) -> Any:
    if not (answer := original(*args, **kwargs)) and args:
        _note(_sought, args[0])
    return answer


def _look_up(original: Any, environ: Any, name: Any) -> Any:
    try:
        return original(environ, name)
    except KeyError:
        if isinstance(name, str) and places.is_called_by_own_code(sys._getframe(1)):
            _unset.add(name)
        raise


class _LastFinder:
    """It is asked only for the modules that nothing else has."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        for folder in path or sys.path:
            _note(_sought, os.path.join(str(folder), name.rpartition(".")[2]), ".*")


def _save() -> None:
    loaded = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    paths = _read | {os.path.abspath(file) for file in (*loaded.values(), *sys.argv[:1]) if isinstance(file, str)}
    absent = {path for path in paths | _sought if not os.path.lexists(path)}
    lines = [
        *(f"used\t{path}" for path in paths - absent if not places.is_standard(path)),
        *(f"sought\t{path}" for path in absent if path.startswith(f"{places.TREE}/")),
        *(f"module\t{name}" for name in loaded if "." not in name),
        *(f"unset\t{name}" for name in list(_unset)),
    ]
    hooks.log("\n".join(lines))


def install() -> None:
    def wrap_tests(owner: Any, *names: str) -> None:
        for name in names:
            hooks.wrap(owner, name, _test_path)

    hooks.on_audit(("open", "os.listdir", "os.scandir"), _audit)
    sys.meta_path.append(_LastFinder())
    hooks.wrap(type(os.environ), "__getitem__", _look_up)
    wrap_tests(os.path, "exists", "isfile", "isdir")
    hooks.after_import(
        "pathlib", "files in use", lambda pathlib: wrap_tests(pathlib.Path, "exists", "is_file", "is_dir")
    )
    hooks.hide_from_dynamo(_test_path, _look_up)
    atexit.register(hooks.attempt, "files in use", _save)
