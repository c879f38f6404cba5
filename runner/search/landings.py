"""Find the other times that a commit's change landed, when it was reverted and landed again."""

import re

from runner.builds.git import Commit, Repository
from runner.formats.message import Message

_MOST_COMMITS, _MOST_FILES = 300, 100  # of the history of the change's files, in each direction
_AGAIN = re.compile(r'(?i)^(?:\W*(?:re-?land(?:ing|ed)?|re-?apply|revert "revert|back out "revert)\b(?: of| #\d+)?)+')


def _subject(commit: Commit) -> str:
    return re.sub(r"\(#\d+\)|\W", "", _AGAIN.sub("", commit.title)).lower()


def _is_same_change(one: Commit, other: Commit, patches: dict[str, str]) -> bool:
    is_called_so = bool(_AGAIN.match(one.title) or _AGAIN.match(other.title)) and _subject(one) == _subject(other)
    is_one_pr = bool(one.pr) and (one.pr, _subject(one)) == (other.pr, _subject(other))
    return is_called_so or is_one_pr or patches.get(one.sha, "") == patches.get(other.sha)


def other_landing(repository: Repository, commit: Commit, tip: str) -> Message | None:
    """The first landing if this commit is a later one, else the last landing up to `tip`."""
    paths = [f":(literal){path}" for path in repository.changed(commit.parents[0], commit.sha)[:_MOST_FILES]]
    for span in (commit.sha, f"{commit.sha}^..{tip}"):
        walk = ("--first-parent", f"-{_MOST_COMMITS}", span)
        diffs = repository.output(
            "log",
            "-p",
            "--no-ext-diff",
            "--no-textconv",
            "--format=commit %H",
            *walk,
            "--",
            *paths,
        )
        ids = repository.output("patch-id", "--stable", stdin=diffs).decode().split()
        patches = dict(zip(ids[1::2], ids[::2], strict=True))
        others = [
            found for found in repository.log(*walk, paths=paths) if found.sha not in (commit.sha, commit.parents[0])
        ]
        if same := [found for found in others if _is_same_change(commit, found, patches)]:
            is_reland = span == commit.sha
            other = same[-1] if is_reland else same[0]
            return Message("relanded", culprit=commit.sha[:7], other=other.sha[:7], pr=other.pr, is_reland=is_reland)
    return None
