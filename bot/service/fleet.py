"""The runners as the bot sees them, and which of their queues a job should go to."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from runner.queue.connection import labels_of, runners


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

    def is_silent(self, name: str) -> bool:
        """For a whole lease. One that has never been heard gets a lease from now."""
        return time.monotonic() - self._changed.setdefault(name, (None, time.monotonic()))[1] > self._lease_s


def best_queue(fleet: Sequence[Runner], label: str | None, gpus: int, backlog: Mapping[str, int]) -> str | None:
    """The one with the least work for each of its living runners."""
    sizes = Counter(runner.queue for runner in fleet if runner.is_alive and runner.fits(label, gpus))
    return min(sizes, key=lambda queue: (backlog.get(queue, 0) / sizes[queue], queue), default=None)
