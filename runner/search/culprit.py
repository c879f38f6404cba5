"""Narrow a confirmed commit to the hunks whose undoing restores the speed."""

import math
from collections.abc import Sequence

from runner.builds.build import Build
from runner.builds.git import Repository
from runner.builds.layout import is_native
from runner.measure.lab import RunFailed
from runner.report import Culprit, Hunk
from runner.search import hunks
from runner.search.bisect import looks_bad
from runner.search.hunks import Edit
from runner.search.levels import Levels, Step
from runner.search.trials import Gauge

_MOST_FILES, _MOST_LISTED, _LONGEST_PATCH = 200, 20, 20_000
_NEVER_RUN = (".md", ".rst", ".png", ".svg")


def culprit_of(
    repository: Repository, gauge: Gauge, builds: tuple[Build, Build], step: Step, *, narrow: bool
) -> Culprit:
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

    def without(chosen: Sequence[Edit]) -> Build:
        files = hunks.undone(texts, chosen)
        return builds[1].edited({path: text if text or path in trees[0] else None for path, text in files.items()})

    def restores(chosen: Sequence[Edit]) -> bool:
        try:
            return looks_bad(Levels(step), lambda: gauge.cost(without(chosen))) is False
        except RunFailed:
            return False

    share = 1.0 if len(edits) == 1 else None
    if narrow and can_undo and len(edits) > 1 and len(paths) <= _MOST_FILES:
        fewer = hunks.fewest(edits, restores, gauge.comparer.out_of_time)
        if len(fewer) < len(edits):
            try:
                undoing = gauge.compare(without(fewer), builds[1], step.size.mean)
                if undoing.verdict == "slower":
                    edits, share = fewer, min(undoing.size.mean / step.size.mean, 1.0)
            except RunFailed:
                pass
    found, patch = repository.commit(commit), hunks.patch_of(texts, edits)
    return Culprit(
        commit=commit,
        pr=found.pr,
        title=found.title[:200],
        ratio=math.exp(step.size.mean),
        hunks=tuple(Hunk(file=edit.file, line=edit.start + 1) for edit in edits[:_MOST_LISTED]),
        narrowed=share is not None,
        hunk_share=share,
        patch=patch if len(patch) <= _LONGEST_PATCH else "",
    )
