"""Wait for the repro to import a module, then wrap parts of it. A hook that no longer fits is reported, not fatal."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing typing would cost every measured process milliseconds
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

OUT = os.environ.get("PB_OUT", "")
facts: dict[str, Any] = {}  # what this process has found; saved when it ends
_waiting: dict[str, list[tuple[str, Callable[[Any], None]]]] = {}
_last_steps: list[tuple[str, Callable[[], None]]] = []
_listeners: dict[str, list[Callable[[str, tuple[Any, ...], Any], None]]] = {}  # by audit event
_PID = os.getpid()


def log(*fields: str) -> None:
    """One line, written at once, since a process can end without running its exit handlers."""
    try:
        with open(f"{OUT}/events", "a", encoding="utf-8", errors="replace") as file:
            file.write("\t".join(fields) + "\n")
    except OSError:
        pass


def save(name: str, value: object) -> None:
    import json

    with open(f"{OUT}/{name}.json", "w") as file:
        json.dump(value, file, default=str)


def attempt(feature: str, action: Callable[..., Any], *args: Any) -> Any:
    try:
        return action(*args)
    except Exception as error:
        log("missing", feature, " ".join(f"{type(error).__name__}: {error}".split())[:200])
        return None


def after_import(module: str, feature: str, hook: Callable[[Any], None]) -> None:
    """In a forked run, the module may be there already."""
    if module in sys.modules:
        attempt(feature, hook, sys.modules[module])
    else:
        _waiting.setdefault(module, []).append((feature, hook))


def hide_from_dynamo(*functions: Any) -> None:
    """Dynamo would try to compile any function of ours that starts while a compiled one is running, and its callees."""

    def hide(eval_frame: Any) -> None:
        native = sys.modules["torch._C._dynamo.eval_frame"]
        for function in functions:
            if hasattr(native, "set_code_exec_strategy"):
                skip = native._FrameAction.SKIP
                native.set_code_exec_strategy(function.__code__, native._FrameExecStrategy(skip, skip))
            else:
                eval_frame.skip_code(function.__code__)

    after_import("torch._dynamo.eval_frame", "clocks", hide)


def on_audit(events: tuple[str, ...], listener: Callable[[str, tuple[Any, ...], Any], None]) -> None:
    """The listener is given the event, its arguments and its frame, if any. Its errors stay out of the run.

    All share one hook, since Python calls every hook whenever the probe looks at a frame's code.
    """
    listeners, is_exiting = _listeners, sys.is_finalizing  # the hook outlives the names of this module

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in listeners and not is_exiting():
            for one in listeners[event]:
                attempt(event, one, event, arguments, sys._getframe().f_back)

    if not listeners:
        sys.addaudithook(audit)
        hide_from_dynamo(audit)
    for event in events:
        listeners.setdefault(event, []).append(listener)


def cuda_if_started() -> Any:
    cuda = sys.modules.get("torch.cuda")
    return cuda if cuda and getattr(cuda, "_initialized", False) else None


def has_generated_code() -> bool:
    """Whether Inductor has begun to compile a graph in this process, as opposed to loading one from its cache."""
    phases = getattr(sys.modules.get("torch._dynamo.utils"), "compilation_time_metrics", ())
    return any("GraphLowering." in name for name in phases)


def fork() -> int:
    import warnings  # only a process that forks pays for it

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of threads that libraries started while they loaded
        return os.fork()


def adopt() -> None:
    """Let a forked process speak for its run."""
    global _PID
    _PID = os.getpid()


def at_end(feature: str, step: Callable[[], None]) -> None:
    _last_steps.append((feature, step))


def finish() -> None:
    if os.getpid() != _PID:  # a forked child
        return
    while _last_steps:
        attempt(*_last_steps.pop())
    if facts:
        attempt("results", save, f"process-{_PID}", facts)


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Replace `owner.name` by a function that calls `around(original, *args, **kwargs)`."""
    import functools

    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    is_bound = isinstance(owner, type) and isinstance(owner.__dict__.get(name), (classmethod, staticmethod))
    setattr(owner, name, staticmethod(wrapper) if is_bound else wrapper)


def wrap_on_import(method: str, feature: str, around: Callable[..., Any]) -> None:
    """`method` is written as `module.Class.name`."""
    module, owner, name = method.rsplit(".", 2)
    after_import(module, feature, lambda loaded: wrap(getattr(loaded, owner), name, around))


class Finder:
    """Finds nothing itself. It notes where the packages under test come from, and runs the waiting hooks."""

    def __init__(self, packages: list[str]) -> None:
        self._packages = set(packages)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._packages and name not in _waiting:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is not None and name in self._packages:
            log("import", name, spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
        if spec is not None and name in _waiting and hasattr(spec.loader, "__dict__"):
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_then_hook(module: Any) -> None:
                del loader.exec_module
                execute(module)
                for feature, hook in _waiting.pop(name, ()):
                    attempt(feature, hook, module)

            loader.exec_module = execute_then_hook
        return spec
