"""Take the working folder as a commit, whose objects lie outside the repository. Nothing in the folder changes."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perfbot.working_folder import without_filters
from runner.builds.git import Repository, alternates, git
from runner.formats.job import Revision, Source
from runner.formats.problem import Problem

_MOST_NEW_FILES, _MOST_NEW_BYTES = 20_000, 2**30
_AUTHOR = {"NAME": "perfbot", "EMAIL": "perfbot@localhost", "DATE": "2000-01-01T00:00:00Z"}  # so that it repeats


def _refuse_edited_submodules(tree: Repository) -> None:
    flags = ("--porcelain=2", "-z", "-unormal", "--no-renames", "--ignore-submodules=none")
    for entry in tree.text(*without_filters(tree), "status", *flags).split("\0"):
        if re.match(r"1 .. S.M", entry):
            raise Problem("edited_submodule", path=entry.split(" ", 8)[8])


def _refuse_too_much(tree: Repository, new: list[str]) -> None:
    if len(new) > _MOST_NEW_FILES or sum(os.lstat(tree.path / name).st_size for name in new) > _MOST_NEW_BYTES:
        folders = [name.partition("/")[0] for name in new]
        facts = {"files": _MOST_NEW_FILES, "size": _MOST_NEW_BYTES, "folder": max(set(folders), key=folders.count)}
        raise Problem("too_much_untracked", **facts)


@contextmanager
def snapshot(root: Path, source: Source, data_dir: Path) -> Iterator[tuple[Source, Revision]]:
    """The revision is plain `HEAD` if the folder has no changes. Ignored files and other repositories stay out."""
    tree, head = Repository(root), Repository(root).resolve("HEAD")
    if not head:
        raise Problem("unknown_revision", name="HEAD")
    new = tree.text("ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    _refuse_too_much(tree, new)
    _refuse_edited_submodules(tree)
    left_out = [
        ":(exclude,glob)**/__pycache__/**",
        *(f":(exclude,literal){name}" for name in new if name.endswith("/")),
    ]
    index, objects = tree.text(
        "rev-parse", "--path-format=absolute", "--git-path", "index", "--git-path", "objects"
    ).splitlines()
    data_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="snapshot-", dir=data_dir) as folder:
        if os.path.exists(index):
            shutil.copy2(index, f"{folder}/index")
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _AUTHOR.items()}
        env |= {"GIT_INDEX_FILE": f"{folder}/index", "GIT_OBJECT_DIRECTORY": folder}
        env |= {"GIT_ALTERNATE_OBJECT_DIRECTORIES": alternates([objects])}
        options = ("-C", str(root), *without_filters(tree), "-c", "core.splitIndex=false", "-c", "core.safecrlf=false")
        git(*options, "add", "--all", "--", ":/", *left_out, env=env)
        files = git(*options, "write-tree", env=env).decode().strip()
        if files == tree.text("rev-parse", "HEAD^{tree}").strip():
            yield source, Revision(commit=head)
            return
        commit = git(*options, "commit-tree", "--no-gpg-sign", "-p", head, "-m", "The working folder", files, env=env)
        yield (
            source.model_copy(update={"objects": folder}),
            Revision(commit=commit.decode().strip(), is_working_folder=True),
        )
