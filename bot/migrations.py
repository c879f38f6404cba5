"""Create the bot's tables, or bring those of an older release up to date. Either happens whole or not at all."""

from collections import defaultdict
from collections.abc import Callable

import sqlalchemy as sa

from bot.search_terms import commits_in, words_in
from bot.tables import SCHEMA, WORST_FIRST, benchmarks, facts, jobs, metadata, steps, tickets
from runner.formats.problem import Problem

FORMAT = 3
_LOCK = 0x70657266  # any number that no other user of the database locks


def _add_columns(db: sa.Connection, table: sa.Table, *names: str) -> None:
    full_name = table.name if db.dialect.name == "sqlite" else table.fullname
    schema = None if db.dialect.name == "sqlite" else SCHEMA
    present = {column["name"] for column in sa.inspect(db).get_columns(table.name, schema)}
    for name in (name for name in names if name not in present):  # an earlier step may have made the table whole
        db.exec_driver_sql(f"ALTER TABLE {full_name} ADD COLUMN {name} {table.c[name].type.compile(db.dialect)}")


def _add_watching_and_search(db: sa.Connection) -> None:
    _add_columns(db, tickets, "title", "outcome", "notes")
    _add_columns(db, jobs, "watched", "is_confirming", "fixes")
    metadata.create_all(db)
    verdicts = defaultdict(set)
    for ticket, report in db.execute(sa.select(jobs.c.ticket, jobs.c.report)):
        verdicts[ticket].add((report or {}).get("verdict"))
    for row in db.execute(sa.select(tickets.c.id, tickets.c.state, tickets.c.request)).all():
        worst = next((name for name in WORST_FIRST if name in verdicts[row.id] and row.state == "answered"), None)
        title = row.request["issue"].get("title")
        db.execute(tickets.update().where(tickets.c.id == row.id).values(title=title, outcome=worst))


def _keep_dropped_benchmarks(db: sa.Connection) -> None:
    _add_columns(db, benchmarks, "dropped_at")
    _add_columns(db, steps, "slower")
    for number, report in db.execute(sa.select(steps.c.id, steps.c.report)).all():
        slower = {m["name"]: m["ratio"] for m in report["metrics"] if m["verdict"] == "slower"}
        db.execute(steps.update().where(steps.c.id == number).values(slower=slower))


def _add_search_terms(db: sa.Connection) -> None:
    _add_columns(db, tickets, "words", "commits")
    for row in db.execute(tickets.select()).all():
        reports = db.scalars(sa.select(jobs.c.report).where(jobs.c.ticket == row.id))
        words, commits = (
            words_in(row.title, row.summary, row.user, row.repo),
            commits_in(row.request.get("head"), reports),
        )
        db.execute(tickets.update().where(tickets.c.id == row.id).values(words=words, commits=commits))


# The steps of MIGRATIONS[n] turn format n into format n + 1.
MIGRATIONS: dict[int, list[Callable[[sa.Connection], object]]] = {
    1: [_add_watching_and_search],
    2: [_keep_dropped_benchmarks, _add_search_terms],
}


def migrate(engine: sa.Engine) -> None:
    with engine.begin() as db:
        if engine.dialect.name == "postgresql":
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
            db.execute(sa.schema.CreateSchema(SCHEMA, if_not_exists=True))
        else:
            db.exec_driver_sql("BEGIN IMMEDIATE")  # the driver begins no transaction for a change of schema
        facts.create(db, checkfirst=True)
        stored = db.scalar(sa.select(facts.c.value).where(facts.c.key == "format"))
        if stored is None:
            metadata.create_all(db)
            db.execute(facts.insert().values(key="format", value=str(FORMAT)))
        elif int(stored) > FORMAT:
            raise Problem("unknown_format", found=stored, current=FORMAT)
        for version in range(int(stored or FORMAT), FORMAT):
            for step in MIGRATIONS[version]:
                step(db)
            db.execute(facts.update().where(facts.c.key == "format").values(value=str(version + 1)))
