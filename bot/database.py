"""The bot's database, which holds its tickets and its watch list."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import sqlalchemy as sa

from bot.migrations import migrate
from bot.tables import SCHEMA, facts
from runner.formats.problem import Problem
from runner.formats.settings import RunnerSettings
from runner.queue.database import database_url, engine_for

Row = sa.Row[Any]


class Database:
    def __init__(self, engine: sa.Engine) -> None:
        migrate(engine)
        self._engine = engine
        # SQLite makes a second writer sleep and poll. Threads that queue on a lock instead are served at once.
        self._writer = threading.Lock() if engine.dialect.name == "sqlite" else nullcontext()

    @classmethod
    def open(cls, settings: RunnerSettings) -> Self:
        try:
            return cls(engine_for(database_url(settings, "bot.sqlite"), SCHEMA))
        except sa.exc.DBAPIError as error:
            raise Problem("no_database", error=str(error.orig)) from None

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._writer, self._engine.begin() as db:
            yield db

    def rows(self, query: sa.Executable) -> Sequence[Row]:
        with self._engine.connect() as db:
            return db.execute(query).all()

    def row(self, query: sa.Executable) -> Row | None:
        return next(iter(self.rows(query)), None)

    def change(self, statement: sa.Executable) -> int:
        with self.writing() as db:
            return db.execute(statement).rowcount

    def fact(self, key: str) -> str | None:
        return next((row.value for row in self.rows(facts.select().where(facts.c.key == key))), None)

    def set_fact(self, key: str, value: str) -> None:
        with self.writing() as db:
            if not db.execute(facts.update().where(facts.c.key == key).values(value=value)).rowcount:
                db.execute(facts.insert().values(key=key, value=value))
