"""Whose fault a failure is."""

from typing import Literal

from runner.formats.message import Message

Fault = Literal["repro", "request", "build", "machine", "perfbot"]

# By the key of the failure's sentence.
KEYS: dict[Fault, tuple[str, ...]] = {
    "repro": (
        "metric_is_zero", "labels_not_found", "no_common_benchmark",
        "output_too_large", "too_many_values", "killed_its_runners",
    ),
    "build": (
        "build_failed", "bad_built_wheel", "does_not_fit", "install_failed", "new_submodules", "transplant_collides",
    ),
    "machine": (
        "amd_gpu", "cannot_fetch", "disk_full", "engine_failed", "engine_lacks_data_dir", "git_failed",
        "github_unreachable", "gpu_driver_failed", "index_unreachable", "no_database", "no_engine", "no_git", "no_gpu",
        "no_image", "no_python", "no_runner", "program_timed_out", "run_disk", "run_lost", "runner_os_error",
        "survey_failed", "too_few_gpus",
    ),
    "perfbot": ("bad_report", "runner_bug", "unknown_format", "unreadable_job"),
}  # fmt: skip


def kind_of(failure: Message, otherwise: Fault) -> Fault:
    if failure.facts.get("needs_gpu") or failure.facts.get("needs_toolkit"):
        return "machine"
    return next((kind for kind, keys in KEYS.items() if failure.key in keys), otherwise)
