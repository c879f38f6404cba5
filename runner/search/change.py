"""Narrow a confirmed commit to the hunks whose undoing restores the speed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from runner.builds.build import Build
from runner.builds.git import Repository
from runner.builds.layout import is_native
from runner.formats.job import Revision
from runner.formats.report import Culprit, Hunk
from runner.runs.lab import RunFailed
from runner.search import hunks
from runner.search.bisect import looks_bad
from runner.search.hunks import Edit
from runner.search.levels import Levels, Step
from runner.search.trials import Gauge
from templates import say

_MOST_FILES, _MOST_LISTED, _LONGEST_PATCH = 200, 20, 20_000
_NEVER_RUN = (".md", ".rst", ".png", ".svg")


@dataclass(frozen=True)
class Change:
    """Hunks of a commit, and the files that they lie in."""

    commit: str
    edits: Sequence[Edit]
    texts: Mapping[str, bytes]
    created: frozenset[str]  # the files that its parent lacks
    step: Step  # the commit against its parent
    can_undo: bool  # whole, and without compiling
    share: float = 1.0  # of the step, that the hunks cause

    @property
    def label(self) -> str:
        return Revision(commit=self.commit).label

    def undone_in(self, build: Build) -> Build:
        files = hunks.undone(self.texts, self.edits)
        return build.edited({path: text if text or path not in self.created else None for path, text in files.items()})

    def at(self, repository: Repository, commit: str) -> "Change | None":
        """The same hunks in a later commit, unless their lines have changed."""
        tree = repository.files(commit)
        texts = {path: repository.read(tree.get(path)) for path in {edit.file for edit in self.edits}}
        edits = hunks.carried(self.edits, self.texts, texts)
        return None if edits is None else replace(self, edits=edits, texts=texts)

    def is_reverted_at(self, repository: Repository, commit: str) -> bool:
        texts = hunks.undone(self.texts, self.edits)
        edits = [edit for path, text in texts.items() for edit in hunks.edits_of(path, self.texts[path], text)]
        return replace(self, edits=edits, texts=texts).at(repository, commit) is not None


def culprit_of(
    repository: Repository, gauge: Gauge, builds: tuple[Build, Build], step: Step, *, narrow: bool
) -> tuple[Culprit, Change]:
    parent, commit = (build.revision.commit or "" for build in builds)
    can_undo = builds[1].kind in ("checkout", "overlay")
    trees = repository.files(parent), repository.files(commit)
    paths = [path for path in repository.changed(parent, commit) if not (can_undo and is_native(path))]
    paths = [path for path in paths if not path.endswith(_NEVER_RUN)] or repository.changed(parent, commit)
    texts = {path: repository.read(trees[1].get(path)) for path in paths[:_MOST_FILES]}
    edits = [
        edit for path, text in texts.items() for edit in hunks.edits_of(path, repository.read(trees[0].get(path)), text)
    ]
    edits.sort(key=lambda edit: (edit.file.startswith("test"), edit.file, edit.start))
    can_undo = can_undo and bool(edits) and len(paths) <= _MOST_FILES
    whole = Change(commit, edits, texts, frozenset(texts.keys() - trees[0].keys()), step, can_undo)

    def without(chosen: Sequence[Edit]) -> Build:
        return replace(whole, edits=chosen).undone_in(builds[1])

    def restores(chosen: Sequence[Edit]) -> bool:
        try:
            return looks_bad(Levels(step), lambda: gauge.cost(without(chosen))) is False
        except RunFailed:
            return False

    share = 1.0 if len(edits) == 1 else None
    if narrow and can_undo and len(edits) > 1:
        gauge.comparer.lab.tell(say("undoing_hunks", culprit=builds[1].revision.label))
        fewer = hunks.fewest(edits, restores, gauge.comparer.out_of_time)
        if len(fewer) < len(edits):
            try:
                undoing = gauge.compare(without(fewer), builds[1], step.size.mean)
                if undoing.verdict == "slower":
                    edits, share = fewer, min(undoing.size.mean / step.size.mean, 1.0)
            except RunFailed:
                pass
    found, patch = repository.commit(commit), hunks.patch_of(texts, edits)
    culprit = Culprit(
        commit=commit,
        pr=found.pr,
        title=found.title[:200],
        ratio=math.exp(step.size.mean),
        hunks=tuple(Hunk(file=edit.file, line=edit.start + 1) for edit in edits[:_MOST_LISTED]),
        narrowed=share is not None,
        hunk_share=share,
        patch=patch if len(patch) <= _LONGEST_PATCH else "",
    )
    return culprit, replace(whole, edits=edits, share=share or 1)
