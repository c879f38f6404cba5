"""Open the sandbox that the settings ask for. There is no falling back from one to the other."""

from runner.formats.settings import RunnerSettings
from runner.sandboxes.folders import is_abandoned
from runner.sandboxes.local import LocalSandbox
from runner.sandboxes.machine import Machine
from runner.sandboxes.sandbox import Sandbox


def open_sandbox(settings: RunnerSettings, machine: Machine, *, own_command: bool) -> Sandbox:
    if settings.sandbox == "local":
        gpus = machine.gpus if settings.gpus or not own_command else ()
        return LocalSandbox(settings.python, gpus, own_command=own_command)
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
