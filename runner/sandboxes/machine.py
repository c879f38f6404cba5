"""The machine under the runs: its GPUs, who else uses it, and how fast it is right now."""

import math
import os
import platform
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pynvml

from runner.formats.problem import Check, Problem
from runner.formats.stored import Frozen
from runner.sandboxes.folders import wait_for_lock

# Readings of a quiet machine agree within about 10%; the two speeds of a shared one lie 1.5 to 2.5 times apart.
_SPEED_TOLERANCE = 1.3
_THROTTLED = 0x8 | 0x20 | 0x40 | 0x80  # NVML's hardware slowdown, two thermal reasons and the power brake
_NO_GPU = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED, pynvml.NVML_ERROR_INVALID_ARGUMENT)
_ROCM_DEVICE = Path("/dev/kfd")
_WIDEST, _SPARE_BYTES = 15, 2**30
_CORES_TO_PIN = 8  # with fewer, giving one up would change what a threaded benchmark measures


class Conditions(Frozen):
    loop_us: float
    load: float = 0
    gpu_users: int = 0
    gpu_throttled: bool = False
    gpu_clock_mhz: int | None = None
    gpu_celsius: int | None = None
    gpu_driver: str | None = None


def speed_tolerance(expected: float) -> float:
    """A change of the machine's speed is harmless beside an effect, in logs, that is more than twice as large."""
    return max(_SPEED_TOLERANCE, math.exp(abs(expected) / 2))


def is_disturbed(readings: tuple[Conditions, ...], expected: float = 0) -> bool:
    """Whether the machine changed between readings taken before and after some runs."""
    loops = [reading.loop_us for reading in readings]
    changed = len({reading.gpu_users for reading in readings}) > 1 or max(loops) > speed_tolerance(expected) * min(
        loops
    )
    return changed or any(reading.gpu_throttled for reading in readings)


def _loop_us() -> float:
    times = []
    for _ in range(5):
        started, total = time.perf_counter_ns(), 0
        for step in range(6000):
            total += step * step
        times.append(time.perf_counter_ns() - started)
    return sorted(times)[1] / 1e3


def _has_an_nvidia_card() -> bool:
    return any(path.read_text().strip() == "0x10de" for path in Path("/sys/bus/pci/devices").glob("*/vendor"))


def _handle(gpu: str) -> Any:
    return pynvml.nvmlDeviceGetHandleByIndex(int(gpu)) if gpu.isdigit() else pynvml.nvmlDeviceGetHandleByUUID(gpu)


class Machine:
    def __init__(self, wanted: tuple[str, ...]) -> None:
        """`wanted` are indexes or UUIDs. By default it is the first visible GPU, if there is one."""
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
        visible = visible if re.match(r"\d|GPU-|MIG-", visible) else ""  # anything else hides them all from CUDA
        self.gpus: tuple[str, ...] = wanted or ((visible,) if visible else ())
        try:
            if self.gpus:
                pynvml.nvmlInit()
            self._handles = [_handle(gpu) for gpu in self.gpus]
        except pynvml.NVMLError as error:
            if wanted:
                raise Problem("no_gpu", gpus=wanted, error=str(error)) from error
            if error.value not in _NO_GPU or (
                error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED and _has_an_nvidia_card()
            ):
                raise Problem("gpu_driver_failed", error=str(error)) from error
            self.gpus, self._handles = (), []

    @property
    def name(self) -> str:
        if self._handles:
            return str(pynvml.nvmlDeviceGetName(self._handles[0]))
        cpuinfo = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
        return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"

    @property
    def uuids(self) -> tuple[str, ...]:
        return tuple(pynvml.nvmlDeviceGetUUID(handle) for handle in self._handles)

    @property
    def is_first_for_cuda(self) -> bool:
        """CUDA puts the fastest GPU first, so only among likes is its order sure to be NVML's."""
        count = pynvml.nvmlDeviceGetCount() if self._handles else 0
        return len({pynvml.nvmlDeviceGetName(_handle(str(index))) for index in range(count)}) <= 1

    @property
    def has_only_an_amd_gpu(self) -> bool:
        return not self.gpus and _ROCM_DEVICE.exists()

    @property
    def cores(self) -> tuple[int, ...]:
        """This GPU's share of the cores, less the first, which is left to the runner. Empty where there are few."""
        allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        count = pynvml.nvmlDeviceGetCount() if self._handles else 1
        if (share := len(allowed) // count) < _CORES_TO_PIN:
            return ()
        indexes = [pynvml.nvmlDeviceGetIndex(handle) for handle in self._handles] or [0]
        return tuple(core for index in indexes for core in allowed[index * share + 1 : (index + 1) * share])

    def has_room_for(self, host_bytes: float, device_bytes: float) -> bool:
        available = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
        try:
            free_on_gpus = [pynvml.nvmlDeviceGetMemoryInfo(handle).free for handle in self._handles]
        except pynvml.NVMLError:  # it shares the host's memory, or is a partition that does not tell
            free_on_gpus, host_bytes = [], host_bytes + device_bytes
        return bool(
            available and host_bytes < int(available[1]) * 1024 and all(device_bytes < free for free in free_on_gpus)
        )

    @property
    def width(self) -> int:
        """How many untimed runs may be made side by side."""
        return min(len(self.cores or os.sched_getaffinity(0)), _WIDEST)

    @property
    def is_short_of_memory(self) -> bool:
        return not self.has_room_for(_SPARE_BYTES, _SPARE_BYTES)

    def read(self) -> Conditions:
        gpu: dict[str, Any] = {}
        for handle in self._handles[:1]:
            with suppress(pynvml.NVMLError):
                gpu["gpu_driver"] = pynvml.nvmlSystemGetDriverVersion()
                gpu["gpu_users"] = len(pynvml.nvmlDeviceGetComputeRunningProcesses(handle))
                gpu["gpu_clock_mhz"] = pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_SM)
                gpu["gpu_celsius"] = pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU)
                gpu["gpu_throttled"] = bool(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle) & _THROTTLED)
        return Conditions(loop_us=_loop_us(), load=os.getloadavg()[0] / (os.cpu_count() or 1), **gpu)

    @contextmanager
    def reserved(self, on_wait: Check) -> Iterator[None]:
        """Hold this machine's lock on each GPU, so that no other perfbot uses it meanwhile."""
        with ExitStack() as stack:
            for uuid in sorted(self.uuids):
                path = Path(tempfile.gettempdir(), f"perfbot-{uuid}.lock")
                lock = os.open(path, os.O_RDONLY | (0 if path.exists() else os.O_CREAT), 0o644)
                stack.callback(os.close, lock)
                wait_for_lock(lock, on_wait)
            yield
