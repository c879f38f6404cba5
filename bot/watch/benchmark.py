"""A watched benchmark: a repro, and all else that is needed to run it again as it once ran."""

import re
from typing import Self

from pydantic import Field

from runner.formats.job import Better, Job, Repro
from runner.formats.problem import Problem
from runner.formats.report import Report, Slowdown
from runner.formats.stored import Document, Migrations, Strict, upgraded

FORMAT = 1
MIGRATIONS: Migrations = {}


class WatchedVariant(Strict):
    """One way to run a benchmark, with a history of its own. The empty variant is the repro as it was written."""

    name: str = ""
    command: str | None = None
    metric: str | None = None


class Benchmark(Strict):
    format: int = FORMAT
    repro: Repro
    variants: tuple[WatchedVariant, ...] = Field(default=(WatchedVariant(),), min_length=1)  # the slow one is last
    metric: str | None = None
    better: Better | None = None
    about_compile_time: bool = False
    timeout_s: float | None = Field(default=None, gt=0)
    gpu: str | None = None  # the label that its runner must have
    slowdown: Slowdown | None = None  # what its thread confirmed

    @classmethod
    def load(cls, document: Document) -> Self:
        return cls.model_validate(upgraded(document, FORMAT, MIGRATIONS))

    @classmethod
    def of_job(cls, job: Job, report: Report, thread: int, gpu: str | None) -> Self:
        job = job.readings[report.reading]
        commands = {variant.label: variant.command for variant in job.variants or ()}  # a report's may be blanked
        variants = [
            WatchedVariant(
                name=build.variant, command=commands.get(build.variant), metric=None if build.command else build.variant
            )
            for build in report.builds
            if build.variant and build.is_printed
        ]
        lead = report.metrics[0] if report.verdict == "slower" else None
        return cls(
            variants=tuple(variants) or (WatchedVariant(),),
            slowdown=Slowdown(thread=thread, metric=lead.name, ratio=lead.cost_ratio) if lead else None,
            gpu=gpu,
            **{key: getattr(job, key) for key in ("repro", "metric", "better", "about_compile_time", "timeout_s")},
        )

    def is_export_of(self, other: "Benchmark") -> bool:
        """Whether it is the same, except perhaps that an import counts as a stranger's code."""
        as_imported = other.repro.model_copy(update={"from_thread": True})
        return self in (other, other.model_copy(update={"repro": as_imported}))


def checked_name(name: str) -> str:
    """A benchmark's name is also that of its folder in an export."""
    if not re.fullmatch(r"\w[\w .+=@,()\[\]-]{0,79}(?<![ .])", name):
        raise Problem("bad_benchmark_name", name=name)
    return name
