"""Where two sides differ in several packages, find the fewest whose older versions restore the speed."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from runner.builds.build import Build
from runner.builds.locks import Locks
from runner.formats.events import Stage
from runner.formats.message import Message
from runner.formats.problem import Problem
from runner.formats.report import Dependency
from runner.runs.runs import RunFailed
from runner.search import hunks, thresholds
from runner.search.levels import Levels, Step, looks_bad, unexplained
from runner.search.timing import TimingSignal


@dataclass(frozen=True)
class SlowerDependencies:
    packages: tuple[Dependency, ...]
    step: Step  # from the slow side with their older versions, to the slow side itself
    explains_all: bool


def slower_dependencies(
    timing: TimingSignal, step: Step, locks: Locks, under_test: Collection[str]
) -> SlowerDependencies | None:
    """`step` compared the two sides. The package under test stays as the slow side has it."""
    assert step.comparison
    before, after = (side.build for side in step.comparison.sides)
    changed = sorted(
        n for n in {*before.lock, *after.lock} - set(under_test) if before.lock.get(n) != after.lock.get(n)
    )
    old, new = ({**locks.environment.distributions, **build.lock} for build in (before, after))
    if not (changed := [name for name in changed if name in old]):  # what the fast side lacks, the slow one needs
        return None
    timing.runs.tell(Stage(Message("trying_packages", names=changed)))

    def with_older(names: Sequence[str]) -> Build:
        lock = {name: version for name, version in after.lock.items() if name not in names}
        lock |= {name: before.lock[name] for name in names if name in before.lock}
        return after.relocked(lock, locks.folder(lock) if lock else None)

    def restores(names: Sequence[str], levels: Levels) -> bool:
        try:
            return looks_bad(levels, lambda: timing.cost(with_older(names))) is False
        except (RunFailed, Problem):  # these versions do not work together
            return False

    try:
        if looks_bad(Levels(step), lambda: timing.cost(with_older(changed))):
            return None
        found = timing.compare(with_older(changed), after, step.size.mean, is_hunch=True)
        if found.verdict != "slower" or found.size.mean < thresholds.LEAST_REMAINDER:
            return None
        names = hunks.fewest(changed, lambda some: restores(some, Levels(found)))
        fewest = timing.compare(with_older(names), after, found.size.mean)
    except (RunFailed, Problem):
        return None
    names, found = (names, fewest) if fewest.verdict == "slower" else (changed, found)
    ratio = math.exp(found.size.mean)
    packages = tuple(Dependency(name=name, before=old[name], after=new.get(name), ratio=ratio) for name in names)
    return SlowerDependencies(packages, found, not unexplained(step, [(found, 1)]))
