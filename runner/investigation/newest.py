"""Try the newest release and the default branch. Where the slowdown is gone there, find what fixed it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from packaging.version import Version

from runner.builds.build import Recipe
from runner.formats.events import Stage
from runner.formats.job import Revision
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import Newest
from runner.investigation.bench import Bench
from runner.investigation.ends import ComparedSpan
from runner.investigation.packages import WithPackages
from runner.search.bisect import Broken
from runner.search.levels import Levels, looks_bad
from runner.search.line import Line
from runner.search.recovery import Recovery, narrowed
from runner.search.timing import TimingSignal


def try_newest(bench: Bench, ends: ComparedSpan) -> Iterator[Newest | Message]:
    """It stops at the first that is fixed. What cannot be built or run gives a note."""
    timing = TimingSignal(bench.runs, ends.comparison, ends.comparison.lead)
    for label, line in _lines_from_the_slow_end(bench, ends, timing):
        bench.runs.tell(Stage(Message("trying_newest", label=label)))
        try:
            drop = _drop(line, timing)
        except Broken as broken:
            yield Message("newest_failed", label=label, error=line.errors[broken.point])
            continue
        if drop is False:
            yield Newest(label=label, is_fixed=False)
        elif drop:
            yield _fixed(bench, label, line, narrowed(line, drop), math.exp(drop.step.size.mean))
            return


def _drop(line: Line, timing: TimingSignal) -> Recovery | Literal[False] | None:
    """False if the line's last point is as slow as the slow end, and None if the runs cannot tell."""
    if looks_bad(Levels(timing.ends_step), lambda: line.cost(line.last)):
        return False
    step = line.compare(line.last, 0, timing.ends_step.size.mean)
    is_most = step.verdict == "slower" and step.size.mean > timing.ends_step.size.mean / 2
    return Recovery(0, line.last, step) if is_most else None


def _commit_line(bench: Bench, timing: TimingSignal, slow: str, newer: str, recipe: Recipe | None) -> Line | None:
    repository = bench.project.repository
    commits = repository.between(slow, newer) if repository else []
    revisions = [Revision(commit=sha) for sha in (slow, *(commit.sha for commit in commits))]
    recipe = recipe or WithPackages(bench.nearest_wheel(), bench.recipes.packages)
    return Line(revisions, recipe, timing) if commits else None


def _lines_from_the_slow_end(bench: Bench, ends: ComparedSpan, timing: TimingSignal) -> Iterator[tuple[str, Line]]:
    repository, slow = bench.project.repository, ends.span.after
    if ends.are_versions:
        wheels = bench.recipes.wheels.in_one_flavour((ends.span.before.version or "", slow.version or ""))
        releases = [Version(v.public) for v in wheels.locks.available(wheels.package) if not v.is_prerelease]
        if (newest := max(releases, default=None)) and newest > Version(wheels.find(slow.version or "").public):
            revisions = wheels.between(slow, Revision(version=str(newest), pins=slow.pins))
            yield str(newest), Line(revisions, ends.recipe, timing)
    if not repository:
        return
    own = (
        None if ends.are_versions or ends.recipe.runs_native_changes or bench.recipes.main_line.wheels else ends.recipe
    )
    commit = bench.recipes.commit_of(slow.version) if ends.are_versions and slow.version else slow.commit
    tags = [(str(version), tag) for version, tag in repository.releases().items()][-1:] * (not ends.are_versions)
    for newer, label in {tip: label for label, tip in (*tags, ("main", repository.main))}.items():
        if commit and (line := _commit_line(bench, timing, commit, newer, own)) and _is_later(bench, newer, commit):
            yield label, line


def _is_later(bench: Bench, one: str, other: str) -> bool:
    place_of = bench.recipes.main_line.place_of
    return (place_of(one) or 0) > (place_of(other) or 0)


def _fixed(bench: Bench, label: str, line: Line, drop: Recovery, ratio: float) -> Newest:
    found, repository = Newest(label=label, is_fixed=True, ratio=ratio), bench.project.repository
    slow, fast = line.revisions[drop.slow], line.revisions[drop.fast]
    if drop.fast - drop.slow > 1:
        return found
    if slow.version and fast.version:
        found = found.model_copy(update={"fixed_in": fast.version})
        with suppress(Problem, Broken):
            old, new = map(bench.recipes.commit_of, (slow.version, fast.version))
            inner = _commit_line(bench, line.timing, old, new, None) if old and new else None
            if inner and (step := inner.compare(inner.last, 0, drop.step.size.mean)).verdict == "slower":
                closer = _fixed(bench, label, inner, narrowed(inner, Recovery(0, inner.last, step)), ratio)
                return closer.model_copy(update={"fixed_in": fast.version})
        return found
    assert repository and fast.commit
    return found.model_copy(update={"fixed_by": fast.commit, "title": repository.commit(fast.commit).title[:200]})
