"""The watched benchmarks at a glance: which are slow now, by how much, since when and why."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from bot.database import Database, Row
from bot.replies.charts import sparkline
from bot.search_terms import folded
from bot.tables import benchmarks, points, steps
from bot.watch.regressions import BRIEF_STEP, reason_of
from bot.watch.watch_list import BRIEF, IS_LISTED
from runner.formats.text import redact, redact_document

STATES = ("slower", "paused", "not_judged", "recovered", "fine")  # those that need attention come first
_RECENT = 30  # measurements in a row's small chart


@dataclass(frozen=True)
class Watched:
    row: Row
    steps: Sequence[Row]  # oldest first

    @property
    def not_judged(self) -> str | None:
        reason: str | None = self.row.state.get("not_judged")
        return reason

    @property
    def measured(self) -> int:
        return int(self.row.state.get("measured", 0))

    def rechecked(self, step: Row) -> tuple[str, float] | None:
        """A revision after a speed-up, and its cost against the one before this step."""
        found: tuple[str, float] | None = self.row.state.get("rechecked", {}).get(str(step.id))
        return found

    @property
    def open_steps(self) -> list[Row]:
        return [step for step in self.steps if not step.recovered]

    @property
    def states(self) -> list[str]:
        """One can be both slower and paused."""
        is_back = self.steps and not self.open_steps
        held = (self.open_steps, self.row.paused, self.not_judged and not self.row.paused, is_back)
        return [state for state, holds in zip(STATES, held, strict=False) if holds] or ["fine"]

    @property
    def ratio(self) -> float:
        """Of its worst variant, over all the slowdowns that are still there."""
        by_variant = (
            [step.ratio for step in self.open_steps if step.variant == one.variant] for one in self.open_steps
        )
        return max(map(math.prod, by_variant), default=1.0)


@dataclass(frozen=True)
class WatchedRow:
    watched: Watched
    trend: str  # the points of a polyline
    note: str  # why it is paused, or was not judged
    reasons: dict[int, dict[str, str | None]]  # by open step


def watched_in(db: Database, repos: Collection[str]) -> list[Watched]:
    by_benchmark = defaultdict(list)
    for step in db.rows(sa.select(*BRIEF_STEP).where(steps.c.repo.in_(repos)).order_by(steps.c.id)):
        by_benchmark[step.benchmark].append(step)
    rows = db.rows(sa.select(*BRIEF, benchmarks.c.state).where(benchmarks.c.repo.in_(repos), IS_LISTED))
    found = (Watched(row, by_benchmark[row.id]) for row in rows)
    return sorted(found, key=lambda one: (STATES.index(one.states[0]), -one.ratio, one.row.repo, one.row.name))


def counts_of(watched: Sequence[Watched]) -> Counter[str]:
    return Counter(state for one in watched for state in one.states)


def matching(watched: Sequence[Watched], query: str, state: str) -> list[Watched]:
    words = folded(query).split()
    chosen = (one for one in watched if not state or state in one.states)
    return [one for one in chosen if all(word in folded(f"{one.row.repo} {one.row.name}") for word in words)]


def _trend(db: Database, watched: Watched) -> str:
    """Of the metric that got slower, or else of the first."""
    is_recent = (points.c.benchmark == watched.row.id) & (points.c.number > watched.measured - _RECENT)
    series = defaultdict(list)
    for point in db.rows(points.select().where(is_recent).order_by(points.c.position, points.c.number)):
        series[point.variant, point.metric, point.machine].append(point.value)
    slower = {(step.variant, name) for step in watched.steps for name in step.slower}
    chosen = max(series, key=lambda key: (key[:2] in slower, key[1] != "peak memory", len(series[key])), default=None)
    return sparkline(series[chosen]) if chosen else ""


def shown(db: Database, watched: Watched, secrets: list[str]) -> WatchedRow:
    reasons = {step.id: redact_document(reason_of(db, step), secrets) for step in watched.open_steps}
    return WatchedRow(
        watched, _trend(db, watched), redact(watched.row.paused or watched.not_judged or "", secrets), reasons
    )
