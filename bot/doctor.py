"""The checks behind `perfbot doctor`. Each returns what it found, or raises a Problem that holds the remedy."""

from collections.abc import Callable, Iterator

import sqlalchemy as sa

from bot.github.client import GitHub, Unavailable
from bot.service.preconditions import check_settings
from bot.settings import Settings
from bot.setup import PERMISSIONS
from runner import doctor as machine
from runner.formats.problem import Problem
from runner.queue import connection
from templates import say

Check = tuple[str, Callable[[], object]]


def _credentials(settings: Settings) -> str:
    check_settings(settings)
    github = GitHub(settings)
    try:
        for repo in settings.repos:
            if github.is_app:
                granted = github.as_app("GET", f"/repos/{repo}/installation")[1].get("permissions", {})
                if lacking := [
                    name for name, level in PERMISSIONS.items() if granted.get(name) not in (level, "write")
                ]:
                    raise Problem("permissions_lacking", repo=repo, names=lacking)
            if github.repo(repo).get("").get("permissions", {}).get("push") is False and not github.is_app:
                raise Problem("permissions_lacking", repo=repo, names=["write"])
    except Unavailable as error:
        raise Problem("github_unreachable", error=str(error)) from error
    return say("credentials_ok", is_app=github.is_app, repos=settings.repos)


def _database(settings: Settings) -> str:
    engine = connection.queue_engine(settings)
    try:
        engine.connect().close()
    except sa.exc.DBAPIError as error:
        raise Problem("no_database", error=str(error.orig)) from None
    return engine.dialect.name


def checks(settings: Settings, *, runner: bool, bot: bool) -> Iterator[Check]:
    if bot:
        yield "credentials", lambda: _credentials(settings)
    yield "database", lambda: _database(settings)
    yield "disk", lambda: machine.disk(settings)
    if runner:
        yield "GPU", lambda: machine.gpu(settings)
        yield "engine", lambda: machine.engine(settings)
        yield "packages", lambda: machine.packages(settings)
        yield "compiling", lambda: machine.compiling(settings)
