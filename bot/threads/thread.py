"""A thread, and the files that one can be saved in."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, ValidationError

from runner.formats.problem import Problem
from runner.formats.stored import Frozen
from runner.formats.text import decode, tidy

LARGEST_THREAD, MOST_POSTS = 4 * 2**20, 5000
MARKER = "<!-- perfbot"


def is_our_own(body: str) -> bool:
    """With a token, perfbot comments as a user. A quotation of its comment does not start a line with the marker."""
    return f"\n{MARKER}" in f"\n{body}"


class Post(Frozen):
    body: str
    author: str = ""
    is_bot: bool = False
    id: int | None = None
    created: AwareDatetime | None = None
    updated: AwareDatetime | None = None

    @classmethod
    def from_github(cls, raw: dict[str, Any]) -> "Post":
        user, body = raw.get("user") or {}, raw.get("body") or ""
        login = user.get("login") or ""
        return cls(
            body=tidy(body),
            author=login,
            is_bot=user.get("type") == "Bot" or login.endswith(("[bot]", "mergebot", "pytorchbot")) or is_our_own(body),
            id=raw.get("id"),
            created=raw.get("created_at"),
            updated=raw.get("updated_at"),
        )

    def changed_since(self, moment: datetime | None) -> bool:
        return bool(moment and self.updated and self.updated > moment)


class Thread(Frozen):
    title: str = ""
    posts: tuple[Post, ...]  # the opening one first
    repo: str | None = None
    number: int | None = None
    is_pull: bool = False

    @classmethod
    def from_github(cls, repo: str | None, issue: dict[str, Any], comments: list[dict[str, Any]]) -> "Thread":
        if len(comments) > MOST_POSTS or sum(len(raw.get("body") or "") for raw in (issue, *comments)) > LARGEST_THREAD:
            raise Problem("thread_too_large", limit=LARGEST_THREAD, posts=MOST_POSTS)
        posts = tuple(map(Post.from_github, (issue, *comments)))
        is_pull = bool(issue.get("pull_request")) or f"__->__ #{issue.get('number')}" in posts[0].body
        return cls(
            title=tidy(issue.get("title") or ""), posts=posts, repo=repo, number=issue.get("number"), is_pull=is_pull
        )


def from_text(text: str) -> Thread:
    """Markdown, or a page saved as text, whose first line may say what it is."""
    text = tidy(text)
    first = text.lstrip()[:400].partition("\n")[0]
    page = re.search(r"(Pull Request|Issue) #(\d{1,9}) · ([\w.-]+/[\w.-]+)", first)
    if page:
        return Thread(
            title=first[: page.start()],
            posts=(Post(body=text),),
            repo=page[3],
            number=int(page[2]),
            is_pull=page[1] != "Issue",
        )
    return Thread(posts=(Post(body=text),))


def load(path: Path) -> Thread:
    with open(path, "rb") as file:
        data = file.read(4 * LARGEST_THREAD + 1)
    if len(data) > 4 * LARGEST_THREAD:
        raise Problem("thread_too_large", limit=LARGEST_THREAD, posts=MOST_POSTS)
    text = decode(data, path)
    if "\0" in text[:2000] or (data.strip() and not re.search("[ -~]", text)):
        raise Problem("bad_thread_file", path=path, error="it is not text")
    if path.suffix.lower() != ".json" and not re.match(r'\s*\{\s*"', text):
        if len(text) > LARGEST_THREAD:
            raise Problem("thread_too_large", limit=LARGEST_THREAD, posts=MOST_POSTS)
        return from_text(text)
    try:
        issue = json.loads(text.replace("\u00a0", " "), strict=False)
        if "body" not in issue:
            raise Problem("bad_thread_file", path=path, error="it has no body")
        comments = issue.get("comments")
        return Thread.from_github(issue.get("repo"), issue, comments if isinstance(comments, list) else [])
    except (ValueError, ValidationError, AttributeError, TypeError, RecursionError) as error:
        raise Problem("bad_thread_file", path=path, error=str(error)) from error
