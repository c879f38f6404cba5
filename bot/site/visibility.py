"""Which repositories are public now. A repository that was made private closes its old pages too."""

import re
import time

from bot.database import Database
from bot.github.client import GitHub, Refused, Unavailable
from bot.settings import Settings

_TRUSTED_S = 10  # for each served repository, so that visitors can cost 360 of GitHub's requests an hour at most


class Visibility:
    def __init__(self, settings: Settings, db: Database, github: GitHub) -> None:
        self._settings, self._db, self._github = settings, db, github
        self._known: dict[str, tuple[bool | None, float]] = {}  # whether it is private, and until when that is trusted

    def is_private(self, repo: str) -> bool | None:
        """None if GitHub has never said. While it does not answer, its last answer stands."""
        if self._known.get(repo, (None, 0))[1] <= time.monotonic():
            stored = self._db.fact(f"private {repo}")
            self._remember(repo, None if stored is None else stored == "yes")
            if re.fullmatch(r"[\w.-]+/[\w.-]+", repo):  # a watch list may also belong to a path
                self._ask(repo)
        return self._known[repo][0]

    def note_private(self, repo: str) -> None:
        """A delivery may be late, so it can close a repository's pages but never open them."""
        self._store(repo.lower(), is_private=True)

    def _ask(self, repo: str) -> None:
        try:
            self._store(repo, is_private=self._github.repo(repo).get("").get("private") is not False)
        except Refused as refused:
            if refused.status == 404:  # GitHub hides a private repository from those who may not see it
                self._store(repo, is_private=True)
        except Unavailable:
            pass

    def _store(self, repo: str, *, is_private: bool) -> None:
        if self._known.get(repo, (None, 0))[0] != is_private:
            self._db.set_fact(f"private {repo}", "yes" if is_private else "no")
        self._remember(repo, is_private)

    def _remember(self, repo: str, is_private: bool | None) -> None:
        self._known[repo] = is_private, time.monotonic() + _TRUSTED_S * len(self._settings.repos)
