"""A commit's change, or some of its hunks, in a form that can be undone in any build."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from runner.builds.build import Build
from runner.builds.git import Repository
from runner.search import hunks, thresholds
from runner.search.hunks import Edit


@dataclass(frozen=True)
class Change:
    edits: Sequence[Edit]
    texts: Mapping[str, bytes]  # of the files that they lie in
    created: frozenset[str]  # the files that the parent lacks
    is_whole: bool  # undoing it gives exactly the parent

    def only(self, edits: Sequence[Edit]) -> "Change":
        return replace(self, edits=edits, is_whole=self.is_whole and len(edits) == len(self.edits))

    def undone_in(self, build: Build) -> Build:
        files = hunks.undone(self.texts, self.edits)
        edits = {path: text if text or path not in self.created else None for path, text in files.items()}
        return replace(build.edited(edits), is_a_guess=True)

    def at(self, repository: Repository, commit: str) -> "Change | None":
        """The same hunks in a later commit, unless their lines have changed."""
        texts = repository.texts(commit, {edit.file for edit in self.edits})
        edits = hunks.carried(self.edits, self.texts, texts)
        return None if edits is None else replace(self, edits=edits, texts=texts, is_whole=False)

    def is_reverted_at(self, repository: Repository, commit: str) -> bool:
        texts = hunks.undone(self.texts, self.edits)
        edits = [edit for path, text in texts.items() for edit in hunks.edits_of(path, self.texts[path], text)]
        is_gone = bool(edits) and not self.at(repository, commit)
        return is_gone and replace(self, edits=edits, texts=texts).at(repository, commit) is not None


def change_of(repository: Repository, parent: str, commit: str, used: Collection[str]) -> Change:
    """The hunks in files that the repro used come first."""
    changed = sorted(
        repository.changed(parent, commit), key=lambda path: (path not in used, path.startswith("test"), path)
    )
    paths = changed[: thresholds.MOST_FILES]
    old, new, in_parent = repository.texts(parent, paths), repository.texts(commit, paths), repository.files(parent)
    edits = [edit for path in paths for edit in hunks.edits_of(path, old[path], new[path])]
    is_whole = {edit.file for edit in edits} == set(changed)  # a mode, a submodule or an empty file has no hunk
    return Change(edits, new, frozenset(path for path in paths if path not in in_parent), is_whole)
