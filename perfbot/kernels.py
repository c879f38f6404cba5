"""`perfbot diff`."""

from pathlib import Path

from bot.replies.comment import diff_reply
from runner.causes import saved as folders


def diff(before: Path, after: Path, html: Path | None, *, as_json: bool) -> None:
    found = folders.diff(folders.load(before), folders.load(after))
    print(found.model_dump_json(indent=2) if as_json else diff_reply(found).rstrip())
    if html:
        from bot.replies.page import diff_page

        html.write_text(diff_page(found), "utf-8")
