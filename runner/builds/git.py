"""Read a git repository without ever changing it."""

import functools
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from runner.builds.layout import is_native
from runner.formats.problem import Check, Problem, never_stop
from runner.formats.text import tail
from runner.sandboxes.programs import run_program

_RELEASE_TAG = re.compile(r"(?:v|[\w.-]+-)?(\d+(?:\.\d+)+) +(\w+)")
_BATCH = 2000  # blobs held in memory at once
_PYTHON_HEADINGS = r"diff.default.xfuncname=^[ 	]*((class|(async[ 	]+)?def)[ 	].*)$"
_TRAILER = re.compile(r"^Pull[ -]Request(?: resolved)?: *\S*?(?:/pull/|#)(\d+)\s*$", re.MULTILINE | re.IGNORECASE)
_SUBJECT = re.compile(r"\(#(\d+)\)\s*$|^Merge pull request #(\d+)\b")
SUBMODULE = "160000"


@dataclass(frozen=True, slots=True)
class Blob:
    mode: str
    sha: str


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    message: str

    @property
    def title(self) -> str:
        return re.sub(r"\s*\(#\d+\)$", "", self.message.partition("\n")[0])

    @property
    def pr(self) -> int | None:
        """The PR that brought it: the merge bot's last trailer, else GitHub's mark in the subject."""
        if trailers := _TRAILER.findall(self.message):
            return int(trailers[-1])
        mark = _SUBJECT.search(self.message.partition("\n")[0])
        return int(mark[1] or mark[2]) if mark else None


def git(
    *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None, check: Check = never_stop
) -> bytes:
    inherited = {key: value for key, value in os.environ.items() if key not in ("GIT_DIR", "GIT_WORK_TREE")}
    argv = ["git", "-c", "core.quotePath=false", "-c", "log.showSignature=false", "-c", "color.ui=never", *args]
    try:
        done = run_program(
            argv, {**inherited, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **(env or {})}, check, stdin
        )
    except FileNotFoundError as error:
        raise Problem("no_git") from error
    if done.returncode:
        raise Problem("git_failed", error=tail(done.stderr.decode(errors="replace"), lines=3))
    return done.stdout


def alternates(folders: Iterable[str]) -> str:
    return ":".join(json.dumps(folder, ensure_ascii=False) for folder in folders)


