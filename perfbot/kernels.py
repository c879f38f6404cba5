"""`perfbot diff`."""

from pathlib import Path

from bot.replies.comment import diff_reply
from runner.causes import saved


def diff(before: Path, after: Path, html: Path | None, *, as_json: bool) -> None:
    found = saved.diff(saved.load(before), saved.load(after))
    print(found.model_dump_json(indent=2) if as_json else diff_reply(found).rstrip())
    if html:
        from bot.replies.page import diff_page

        html.write_text(diff_page(found), "utf-8")
