"""Connect to the queue: DBOS for the jobs, and one table of ours in which runners say that they are alive."""

import sys
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer

from runner.formats.problem import Problem
from runner.formats.settings import RunnerSettings
from runner.queue.database import database_url, engine_for

WORKFLOW = "run_job"
SCHEMA = "dbos"
_APPLICATION_VERSION = "1"  # pinned: DBOS would derive it from the code, and an upgrade would strand waiting jobs

runners = sa.Table(
    "perfbot_runners",
    sa.MetaData(schema=SCHEMA),
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("queue", sa.String, nullable=False),
    sa.Column("machine", sa.String, nullable=False),
    sa.Column("gpus", sa.Integer, nullable=False),
    sa.Column("beat", sa.BigInteger),  # changes for as long as it lives; null once it has left
    sa.Column("job", sa.String),
    sa.Column("progress", sa.JSON),
)


def queue_for(labels: Iterable[str], gpus: int) -> str:
    """A runner listens to one queue, which it shares with its likes, so it never holds two jobs."""
    return "+".join([f"{gpus}gpu", *sorted({label.lower() for label in labels})])


def labels_of(queue: str) -> list[str]:
    return queue.split("+")[1:]


def _refuse_pickles(event: str, _: tuple[Any, ...]) -> None:
    """A row can name pickle as its format, and whoever can write rows could then run code in whoever reads them."""
    if event == "pickle.find_class":
        raise RuntimeError("perfbot does not load pickles")


def _url(settings: RunnerSettings) -> str:
    return database_url(settings, "queue.sqlite")


def queue_engine(settings: RunnerSettings) -> sa.Engine:
    """For the table of runners. It connects only when it is used."""
    return engine_for(_url(settings), SCHEMA)


def launch(settings: RunnerSettings, executor: str, queues: list[str]) -> sa.Engine:
    """Start DBOS in this process, and return an engine for the table of runners."""
    engine = queue_engine(settings)
    try:
        engine.connect().close()
    except sa.exc.DBAPIError as error:
        raise Problem("no_database", error=str(error.orig)) from None
    sys.addaudithook(_refuse_pickles)
    config: DBOSConfig = {
        "name": "perfbot",
        "system_database_url": _url(settings),
        "application_version": _APPLICATION_VERSION,
        "executor_id": executor,
        "serializer": DBOSPortableJSONSerializer(),
        "use_listen_notify": False,
        "sys_db_pool_size": 5,
        "scheduler_polling_interval_sec": 2,
        "log_level": "WARNING",
    }
    DBOS(config=config)
    DBOS.listen_queues(queues)
    DBOS.launch()
    try:
        runners.create(engine, checkfirst=True)
    except sa.exc.DBAPIError:  # another process made it at the same moment
        runners.create(engine, checkfirst=True)
    return engine
