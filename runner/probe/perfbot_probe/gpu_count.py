"""Tell torch how many GPUs there are without starting CUDA's driver, after which no fork could use them.

Many packages ask while they load, as with `torch.cuda.is_available()`. A child process finds the answer.
"""

from __future__ import annotations

import functools
import os
import sys

from perfbot_probe import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FAILED = 255
_replaced: list[tuple[Any, str, Any]] = []
_is_wanted = False


@functools.cache
def _in_a_child(count: Any, _visible: str | None) -> int:
    watching = sys.getprofile()
    sys.setprofile(None)  # what libraries do at a fork is not the script's doing
    pid = hooks.fork()
    if not pid:
        found = _FAILED
        try:
            found = count()
        finally:
            os._exit(found)
    sys.setprofile(watching)
    found = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return found if 0 < found < _FAILED else int(count())  # a child sees none if the driver has been started


def _stand_in(torch: Any) -> None:
    """NVML's count is turned down too, since it leaves the device's files open."""
    real = getattr(torch._C, "_cuda_getDeviceCount", None)
    if not (real and _is_wanted) or _replaced:
        return

    def count() -> int:
        return int(real()) if torch.cuda._initialized else _in_a_child(real, os.environ.get("CUDA_VISIBLE_DEVICES"))

    for owner, name, function in (
        (torch._C, "_cuda_getDeviceCount", count),
        (torch.cuda, "_device_count_nvml", lambda: -1),
    ):
        _replaced.append((owner, name, getattr(owner, name)))
        setattr(owner, name, function)


def start() -> None:
    global _is_wanted
    _is_wanted = True
    hooks.after_import("torch", "shortcuts", _stand_in)


def stop() -> None:
    global _is_wanted
    _is_wanted = False
    while _replaced:
        setattr(*_replaced.pop())
