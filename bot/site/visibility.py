"""Which repositories are public now. A repository that was made private closes its old pages too."""

import threading
import time
from collections.abc import Collection

from bot.github.client import GitHub, Refused, Unavailable
from bot.replies.place import is_hosted
from bot.settings import Settings

_TRUSTED_S = 10  # for each served repository, so that visitors can cost 360 of GitHub's requests an hour at most
_PATIENCE_S = 1.5  # from the asking, so only the first visitors of an outage wait at all


class Visibility:
    def __init__(self, settings: Settings, github: GitHub) -> None:
        self._settings, self._github = settings, github
        self._known: dict[str, tuple[bool, float]] = {}  # whether it is public, and until when that is trusted
        self._asking: dict[str, tuple[threading.Thread, float]] = {}  # and until when that is waited for
        self._lock = threading.Lock()

    def public_among(self, repos: Collection[str]) -> set[str]:
        """One counts as private unless GitHub has just said otherwise."""
        now = time.monotonic()
        stale = {repo for repo in repos if self._known.get(repo, (False, 0))[1] <= now}
        for thread, deadline in [self._ask(repo) for repo in stale]:
            thread.join(max(deadline - time.monotonic(), 0))
        return {repo for repo in repos if (known := self._known.get(repo)) and known[0] and known[1] >= now}

    @property
    def is_waiting(self) -> bool:
        return any(thread.is_alive() for thread, _ in list(self._asking.values()))

    def note_private(self, repo: str) -> None:
        """A delivery may be late, so it can close a repository's pages but never open them."""
        self._remember(repo.lower(), is_public=False)

    def _ask(self, repo: str) -> tuple[threading.Thread, float]:
        with self._lock:
            if not (repo in self._asking and self._asking[repo][0].is_alive()):
                (thread := threading.Thread(target=self._look_up, args=(repo,), daemon=True)).start()
                self._asking[repo] = thread, time.monotonic() + _PATIENCE_S
            return self._asking[repo]

    def _look_up(self, repo: str) -> None:
        before = self._known.get(repo)
        try:  # a watch list may also belong to a path
            is_public = is_hosted(repo) and self._github.repo(repo).get("").get("private") is False
        except (Refused, Unavailable):
            is_public = False
        if self._known.get(repo) is before:  # else a delivery has closed it meanwhile
            self._remember(repo, is_public=is_public)

    def _remember(self, repo: str, *, is_public: bool) -> None:
        self._known[repo] = is_public, time.monotonic() + _TRUSTED_S * len(self._settings.repos)
