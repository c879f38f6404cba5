"""The bot's own tables, which runners cannot read or write, and the steps that bring an older database up to them."""

from collections.abc import Callable

import sqlalchemy as sa

from runner.formats.problem import Problem

SCHEMA = "perfbot"
metadata = sa.MetaData(schema=SCHEMA)
OPEN = ("new", "queued")
RUNS = ("repro", "bisect", "versus", "retry", "label")  # the verbs that start jobs

# One per accepted delivery. new -> queued -> answered, or cancelled; `ignored` ones get no reply.
tickets = sa.Table(
    "tickets",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("key", sa.String, nullable=False, unique=True),
    sa.Column("repo", sa.String, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("user", sa.String, nullable=False),
    sa.Column("private", sa.Boolean, nullable=False),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("verb", sa.String),  # set once its sender is known to have write permission
    sa.Column("state", sa.String, nullable=False, default="new"),
    sa.Column("summary", sa.String, nullable=False, default=""),
    sa.Column("attempts", sa.Integer, nullable=False, default=0),
    sa.Column("retry_at", sa.Float, nullable=False, default=0),
    sa.Column("created", sa.Float, nullable=False, index=True),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Index("tickets_by_state", "state", "id"),
    sa.Index("tickets_by_thread", "repo", "number"),
    sqlite_autoincrement=True,
)
jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("ticket", sa.Integer, nullable=False, index=True),
    sa.Column("origin", sa.String, nullable=False),
    sa.Column("label", sa.String),
    sa.Column("workflow", sa.String, nullable=False),
    sa.Column("queue", sa.String),
    sa.Column("finished", sa.Boolean, nullable=False, default=False, index=True),
    sa.Column("seconds", sa.Float),
    sa.Column("job", sa.JSON, nullable=False),
    sa.Column("report", sa.JSON),
)
# What each comment or check run should say. It is `pending` until its latest version has been sent.
replies = sa.Table(
    "replies",
    metadata,
    sa.Column("key", sa.String, primary_key=True),
    sa.Column("repo", sa.String, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("ticket", sa.Integer, nullable=False, index=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("pending", sa.Boolean, nullable=False, index=True),
    sa.Column("remote_id", sa.BigInteger),
    sa.Column("nonce", sa.String),  # set before a POST, so that its result can be found if the answer is lost
    sa.Column("failures", sa.Integer, nullable=False, default=0),
    sa.Column("retry_at", sa.Float, nullable=False, default=0),
    sa.Column("content", sa.JSON, nullable=False),
)
facts = sa.Table(
    "facts", metadata, sa.Column("key", sa.String, primary_key=True), sa.Column("value", sa.String, nullable=False)
)

FORMAT = 1
MIGRATIONS: dict[int, Callable[[sa.Connection], None]] = {}  # MIGRATIONS[n] turns format n into format n + 1


def migrate(engine: sa.Engine) -> None:
    with engine.begin() as db:
        if engine.dialect.name == "postgresql":
            db.execute(sa.schema.CreateSchema(SCHEMA, if_not_exists=True))
        facts.create(db, checkfirst=True)
        stored = db.scalar(sa.select(facts.c.value).where(facts.c.key == "format"))
        if stored is None:
            metadata.create_all(db)
            db.execute(facts.insert().values(key="format", value=str(FORMAT)))
        elif int(stored) > FORMAT:
            raise Problem("unknown_format", found=stored, current=FORMAT)
        for version in range(int(stored or FORMAT), FORMAT):
            MIGRATIONS[version](db)
            db.execute(facts.update().where(facts.c.key == "format").values(value=str(version + 1)))
