"""Which repositories are public now. A repository that was made private closes its old pages too."""

import re
import time

from bot.github.client import GitHub, Refused, Unavailable
from bot.settings import Settings

_TRUSTED_S = 10  # for each served repository, so that visitors can cost 360 of GitHub's requests an hour at most


class Visibility:
    def __init__(self, settings: Settings, github: GitHub) -> None:
        self._settings, self._github = settings, github
        self._known: dict[str, tuple[bool, float]] = {}  # whether it is private, and until when that is trusted

    def is_private(self, repo: str) -> bool:
        """It counts as private unless GitHub has just said otherwise."""
        if self._known.get(repo, (True, 0))[1] <= time.monotonic():
            self._remember(repo, is_private=not self._is_confirmed_public(repo))
        return self._known[repo][0]

    def note_private(self, repo: str) -> None:
        """A delivery may be late, so it can close a repository's pages but never open them."""
        self._remember(repo.lower(), is_private=True)

    def _is_confirmed_public(self, repo: str) -> bool:
        try:
            is_hosted = re.fullmatch(r"[\w.-]+/[\w.-]+", repo)  # a watch list may also belong to a path
            return bool(is_hosted) and self._github.repo(repo).get("").get("private") is False
        except (Refused, Unavailable):
            return False

    def _remember(self, repo: str, *, is_private: bool) -> None:
        self._known[repo] = is_private, time.monotonic() + _TRUSTED_S * len(self._settings.repos)
