"""Check a runner's machine. Each check returns what it found, or raises a Problem that holds the remedy."""

import math
import shutil
import threading

from runner.builds.index import index_urls, page
from runner.formats.message import Message
from runner.formats.problem import Problem, never_stop
from runner.formats.settings import RunnerSettings
from runner.formats.text import tail
from runner.runs.budget import Budget
from runner.runs.launcher import Launcher
from runner.runs.workspace import Workspace
from runner.sandboxes.choose import open_sandbox, sandbox_for_builds
from runner.sandboxes.folders import job_folder
from runner.sandboxes.machine import Machine
from runner.sandboxes.sandbox import run_to_end

_LEAST_FREE_BYTES = 5 * 2**30  # two trees of PyTorch, a precompiled header and the kernels of one job
_COMPILE_TIMEOUT_S = 600
_ONE_KERNEL = """python - <<'END'
import torch
device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.ones(8, device=device)
assert torch.compile(lambda x: x * 2 + 1)(x).sum().item() == 24
print(torch.__version__, device)
END"""


def disk(settings: RunnerSettings) -> Message:
    if not shutil.which("git"):
        raise Problem("no_git")
    settings.data_dir.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(settings.data_dir).free) < _LEAST_FREE_BYTES:
        raise Problem("little_disk", free=free, folder=settings.data_dir)
    return Message("disk_ok", free=free, folder=settings.data_dir)


def gpu(settings: RunnerSettings) -> Message:
    machine = Machine(settings.gpus)
    if machine.has_only_an_amd_gpu:
        raise Problem("amd_gpu")
    return Message("gpu_ok", name=machine.name, found=bool(machine.gpus), users=machine.read().gpu_users)


def engine(settings: RunnerSettings) -> Message:
    open_sandbox(settings, Machine(settings.gpus))
    return Message("engine_ok", sandbox=settings.sandbox, image=settings.image)


def packages(settings: RunnerSettings) -> Message:
    """A job would otherwise find out only when it needs a wheel."""
    for url in (urls := index_urls(settings)):
        try:
            is_an_index = any(page(f"{url}/{name}/") for name in ("torch", "pip"))
        except Problem as problem:
            raise Problem(
                "index_does_not_answer", error=problem.message.facts["error"], is_nightly=url != urls[0]
            ) from problem
        if not is_an_index:
            raise Problem("index_does_not_answer", error=None, is_nightly=url != urls[0])
    if settings.build_image:
        sandbox_for_builds(settings, open_sandbox(settings, Machine(settings.gpus)))
    return Message("packages_ok", allowed=len(settings.allowed_packages), has_nightlies=bool(urls[1:]))


def compiling(settings: RunnerSettings) -> Message:
    machine = Machine(settings.gpus)
    try:
        sandbox = open_sandbox(settings, machine)
    except Problem as problem:
        raise Problem("needs_engine") from problem
    with job_folder(settings.data_dir / "jobs", "doctor") as folder:
        space = Workspace(folder, None, None, None)
        env = {
            "TORCHINDUCTOR_CACHE_DIR": str(space.spare.home / "cache"),
            "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",
        }
        launcher = Launcher(sandbox, space, Budget(math.inf, threading.Event()))
        try:
            ended = run_to_end(sandbox, launcher.launch(space.spare, _ONE_KERNEL, _COMPILE_TIMEOUT_S, env), never_stop)
        finally:
            space.clear()
    if ended.ending == "lost":
        raise Problem("sandbox_lacks_python", folder=settings.data_dir)
    if not ended.ok:
        raise Problem("cannot_compile", error=tail(ended.stderr, lines=1) or ended.ending)
    version, device = ended.stdout.split()[-2:]
    if machine.gpus and device != "cuda":
        raise Problem("gpu_not_in_sandbox", version=version, driver=machine.read().gpu_driver)
    return Message("compiling_ok", version=version, device=device)
