"""Open the SQL database that the settings name: PostgreSQL, or by default a SQLite file in the data folder."""

import sqlite3
from contextlib import closing

import sqlalchemy as sa

from runner.formats.problem import Problem
from runner.formats.settings import RunnerSettings


def database_url(settings: RunnerSettings, file: str) -> str:
    """`file` is the SQLite file to use when no database is set."""
    if not settings.database_url:
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        return f"sqlite:///{settings.data_dir / file}"
    scheme, _, rest = settings.database_url.get_secret_value().partition("://")
    if not scheme.startswith(("postgres", "sqlite")):
        raise Problem("bad_setting", key="database_url", error="it should start with postgresql:// or sqlite:///")
    if scheme == "sqlite":
        return f"sqlite://{rest}"
    # A database that was created without a locale has no encoding, and the driver would then return bytes.
    return f"postgresql+psycopg://{rest}{'&' if '?' in rest else '?'}client_encoding=utf8"


def engine_for(url: str, schema: str) -> sa.Engine:
    if not url.startswith("sqlite"):
        return sa.create_engine(
            url, pool_pre_ping=True, pool_size=3, connect_args={"connect_timeout": 5}, hide_parameters=True
        )
    try:
        with closing(sqlite3.connect(sa.make_url(url).database or "", timeout=30)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
    except sqlite3.Error as error:
        raise Problem("no_database", error=str(error)) from error
    engine = sa.create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)
    return engine.execution_options(schema_translate_map={schema: None})
