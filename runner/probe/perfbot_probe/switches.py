"""Note the switches that a run reads, and make one setting hold for a run."""

from __future__ import annotations

import functools
import os
import sys

from perfbot_probe import compiling, hooks, places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONFIGS = ("torch._dynamo.config", "torch._inductor.config", "torch._functorch.config")
_PLAIN = (bool, int, float, str, type(None))
_SETTERS = ("set_num_threads", "set_float32_matmul_precision")
_MOST = 2000
_read: dict[str, dict[str, Any]] = {}
_changed: set[str] = set()  # by the measured code


def _note(kind: str, name: str, value: Any, default: Any, frame: Any) -> None:
    if name not in _read and len(_read) < _MOST and isinstance(value, _PLAIN) and isinstance(default, _PLAIN):
        _read[name] = {"kind": kind, "name": name, "value": value, "default": default}
    if name in _read and frame and len(files := _read[name].setdefault("files", [])) < 5:
        files += [frame.f_code.co_filename] * (frame.f_code.co_filename not in files)


def _watch_configs(module: Any) -> None:
    """The cache's key reads nearly all of them, from that module itself."""
    real = module.ConfigModule.__getattr__

    def read(config: Any, name: str) -> Any:
        value, frame = real(config, name), sys._getframe(1)
        frame = frame.f_back if frame.f_code.co_name == "__getattr__" and frame.f_back else frame
        if config.__name__ in _CONFIGS and frame.f_code.co_filename != module.__file__:
            _note("config", f"{config.__name__}.{name}", value, config._config[name].default, frame)
        return value

    def write(original: Any, config: Any, name: str, value: Any) -> None:
        original(config, name, value)
        frame: Any = sys._getframe(1)
        while frame and (places.is_probe(file := frame.f_code.co_filename) or file == module.__file__):
            frame = frame.f_back
        if config.__name__ in _CONFIGS and name in config._config and places.is_called_by_own_code(frame):
            _changed.add(f"{config.__name__}.{name}")

    module.ConfigModule.__getattr__ = read
    hooks.wrap(module.ConfigModule, "__setattr__", write)
    hooks.hide_from_dynamo(read)


def _watch_variables() -> None:
    """Those of the script itself say what to measure. Values stay here, unless they only say yes or no."""

    def get(original: Any, environ: Any, name: Any, default: Any = None) -> Any:
        value, frame = original(environ, name, default), sys._getframe(2)
        frame = frame.f_back if frame.f_code.co_name == "getenv" and frame.f_back else frame
        is_a_flag = value is None or str(value).lower() in ("", "0", "1", "true", "false", "on", "off", "yes", "no")
        is_a_package = frame.f_globals.get("__name__") != "__main__" and not places.is_library(frame.f_code.co_filename)
        if is_a_flag and isinstance(name, str) and is_a_package:
            _note("variable", name, value, None, frame)
        return value

    hooks.wrap(type(os.environ), "get", get)


def _launch(original: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
    compiled = original(kernel, *args, **kwargs)
    for name in ("num_warps", "num_stages") if hasattr(compiled, "metadata") else ():
        _note("launch", f"{kernel.fn.__name__}.{name}", getattr(compiled.metadata, name), None, None)
    return compiled


def _save() -> None:
    if (torch := sys.modules.get("torch")) and hasattr(torch, "get_num_threads"):
        _note("threads", "threads", torch.get_num_threads(), len(os.sched_getaffinity(0)), None)
    hooks.facts["switches"] = [{**one, "is_changed": name in _changed} for name, one in _read.items()]


def watch() -> None:
    hooks.at_end("switches", _save)
    hooks.after_import("torch.utils._config_module", "switches", _watch_configs)
    hooks.wrap_on_import("triton.runtime.jit.JITFunction.run", "switches", _launch)
    _watch_variables()


def _with_launch(name: str, options: dict[str, int], original: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
    return original(kernel, *args, **(kwargs | options if kernel.fn.__name__ == name else kwargs))


def _execute(code: str) -> None:
    exec(code, {"torch": sys.modules["torch"], "functools": functools})


def _once_torch_is_there(torch: Any, code: str) -> None:
    _execute(code)
    for name in (name for name in _SETTERS if name in code):  # the script's own call would undo it
        setattr(torch, name, lambda *_: None)


def apply(settings: list[dict[str, Any]]) -> None:
    """The compiler's are made anew before each compile, in case the measured code has set them since."""
    for setting in settings:
        if setting["kind"] == "launch":
            kernel, _, option = setting["name"].rpartition(".")
            around = functools.partial(_with_launch, kernel, {option: setting["value"]})
            hooks.wrap_on_import("triton.runtime.jit.JITFunction.run", "setting", around)
        elif setting["kind"] == "config":
            execute = functools.partial(
                _execute, f"import {setting['name'].rpartition('.config.')[0]}.config\n{setting['line']}"
            )
            compiling.watch("setting", execute, lambda: None)
        elif setting["kind"] != "variable":
            hooks.after_import("torch", "setting", functools.partial(_once_torch_is_there, code=setting["line"]))
