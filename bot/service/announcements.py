"""Tell GitHub what watching has found. Each piece of news has its own key in the replies table, so it is told once."""

import logging

import sqlalchemy as sa

from bot.database import Database, Row
from bot.replies.comment import notice, regression_reply
from bot.replies.safety import inert
from bot.service.answers import place_for
from bot.service.ticket_store import want
from bot.settings import Settings
from bot.tables import replies
from bot.watch.regressions import Regression, regression
from bot.watch.ticks import Ticks
from runner.formats.text import redact
from templates import say

log = logging.getLogger(__name__)


class Announcer:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._settings, self._db = settings, db

    def announce(self) -> None:
        ticks = Ticks(self._db)
        for item in ticks.untold([repo.lower() for repo in self._settings.repos]):
            try:
                self._tell(item)
            except sa.exc.SQLAlchemyError:
                raise
            except Exception:  # a runner's report is not trusted to render
                log.exception("news not rendered", extra={"benchmark": item.name})
            ticks.mark_told([item])

    def _tell(self, item: Row) -> None:
        """A benchmark from no thread has nowhere to be told but its page, unless the operator lets issues be opened."""
        if item.kind in ("slower", "joined"):
            if found := regression(self._db, item.regression):
                self._tell_regression(found)
        elif number := self._where_told(item.regression) or item.thread:
            text = say(f"news_{item.kind}", name=item.name, text=item.text, thread=item.thread)
            self._want(
                f"comment-news-{item.id}",
                item.repo,
                number,
                body=notice("message", title=say(f"title_{item.kind}"), text=text),
            )

    def _tell_regression(self, found: Regression) -> None:
        """A benchmark that joins it later is added to the same comment or issue."""
        repo = next(name for name in self._settings.repos if name.lower() == found.repo)
        place = place_for(self._settings, repo, found.steps[0].thread, f"regressions/{found.id}")
        body, told = regression_reply(found.report, found.steps, place), self._told(found.id)
        if told.key.startswith("issue") if told else self._settings.watch_opens_issues:
            title = say("regression_title", step=found.steps[0], culprit=next(iter(found.report.culprits), None))
            self._want(f"issue-regression-{found.id}", repo, 0, title=inert(title), body=body)
        elif found.threads:
            self._want(f"comment-regression-{found.id}", repo, found.threads[0], body=body)

    def _told(self, number: int | None) -> Row | None:
        keys = [f"{kind}-regression-{number}" for kind in ("issue", "comment")]
        return self._db.row(
            sa.select(replies.c.key, replies.c.number, replies.c.remote_id).where(replies.c.key.in_(keys))
        )

    def _where_told(self, number: int | None) -> int | None:
        told = self._told(number)
        return told and (told.number or told.remote_id)

    def _want(self, key: str, repo: str, number: int, **content: str) -> None:
        with self._db.writing() as db:
            want(
                db, key, repo, number, {name: redact(text, self._settings.secrets()) for name, text in content.items()}
            )
