"""What a job can be found by. Databases fold the case of ASCII alone, so the words are stored folded."""

import unicodedata
from collections.abc import Iterable

from runner.formats.stored import Document
from runner.formats.text import redact, tidy


def folded(text: str) -> str:
    """In lower case, and without accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", tidy(text).casefold()) if not unicodedata.combining(c))


def words_in(*texts: str | None) -> str:
    """Secrets stay out, since a match would tell them."""
    return folded(redact(" ".join(filter(None, texts)), ()))


def commits_in(head: str | None, reports: Iterable[Document | None]) -> str:
    """Each follows a space, so that one can be found by its start."""
    parts = (part for report in reports for key in ("builds", "culprits") for part in (report or {}).get(key, ()))
    return "".join(f" {commit}" for commit in dict.fromkeys([head, *(part.get("commit") for part in parts)]) if commit)
