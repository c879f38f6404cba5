"""The runners as the bot sees them, and which of their queues a job should go to."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError

from runner.formats.events import Progress
from runner.formats.job import Repro
from runner.queue.connection import labels_of, runners
from runner.repros.localise import gpus_needed, mentions_gpu


@dataclass(frozen=True)
class Runner:
    name: str
    queue: str
    machine: str
    gpus: int
    job: str | None
    progress: Any
    is_alive: bool
    has_left: bool

    @property
    def labels(self) -> list[str]:
        return labels_of(self.queue)

    def fits(self, label: str | None, gpus: int) -> bool:
        return self.gpus >= gpus and (label is None or label.lower() in self.labels)


class Fleet:
    """A runner is alive while its beat keeps changing. No two clocks are compared, so none has to be right."""

    def __init__(self, engine: sa.Engine, lease_s: float) -> None:
        self._engine, self._lease_s = engine, lease_s
        self._changed: dict[str, tuple[int | None, float]] = {}
        self._looked = 0.0
        self.runners: list[Runner] = []

    def refresh(self) -> None:
        with self._engine.connect() as db:
            rows = db.execute(runners.select().order_by(runners.c.name)).all()
        now = time.monotonic()
        if now - self._looked > self._lease_s / 2:  # the database or the bot was away, and runners could not be heard
            self._changed.clear()
        self._looked = now
        for row in rows:
            if row.name not in self._changed or self._changed[row.name][0] != row.beat:
                self._changed[row.name] = row.beat, now
        self.runners = [
            Runner(
                row.name,
                row.queue,
                row.machine,
                row.gpus,
                row.job,
                row.progress,
                row.beat is not None and not self.is_silent(row.name),
                row.beat is None,
            )
            for row in rows
        ]

    def progress_of(self, workflow: str) -> Progress | None:
        """None unless a living runner has the job. What it stored is not trusted to be well-formed."""
        if not (runner := next((r for r in self.runners if r.job == workflow and r.is_alive), None)):
            return None
        try:
            return Progress.model_validate(runner.progress)
        except ValidationError:
            return Progress()

    def is_silent(self, name: str) -> bool:
        """For a whole lease. One that has never been heard gets a lease from now."""
        return time.monotonic() - self._changed.setdefault(name, (None, time.monotonic()))[1] > self._lease_s


def gpus_wanted(fleet: Sequence[Runner], label: str | None, repro: Repro) -> int:
    """A repro that only mentions a GPU gets one if any runner has one, since it might fall back to the CPU unseen."""
    return max(gpus_needed(repro), mentions_gpu(repro) and any(runner.fits(label, 1) for runner in fleet))


def best_queue(fleet: Sequence[Runner], label: str | None, gpus: int, backlog: Mapping[str, int]) -> str | None:
    """The one with the least work for each of its living runners."""
    sizes = Counter(runner.queue for runner in fleet if runner.is_alive and runner.fits(label, gpus))
    return min(sizes, key=lambda queue: (backlog.get(queue, 0) / sizes[queue], queue), default=None)
