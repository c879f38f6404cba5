"""Open the sandbox that the settings ask for. There is no falling back from one to the other."""

from runner.formats.settings import RunnerSettings
from runner.sandboxes.folders import is_abandoned
from runner.sandboxes.local import Author, LocalSandbox
from runner.sandboxes.machine import Machine
from runner.sandboxes.sandbox import Sandbox


def open_sandbox(settings: RunnerSettings, machine: Machine, author: Author = "stranger") -> Sandbox:
    if settings.sandbox == "local":
        # CUDA numbers the GPUs in another order than NVML, so they are named by their UUIDs.
        keeps_its_own = author != "stranger" and not settings.gpus and machine.is_first_for_cuda
        return LocalSandbox(settings.python, () if keeps_its_own else machine.uuids, author)
    from runner.sandboxes.container import DockerSandbox  # the SDK takes a while to load

    sandbox = DockerSandbox(settings, machine.gpus)
    sandbox.remove_orphans(lambda name: is_abandoned(settings.data_dir / "jobs" / name))
    return sandbox


def sandbox_for_builds(settings: RunnerSettings, usual: Sandbox) -> Sandbox:
    """Compilers need an image of their own, and no GPU."""
    if settings.sandbox == "local" or not settings.build_image:
        return usual
    from runner.sandboxes.container import DockerSandbox

    return DockerSandbox(settings.model_copy(update={"image": settings.build_image}), ())
