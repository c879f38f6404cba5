"""Choose the ends among the revisions that a thread mentions, by timing each of them."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.version import Version

from runner.builds import versions
from runner.builds.build import Recipe
from runner.compare.plan import MissingMetric, plan_for
from runner.compare.series import cost
from runner.formats.events import Stage
from runner.formats.job import MOST_CANDIDATES, Revision, Span, Variant
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.investigation.bench import Bench
from runner.investigation.packages import WithPackages
from runner.runs.request import RunRequest, Side
from runner.runs.run import Run
from runner.runs.runs import RunFailed

_EARLIER_RELEASES = (1, 3)  # how many minor releases back a lone revision is compared with
_NEARLY = 0.8  # of the largest rise; a narrower pair that shows this much is searched sooner


@dataclass(frozen=True)
class Choice:
    span: Span | None  # None where fewer than two of them ran
    rise: float  # from its earlier revision to its later one, in logs
    ran: list[Revision]  # oldest first
    notes: list[Message]


def steepest_rise(costs: Sequence[float]) -> tuple[int, int]:
    """The places of an earlier and a later cost. Where none rises, they are the first and the last."""
    rises = {(a, b): costs[b] - costs[a] for a, b in itertools.combinations(range(len(costs)), 2)}
    if (most := max(rises.values())) <= 0:
        return 0, len(costs) - 1
    return min((pair for pair in rises if rises[pair] >= _NEARLY * most), key=lambda pair: pair[1] - pair[0])


def earlier_releases(than: Version, releases: Sequence[Version]) -> list[Version]:
    """The last patch release of some of the minor releases before it."""
    by_minor = {v.release[:2]: v for v in sorted(releases) if not v.is_prerelease and v.release[:2] < than.release[:2]}
    lines = list(by_minor.values()) or sorted(v for v in releases if not v.is_prerelease and v < Version(than.public))
    return list(dict.fromkeys(lines[max(-back, -len(lines))] for back in _EARLIER_RELEASES if lines))


class Candidates:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._repository, self._notes = bench, bench.project.repository, list[Message]()

    def choose(self, mentioned: Sequence[Revision]) -> Choice:
        known = list(dict.fromkeys(filter(None, map(self._completed, mentioned))))
        known = [*known, *(self._before(known[0]) if len(known) == 1 else ())][:MOST_CANDIDATES]
        recipe, ordered = self._in_order(known)
        timed = {revision: runs for revision in ordered if ordered[1:] and (runs := self._timed(recipe, revision))}
        ran, best = list(timed), None
        with suppress(MissingMetric, Problem):
            plan = plan_for((timed[ran[0]][0], timed[ran[-1]][0]), self._bench.asked) if ran[1:] else None
            for key in plan.deciding if plan else ():
                assert plan
                found = {
                    r: [c for run in timed[r] if (c := cost(run, key, plan.metrics[key])) is not None] for r in ran
                }
                have, costs = [r for r in ran if found[r]], [min(found[r]) for r in ran if found[r]]
                a, b = steepest_rise(costs)
                if not best or costs[b] - costs[a] > best[1]:
                    sign = 1 if plan.metrics[key].better == "lower" else -1
                    values = [(r.label, math.exp(sign * c)) for r, c in zip(have, costs, strict=True)]
                    note = Message("candidates_timed", values=values, unit=plan.metrics[key].unit)
                    best = Span(before=have[a], after=have[b]), costs[b] - costs[a], note
        if not best:
            return Choice(None, 0, ran or ordered, self._notes)
        return Choice(best[0], best[1], ran, [*self._notes, best[2]])

    def _completed(self, revision: Revision) -> Revision | None:
        """As the index knows it, else as a commit. None where neither knows it."""
        with suppress(Problem):
            if revision.version:
                return revision.model_copy(update={"version": self._bench.recipes.wheels.find(revision.version).public})
        return revision.model_copy(update={"version": None}) if revision.commit else None

    def _before(self, lone: Revision) -> list[Revision]:
        tags = self._repository.releases() if self._repository else {}
        if lone.version:
            listed = [Version(v.public) for v in self._bench.recipes.locks.available(self._bench.project.package)]
            return [
                Revision(version=str(v), commit=tags.get(v)) for v in earlier_releases(Version(lone.version), listed)
            ]
        place_of = self._bench.recipes.main_line.place_of
        older = [
            v for v, commit in list(tags.items())[-40:] if (place_of(commit) or 0) < (place_of(lone.commit or "") or 0)
        ]
        return [Revision(commit=tags[v]) for v in earlier_releases(Version("9999"), older)]

    def _in_order(self, known: list[Revision]) -> tuple[Recipe, list[Revision]]:
        """One kind of build serves them all: wheels if all have one, else commits."""
        recipes = self._bench.recipes
        if all(revision.version for revision in known):
            ends = tuple(revision.version or "" for revision in known)
            ordered = sorted(known, key=lambda revision: versions.parsed(revision.version or "") or Version("0"))
            return recipes.wheels.in_one_flavour(ends) if known else recipes.installed, ordered
        commits = [revision.commit or recipes.commit_of(revision.version or "") for revision in known]
        repository = self._repository
        assert repository
        ordered_commits = sorted(
            dict.fromkeys(filter(None, commits)),
            key=lambda commit: (recipes.main_line.place_of(commit) or 0, repository.count(repository.main, commit)),
        )
        return self._bench.nearest_wheel(), [Revision(commit=commit) for commit in ordered_commits]

    def _timed(self, recipe: Recipe, revision: Revision) -> list[Run]:
        runs = self._bench.runs
        runs.tell(Stage(Message("timing_candidate", revision=revision.label)))
        try:
            side = Side(WithPackages(recipe, self._bench.recipes.packages).make(revision), Variant())
            return [runs.once(RunRequest(side, "first")), *runs.round([RunRequest(side, "timed")])]
        except (Problem, RunFailed) as error:
            self._notes.append(Message("candidate_failed", revision=revision.label, error=error.message))
            return []