class Repository:
    """The files of a submodule count as its own, where one of `submodules` has that commit."""

    def __init__(self, path: Path, submodules: Sequence[Path] = (), objects: str | None = None) -> None:
        """`objects` is a further folder of them."""
        self.path, self.submodules = path, submodules
        self.stores = stores = [*(f"{folder}/objects" for folder in submodules), *filter(None, [objects])]
        self._env = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": alternates(stores)} if stores else {}

    def output(self, *args: str, stdin: bytes = b"") -> bytes:
        return git("-C", self.path, *args, stdin=stdin, env=self._env)

    def text(self, *args: str) -> str:
        return self.output(*args).decode(errors="surrogateescape")

    def _answer(self, *args: str) -> str | None:
        try:
            return self.text(*args).strip()
        except Problem:
            return None

    def resolve(self, name: str) -> str | None:
        if "\0" in name:
            return None
        found = self._answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return found if found and found.isalnum() else None

    def tagged(self, version: str) -> str | None:
        """The commit of a release's tag."""
        public = version.partition("+")[0]
        names = [public, f"{public}.0", public.removesuffix(".0")]
        tags = (f"refs/tags/{prefix}{name}" for name in names for prefix in ("v", "", "release-", f"{self.path.stem}-"))
        return next(filter(None, map(self.resolve, tags)), None)

    def releases(self) -> dict[Version, str]:
        """The commit of each tag that names a final release, oldest release first."""
        lines = self.text("for-each-ref", "--format=%(refname:strip=2) %(*objectname) %(objectname)", "refs/tags")
        tags = (_RELEASE_TAG.match(line) for line in lines.split("\n"))
        return dict(sorted((Version(tag[1]), tag[2]) for tag in tags if tag))

    @functools.cached_property
    def main(self) -> str:
        """The tip of the default branch. A developer's clone may have another one checked out."""
        names = ("origin/HEAD", "main", "master") if self._answer("config", "core.bare") != "true" else ()
        return next(filter(None, map(self.resolve, (*names, "HEAD"))), "HEAD")

    def is_on_own_branch(self, commit: str) -> bool:
        """As against a commit that only a pull request from a fork holds."""
        refs = ("refs/heads", "refs/tags", "refs/remotes/origin")
        return bool(self._answer("for-each-ref", "--count=1", f"--contains={commit}", *refs))

    def first_release_with(self, commit: str) -> str | None:
        tags = self._answer("for-each-ref", f"--contains={commit}", "--format=%(refname:strip=2) 0", "refs/tags") or ""
        found = [Version(tag[1]) for line in tags.split("\n") if (tag := _RELEASE_TAG.match(line))]
        return str(min(found)) if found else None

    def count(self, good: str | None, bad: str | None) -> int:
        return int(self.text("rev-list", "--count", "--first-parent", f"{good}..{bad}"))

    def is_shallow(self) -> bool:
        return self._answer("rev-parse", "--is-shallow-repository") == "true"

    def merge_base(self, one: str, other: str) -> str | None:
        return self._answer("merge-base", "--end-of-options", one, other)

    def is_ancestor(self, one: str, other: str) -> bool:
        """Of full SHAs. A commit is its own ancestor."""
        return self.merge_base(one, other) == one

    def origin(self) -> str | None:
        return self._answer("config", "remote.origin.url")

    def log(self, *args: str, paths: Iterable[str] = ()) -> list[Commit]:
        records = self.output("log", "-z", "--format=%H %P%n%B", *args, "--", *paths).decode(errors="replace")
        parts = (record.partition("\n") for record in records.split("\0") if record)
        return [Commit(head.split()[0], tuple(head.split()[1:]), message.strip()) for head, _, message in parts]

    def commit(self, sha: str) -> Commit:
        return self.log("-1", "--end-of-options", sha)[0]

    def between(self, good: str, bad: str) -> list[Commit]:
        """The main line after `good` up to `bad`, oldest first."""
        return self.log("--first-parent", "--reverse", "--end-of-options", f"{good}..{bad}")

    def files(self, commit: str) -> dict[str, Blob]:
        entries = self.text("ls-tree", "-rz", "--full-tree", "--end-of-options", commit).split("\0")[:-1]
        split = (entry.partition("\t") for entry in entries)
        files = {path: Blob(info[:6], info.rpartition(" ")[2]) for info, _, path in split}
        for path in self.wanted_submodules(files) if self.submodules else ():
            if self.resolve(files[path].sha):
                files |= {f"{path}/{name}": blob for name, blob in self.files(files.pop(path).sha).items()}
        return files

    @staticmethod
    def wanted_submodules(files: Mapping[str, Blob]) -> list[str]:
        """A project that is built with CMake vendors native libraries, which only a source build needs."""
        paths = (path for path, blob in files.items() if blob.mode == SUBMODULE)
        return [path for path in paths if not (is_native(path) and "CMakeLists.txt" in files)]

    def changed(self, before: str, after: str) -> list[str]:
        found = self.text("diff-tree", "-r", "-z", "--no-renames", before, after).split("\0")[:-1]
        if self.submodules and any(SUBMODULE in modes[:14] for modes in found[::2]):
            old, new = self.files(before), self.files(after)
            return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
        return found[1::2]

    def touched(self, good: str, bad: str, *, functions: bool) -> dict[str, dict[str, set[str]]]:
        """For each commit of the main line, its files, and in each the names of the functions that it edits."""
        detail = ("-p", "-U0", "--no-ext-diff", "--no-textconv", "--no-prefix") if functions else ("--name-only",)
        walk = ("--first-parent", "-m", "--no-renames", "--format=%x00%H", *detail, f"{good}..{bad}", "--")
        found: dict[str, dict[str, set[str]]] = {}
        for record in ("\n" + self.text("-c", _PYTHON_HEADINGS, "log", *walk)).split("\n\0")[1:]:
            sha, *lines = record.split("\n")
            files = found.setdefault(sha, {})
            names: set[str] = set()
            for line in filter(None, lines):
                if not functions:
                    files[line] = set()
                elif line.startswith("diff --git "):
                    names = files.setdefault(line[11 : 11 + (len(line) - 12) // 2], set())
                elif line.startswith("@@"):
                    names.update(re.findall(r"def (\w+)", line))
        return found

    def last_to_touch(self, good: str, bad: str, lines: Iterable[tuple[str, int]]) -> set[str]:
        """The commits of the main line that wrote these lines of `bad`, where they came after `good`."""
        found: set[str] = set()
        for file, own in itertools.groupby(sorted(lines), key=lambda line: line[0]):
            ranges = [f"-L{number},{number}" for _, number in own]
            blame = self._answer(
                "blame", "--first-parent", "--no-textconv", "-sl", *ranges, f"{good}..{bad}", "--", file
            )
            found |= set(re.findall(r"(?m)^[0-9a-f]{40,}", blame or ""))
        return found

    def blobs(self, shas: Iterable[str]) -> Iterator[bytes]:
        wanted = list(shas)
        for start in range(0, len(wanted), _BATCH):
            batch = wanted[start : start + _BATCH]
            names = "\n".join(batch).encode() + b"\n"
            data, at = git("-C", self.path, "cat-file", "--batch", stdin=names, env=self._env), 0
            for sha in batch:
                header = data[at : (at := data.index(b"\n", at) + 1)].split()
                if header[-1] == b"missing":
                    raise Problem("missing_object", sha=sha)
                yield data[at : at + int(header[2])]
                at += int(header[2]) + 1

    def texts(self, commit: str, paths: Iterable[str]) -> dict[str, bytes]:
        """A file that the commit lacks is empty."""
        tree, found = self.files(commit), dict.fromkeys(paths, b"")
        present = [path for path in found if path in tree and tree[path].mode != SUBMODULE]
        return found | dict(zip(present, self.blobs(tree[path].sha for path in present), strict=True))

    def read(self, blob: Blob | None) -> bytes:
        return next(self.blobs([blob.sha])) if blob and blob.mode != SUBMODULE else b""
