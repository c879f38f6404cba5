"""The docker sandbox: one hardened container per run."""

import os
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import requests
from docker.errors import DockerException, ImageNotFound
from docker.models.containers import Container
from docker.types import DeviceRequest, LogConfig, Mount, Ulimit

from runner.formats.digest import digest
from runner.formats.problem import Check, Problem
from runner.formats.settings import RunnerSettings
from runner.sandboxes.sandbox import GRACE_S, Ending, Exit, Launch, collect, is_disk_full

_NOBODY = "65534:65534"
_OWNER = "perfbot.owner"
_ENGINE_ERRORS = (DockerException, requests.RequestException)
_MOST_PROCESSES = 4096


def _limits() -> dict[str, int]:
    """Never above the runner's own: an engine that is not fully privileged cannot raise them, and fails to start."""
    files, processes = (resource.getrlimit(kind)[1] for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC))
    return {"core": 0, "nofile": min(files, 65536), "nproc": min(processes, 32768) if processes > 0 else 32768}


def user_for(uid: int, gid: int, *, is_rootless: bool) -> str:
    """The runner has to own what a run writes. To a rootless engine, the runner's own user is the container's root."""
    return "0:0" if is_rootless else f"{uid}:{gid}" if uid else _NOBODY


class DockerSandbox:
    isolated = True

    def __init__(self, settings: RunnerSettings, gpus: tuple[str, ...]) -> None:
        self._settings, self._gpus = settings, gpus
        self._site = digest(settings.host_data_dir or settings.data_dir)
        try:
            self._client = docker.from_env()
            self.identity = digest(self._client.images.get(settings.image).id, settings.memory_limit_gb)
            self._is_rootless = "name=rootless" in (self._client.info().get("SecurityOptions") or ())
        except ImageNotFound as error:
            raise Problem("no_image", image=settings.image) from error
        except _ENGINE_ERRORS as error:
            raise Problem("no_engine", error=str(error)) from error

    def remove_orphans(self, is_abandoned: Callable[[str], bool]) -> None:
        """Remove the containers of this data folder whose job no process is working on."""
        with suppress(*_ENGINE_ERRORS):
            for found in self._client.api.containers(all=True, filters={"label": f"{_OWNER}={self._site}"}):
                if is_abandoned(found["Labels"].get("perfbot.job", "")):
                    self._client.api.remove_container(found["Id"], force=True)

    def _mount(self, path: Path, *, read_only: bool, at: str | None = None) -> Mount:
        """A mount's source is a path on the engine's host, which differs when the runner is in a container itself."""
        data, host = self._settings.data_dir, self._settings.host_data_dir
        source = host / path.relative_to(data) if host and path.is_relative_to(data) else path
        return Mount(at or str(path), str(source), type="bind", read_only=read_only)

    def _over_roots_home(self, launch: Launch) -> list[Mount]:
        """An image's /root is closed to others, and root's own `data_dir` lies below it.

        An empty folder takes its place. A tmpfs would not do, since runc gives that the mode of the folder under it.
        """
        if os.getuid() or not any(path.is_relative_to("/root") for path in (launch.probe, *launch.readable)):
            return []
        (empty := launch.probe.with_name("root")).mkdir(exist_ok=True)
        empty.chmod(0o755)
        return [self._mount(empty, read_only=False, at="/root")]

    def _options(self, launch: Launch) -> dict[str, Any]:
        memory = int(self._settings.memory_limit_gb * 2**30)
        if self._settings.gpu_request == "cdi":
            devices = DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={gpu}" for gpu in self._gpus])
        else:
            devices = DeviceRequest(device_ids=list(self._gpus), capabilities=[["gpu"]])
        return {
            "entrypoint": launch.supervised("python3", lifeline=False),
            "command": [],
            "working_dir": str(launch.cwd),
            "environment": {"USER": "perfbot", **launch.env},
            "labels": {_OWNER: self._site, "perfbot.job": launch.probe.parent.name},
            "mounts": [
                *self._over_roots_home(launch),
                *(self._mount(path, read_only=False) for path in launch.writable),
                *(self._mount(path, read_only=True) for path in (launch.probe, *launch.readable)),
            ],
            "device_requests": [devices] if self._gpus else [],
            "user": user_for(os.getuid(), os.getgid(), is_rootless=self._is_rootless),
            "hostname": "localhost",  # torchrun connects to its own name, and with no network no other resolves
            "network_mode": "none",
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "read_only": True,
            "tmpfs": {"/tmp": "rw,exec,nosuid,nodev,size=8g,mode=1777"},  # compiled kernels load from it
            "pids_limit": _MOST_PROCESSES,
            "mem_limit": memory,
            "memswap_limit": memory,
            "shm_size": min(memory // 4, 16 * 2**30),
            "ulimits": [Ulimit(name=name, soft=limit, hard=limit) for name, limit in _limits().items()],
            "log_config": LogConfig(type="none"),  # the supervisor keeps the output, within its limit
            "use_config_proxy": False,
        }

    def start(self, launch: Launch) -> "_Contained":
        with _engine_errors():
            running = _Contained(self._client.containers.create(self._settings.image, **self._options(launch)), launch)
            try:
                running.container.start()
            except BaseException:
                running.close()
                raise
        return running


@contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except _ENGINE_ERRORS as error:
        is_a_mount = "bind source path does not exist" in str(error)
        raise Problem("engine_lacks_data_dir" if is_a_mount else "engine_failed", error=str(error)) from error


class _Contained:
    def __init__(self, container: Container, launch: Launch) -> None:
        self.container, self._out, self._is_removed = container, launch.out, False
        self._deadline = time.monotonic() + launch.timeout_s + GRACE_S

    def has_ended(self) -> bool:
        with _engine_errors():
            self.container.reload()
        return not self.container.attrs["State"]["Running"]

    def wait(self, check: Check) -> Exit:
        ending = self._ending(check)
        self.close()
        return collect(self._out, ending)

    def _ending(self, check: Check) -> Ending | None:
        while True:
            with _engine_errors(), suppress(requests.ReadTimeout, requests.ConnectionError):  # it is still running
                self.container.wait(timeout=1)
            if self.has_ended():
                return "memory" if self.container.attrs["State"].get("OOMKilled") else None
            check()
            if time.monotonic() > self._deadline:
                return "timeout"
            if is_disk_full(self._out):
                return "disk"

    @contextmanager
    def paused(self) -> Iterator[None]:
        with _engine_errors():
            self.container.pause()
        yield
        with _engine_errors():
            self.container.unpause()

    def close(self) -> None:
        if not self._is_removed:
            self._is_removed = True
            with _engine_errors():
                self.container.remove(force=True)
