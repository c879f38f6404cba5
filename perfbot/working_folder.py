"""What a command means where the user typed it: in which folder, with which files that git does not have."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.builds.clones import is_remote
from runner.builds.git import Repository
from runner.formats.job import Span, Terminal, is_inside
from runner.formats.problem import Problem
from runner.formats.text import decode
from runner.repros.localise import scripts_named

_MOST_FILES = 20_000


@dataclass(frozen=True)
class WorkingFolder:
    root: Path | None  # of the repository's work tree. A bare or a remote one has none

    @classmethod
    def of(cls, location: str) -> "WorkingFolder":
        with suppress(Problem):
            if not is_remote(location):
                return cls(Path(Repository(Path(location)).text("rev-parse", "--show-toplevel").rstrip("\n")))
        return cls(None)

    @property
    def _base(self) -> Path:
        """The folder that stands for the root of each side's tree."""
        return self.root if self.root and Path.cwd().is_relative_to(self.root) else Path.cwd()

    def placed(self, commands: Sequence[str]) -> list[str]:
        """Commands that were typed in a subfolder run there, unless they name files that only the root has."""
        scripts = [name for command in commands for name in scripts_named(command)]
        words = [word for command in commands for word in re.findall(r"[\w.][\w./-]*", command)]
        for names in (scripts, words):
            if any(map(os.path.exists, names)):
                break
            if any(os.path.exists(self._base / name) for name in names):
                return list(commands)
        folder = str(Path.cwd().relative_to(self._base))
        return [command if folder == "." else f"cd {shlex.quote(folder)} && {command}" for command in commands]

    def own_scripts(self, commands: Sequence[str], repository: Repository | None, span: Span | None) -> dict[str, str]:
        """The scripts that neither side has. They come along."""
        ends = (span.before.commit, span.after.commit) if span else ()
        trees = [repository.files(commit) for commit in ends if commit and repository]
        names = (name for command in commands for name in scripts_named(command) if is_inside(name))
        paths = {name: self._base / name for name in names if not any(name in tree for tree in trees)}
        return {name: decode(path.read_bytes(), path) for name, path in paths.items() if path.is_file()}

    def python_path(self) -> tuple[str, ...]:
        """An entry that leads into the repository means each side's own copy."""
        entries = (Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(":") if entry)
        return tuple(str(e.relative_to(self.root) if self.root and e.is_relative_to(self.root) else e) for e in entries)

    def terminal(self, span: Span | None, carried: Sequence[str]) -> Terminal:
        """Edits matter where a side is the commit that is checked out."""
        if not (self.root and span):
            return Terminal(python_path=self.python_path())
        tree = Repository(self.root)
        states = {path: state for path, state in _status(tree).items() if path not in carried}
        missing = ("!!",) if span.after.is_working_folder else ("??", "!!")
        edited = [path for path, state in states.items() if state not in ("??", "!!")]
        untracked = [path for path, state in states.items() if state in missing and "__pycache__" not in path]
        return Terminal(
            edited=tuple(edited[:_MOST_FILES]) if span.after.commit == tree.resolve("HEAD") else (),
            untracked=tuple(untracked[:_MOST_FILES]),
            python_path=self.python_path(),
            root=str(self.root),
        )


def without_filters(tree: Repository) -> list[str]:
    """git's options that keep it from starting these programs. Git LFS's would write into the repository."""
    hooks = re.findall(r"(?m)^filter\..+\.(?:clean|process|required)$", tree.text("config", "-l", "--name-only"))
    return [word for key in (*hooks, "core.fsmonitor") for word in ("-c", f"{key}=")]


def _status(tree: Repository) -> dict[str, str]:
    """Each path that differs from HEAD, with git's two letters for how."""
    flags = ("--porcelain", "-z", "-unormal", "--ignored", "--no-renames", "--ignore-submodules")
    entries = tree.text(*without_filters(tree), "status", *flags).split("\0")[:-1]
    return {os.fsencode(entry[3:]).decode(errors="replace"): entry[:2] for entry in entries}
