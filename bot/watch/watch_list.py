"""Each repository's list of benchmarks, and their histories."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from bot.database import Database, Row
from bot.tables import benchmarks, points
from bot.watch.benchmark import Benchmark
from bot.watch.state import Point, State
from runner.formats.problem import Problem

BRIEF = [column for column in benchmarks.c if column.name not in ("state", "definition", "executed")]
IS_LISTED = benchmarks.c.dropped_at.is_(None)
POINT = [points.c[name] for name in Point._fields]


@dataclass(frozen=True)
class ListEntry:
    name: str
    benchmark: Benchmark
    approved_by: str
    thread: int | None = None  # that it came from


class WatchList:
    def __init__(self, db: Database, repo: str) -> None:
        self._db, self.repo, self._is_here = db, repo, benchmarks.c.repo == repo

    def rows(self) -> Sequence[Row]:
        columns = sa.select(*BRIEF, benchmarks.c.definition, benchmarks.c.state)
        return self._db.rows(columns.where(self._is_here, IS_LISTED).order_by(benchmarks.c.name))

    def entries(self) -> list[ListEntry]:
        return list(map(_entry, self.rows()))

    def of_thread(self, number: int) -> ListEntry | None:
        row = self._db.row(benchmarks.select().where(self._is_here, IS_LISTED, benchmarks.c.thread == number))
        return row and _entry(row)

    def put(self, entries: Sequence[ListEntry], location: str) -> None:
        """Add all of them or none. One that is there, or was once, keeps its history, and is no longer paused."""
        with self._db.writing() as db:
            for entry in entries:
                approval = {"approved_by": entry.approved_by, "approved_at": time.time()}
                values: dict[str, object] = {
                    "definition": entry.benchmark.model_dump(mode="json"),
                    "thread": entry.thread,
                    "location": location,
                }
                old = db.execute(benchmarks.select().where(self._is_here, benchmarks.c.name == entry.name)).first()
                if not old:
                    db.execute(
                        benchmarks.insert().values(repo=self.repo, name=entry.name, state={}, **values, **approval)
                    )
                    continue
                if entry.benchmark.is_export_of(Benchmark.load(old.definition)):
                    values |= {"definition": old.definition, **(approval if old.dropped_at else {})}
                else:
                    state = State.model_validate(old.state).redefined().model_dump(mode="json")
                    values |= {
                        "state": state,
                        "due_since": None,
                        "workflow": None,
                        "executed": None,
                        "version": old.version + 1,
                        **approval,
                    }
                db.execute(
                    benchmarks.update().where(benchmarks.c.id == old.id).values(paused=None, dropped_at=None, **values)
                )

    def resume(self, name: str) -> None:
        self._db.change(benchmarks.update().where(benchmarks.c.id == self._id_of(name)).values(paused=None))

    def remove(self, name: str, *, with_its_history: bool = False) -> None:
        """The reports of its regressions stay either way."""
        number = self._id_of(name, even_if_dropped=with_its_history)
        with self._db.writing() as db:
            if with_its_history:
                db.execute(points.delete().where(points.c.benchmark == number))
                db.execute(benchmarks.delete().where(benchmarks.c.id == number))
            else:
                idle = {"workflow": None, "version": benchmarks.c.version + 1}
                db.execute(benchmarks.update().where(benchmarks.c.id == number).values(dropped_at=time.time(), **idle))

    def _id_of(self, name: str, *, even_if_dropped: bool = False) -> int:
        rows = self._db.rows(sa.select(*BRIEF).where(self._is_here, sa.true() if even_if_dropped else IS_LISTED))
        ids: dict[str, int] = {row.name: row.id for row in rows}
        if name not in ids:
            raise Problem("no_such_benchmark", name=name, known=sorted(ids))
        return ids[name]


def _entry(row: Row) -> ListEntry:
    return ListEntry(row.name, Benchmark.load(row.definition), row.approved_by, row.thread)


def locations(db: Database) -> dict[str, str]:
    """Where each repository that has a list is."""
    query = sa.select(benchmarks.c.repo, benchmarks.c.location).distinct().order_by(benchmarks.c.repo)
    return {row.repo: row.location for row in db.rows(query)}


def history_of(db: Database, benchmark: int) -> list[Point]:
    """Oldest revision first."""
    query = sa.select(*POINT).where(points.c.benchmark == benchmark).order_by(points.c.position, points.c.number)
    return list(map(Point._make, db.rows(query)))
