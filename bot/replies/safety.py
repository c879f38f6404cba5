"""Make strangers' text inert in a GitHub comment: it cannot ping, command a bot, leave its fence or become markup."""

import re
from collections.abc import Mapping

from runner.formats.text import tidy

_BREAK = "\u200b"
# Other bots obey `@name command` and `/command` even inside a fence. Decorators with a dot are neither.
_COMMANDS = re.compile(
    r"((?<![A-Za-z0-9])@(?!(?:torch|triton)\.\w)|^[ \t>]*/(?=[\w-]+(?:[ \t]|$)))(?=\w)", re.MULTILINE
)


_DECORATOR = re.compile(
    rf"^([-+ ]\s*|)@{_BREAK}(?=[\w.]+(?:\(.*)?\n[-+ ]?\s*(?:@|def |async def |class ))", re.MULTILINE
)


def inert(text: str) -> str:
    return _COMMANDS.sub(rf"\1{_BREAK}", tidy(text)).replace("<!--", f"<{_BREAK}!--")


def literal(text: str, limit: int = 200) -> str:
    """One line in which nothing is markup, a link or a reference."""
    text = inert(" ".join(text.split())[:limit]).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", text)
    return re.sub(r"((?i:\bGH)(?=-\d)|#(?=\d)|:(?=//)|www(?=\.)|@(?!\u200b))", rf"\1{_BREAK}", text)


def prose(text: str, limit: int = 2500, links: Mapping[str, str] | None = None) -> str:
    """One of our sentences: its code spans stay, as links where `links` has them, and everything else is literal."""

    def span(part: str) -> str:
        address = (links or {}).get(part[1:-1])
        return f"[{inert(part)}]({address})" if address else inert(part)

    parts = re.split(r"(`[^`]+`)", " ".join(text.split())[:limit])
    return "".join(
        span(part) if at % 2 else re.sub(r"\S.*\S|\S", lambda m: literal(m[0], limit), part)
        for at, part in enumerate(parts)
    )


def cell(text: str) -> str:
    """A code span in a table, where a bar would end the cell."""
    return inert(text).replace("\\", "⧵").replace("|", "\\|")


def fenced(text: str, language: str = "", limit: int = 6000) -> str:
    body = inert(text if len(text) <= limit else text[:limit] + "\n…").strip("\n")
    if language in ("python", "diff"):  # code has to survive being copied, and a decorator's line commands nobody
        body = _DECORATOR.sub(r"\1@", body)
    body = re.sub("`{40,}", "`" * 39 + "…", body)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", body)), default=0))
    return f"{fence}{language}\n{body}\n{fence}"


def pasteable(command: str, bot: str | None) -> str:
    """A command for perfbot, whose own mention has to survive being copied. perfbot obeys none inside a fence."""
    return fenced(command, "text").replace(f"\n@{_BREAK}{bot or 'perfbot'} ", f"\n@{bot or 'perfbot'} ", 1)
