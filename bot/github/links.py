"""Fetch what a link in a thread points to, if it is a gist or a file on GitHub that cannot have changed unseen."""

import re
from datetime import datetime
from urllib.parse import unquote

from bot.github.client import GitHub, Refused, Unavailable
from runner.formats.problem import Problem
from runner.formats.text import decode, tidy

_GIST = re.compile(
    r"https://gist\.github(?:usercontent)?\.com/(?:[\w-]+/)?([0-9a-f]{5,40})(?:/(?:raw/)?([0-9a-f]{40}))?"
)
_FILE = re.compile(
    r"https://(?:github\.com/([\w.-]+/[\w.-]+)/(?:blob|raw)|raw\.githubusercontent\.com/([\w.-]+/[\w.-]+))"
    r"/(?:refs/(?:heads|tags)/)?([\w.-]+)/([^?#]+)"
)


def fetch(link: str, github: GitHub, repo: str | None, asked: datetime | None) -> dict[str, str] | None:
    """`asked` is when the command was given."""
    try:
        if gist := _GIST.match(link):
            found = github.gist(gist[1] + (f"/{gist[2]}" if gist[2] and "/raw/" not in link else ""))
            if asked and found.get("updated_at") and datetime.fromisoformat(found["updated_at"]) > asked:
                raise Problem("gist_changed", link=link)
            return {
                name: tidy(file.get("content") or "")
                for name, file in found["files"].items()
                if not file.get("truncated")
            }
        if (file := _FILE.match(link)) and ".." not in unquote(link).split("/"):
            name, ref, path = file[1] or file[2], file[3], unquote(file[4])
            is_own = name.lower() == (repo or "").lower()
            if not is_own and not re.fullmatch("[0-9a-f]{7,40}", ref):
                return None  # a stranger's branch can move after the command
            other = github.repo(name, through=repo)
            if not is_own and (other.find("") or {}).get("private"):
                return None  # our token may read it, and the thread's readers may not
            content = other.file(path, ref)
            return None if content is None else {path.rpartition("/")[2]: tidy(decode(content, link))}
    except Unavailable as outage:
        if not (gist and outage.wait_s):
            raise
        raise Problem("link_unreadable", link=link, error="GitHub's limit for anonymous requests is spent") from outage
    except Refused as refused:
        raise Problem("link_unreadable", link=link, error=f"status {refused.status}") from refused
    return None
