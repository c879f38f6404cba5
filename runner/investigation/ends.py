"""Compare two revisions by the cheapest kind of build that gives an honest answer."""

import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from runner.builds import pins
from runner.builds.build import Recipe
from runner.builds.layout import is_native
from runner.builds.nearest_wheel import Fit, NearestWheel
from runner.builds.wheel import Wheels
from runner.compare.comparison import Comparison
from runner.compare.first_use import with_a_rehearsal
from runner.compare.measure import Failed, compare
from runner.compare.plan import MissingMetric
from runner.formats.events import Stage
from runner.formats.job import Revision, Span, Variant, Versus
from runner.formats.message import Message
from runner.formats.problem import Problem, Stopped
from runner.investigation import unmeasured
from runner.investigation.bench import Bench
from runner.investigation.one_run import Chosen, choose
from runner.investigation.one_side import OneSide, measure_alone
from runner.investigation.packages import WithPackages
from runner.runs.request import Side
from runner.runs.run import missing_module
from runner.runs.runs import RunFailed

Result = TypeVar("Result")
NO_REVISION = Span(before=Revision(), after=Revision())
_MOST_INSTALLS = 4
_TRY_ANOTHER_RECIPE = ("no_such_version", "index_unreachable", "install_failed", "does_not_fit")


@dataclass(frozen=True)
class ComparedSpan:
    """Two revisions that have been compared."""

    span: Span
    recipe: WithPackages
    comparison: Comparison
    edited: tuple[str, ...]  # the files that differ
    notes: tuple[Message, ...] = ()

    @property
    def are_versions(self) -> bool:
        return self.comparison.sides[1].build.kind == "wheel"

    @property
    def are_on_two_wheels(self) -> bool:
        return isinstance(self.recipe.bare, NearestWheel)

    @property
    def ran_all_native_changes(self) -> bool:
        are_exact = all(side.build.exact and side.build.wheel for side in self.comparison.sides)
        return self.recipe.runs_native_changes or are_exact or not any(map(is_native, self.edited))


def compare_span(
    bench: Bench, span: Span, wheel_version: str | None = None, *, by_wheels_first: bool = True
) -> ComparedSpan:
    """Commits are overlaid on `wheel_version` if they fit it."""
    before, after = (one.label for one in bench.job.variants or (span.before, span.after))
    bench.runs.tell(Stage(Message("comparing", before=before, after=after)))
    with bench.runs.budget.stage("ends"):
        ends = _by_first_recipe_that_runs(bench, span, _recipes_for(bench, span, wheel_version, by_wheels_first))
        is_slower = ends.comparison.is_a_glance or ends.comparison.verdict_before_objections == "slower"
        if ends.ran_all_native_changes or is_slower:
            return ends
        if ends.comparison.verdict_before_objections == "faster" and (
            not bench.job.search or bench.job.expects == "fix"
        ):
            return replace(ends, notes=(*ends.notes, Message("faster_without_native")))
        return _with_native_code(bench, ends)


def measure_revision(bench: Bench, revision: Revision) -> OneSide | tuple[Chosen, ComparedSpan]:
    """Run one revision. A thread's timings are compared with each other, where it prints several."""
    span, errors = Span(before=revision, after=revision), list[Problem | Failed]()
    bench.runs.tell(Stage(Message("measuring")))
    with bench.runs.budget.stage("ends"):
        for bare in _recipes_for(bench, span, None, False):
            try:
                recipe = WithPackages(bare, bench.recipes.packages)
                return _installing(bench, functools.partial(_alone_by, bench, recipe, span))
            except (Problem, Failed) as error:
                errors.append(error)
    raise next(iter(errors), Problem("no_repository"))


def _alone_by(bench: Bench, recipe: WithPackages, span: Span) -> OneSide | tuple[Chosen, ComparedSpan]:
    side = Side(recipe.make(span.after), Variant())
    try:
        if bench.job.search and (chosen := choose(bench, side)):
            found = _compared(bench, chosen.sides)
            return chosen, ComparedSpan(span, recipe, found if chosen.claimed.is_sure else _faster_first(found), ())
        return measure_alone(bench.runs, side, bench.asked, bench.job)
    except MissingMetric as missing:
        raise Failed((replace(side), side), [RunFailed(side, missing.message, "")]) from missing
    except RunFailed as failed:
        raise Failed((replace(side), side), [failed]) from failed


def _compared(bench: Bench, sides: tuple[Side, Side]) -> Comparison:
    return with_a_rehearsal(bench.runs, compare(bench.runs, sides, bench.asked), bench.project.repro.files)


def _faster_first(found: Comparison) -> Comparison:
    return found.swapped if found.verdict_before_objections == "faster" else found


def _recipes_for(bench: Bench, span: Span, wheel_version: str | None, by_wheels_first: bool) -> Iterator[Recipe]:
    if span == NO_REVISION:
        yield bench.recipes.installed
    if span.before.version and span.after.version:
        yield bench.recipes.wheels.for_both(span.before, span.after)
    if bench.project.repository and span.before.commit and span.after.commit:
        nearest = bench.nearest_wheel(wheel_version)
        yield from bench.recipes.for_commits(as_commits(span), nearest, by_wheels_first=by_wheels_first)


def _by_first_recipe_that_runs(bench: Bench, span: Span, recipes: Iterator[Recipe]) -> ComparedSpan:
    """If none does, the error is the misfit that names most wheels, else the first."""
    errors: list[Problem] = []
    for recipe in recipes:
        try:
            return _by_recipe(bench, span, WithPackages(recipe, bench.recipes.packages))
        except Failed as failed:
            if not (misfit := _misfit(bench, failed)):
                raise
            errors.append(misfit)
        except Problem as problem:
            if not errors and problem.key not in _TRY_ANOTHER_RECIPE:
                raise
            errors.append(problem)
    misfits = [error for error in errors if error.key == "does_not_fit"]
    raise max(
        misfits, key=lambda one: len(one.message.facts["wheels"]), default=next(iter(errors), Problem("no_repository"))
    )


def _misfit(bench: Bench, failed: Failed) -> Problem | None:
    """Whether a run failed because its build does not work at all, which is no fault of the repro's."""
    build, module = failed.failures[-1].side.build, missing_module(failed.log)
    is_anothers = module and module not in bench.project.layout.packages
    # A checkout is a misfit only if the project has native or generated files, and then both sides lack them.
    fail_alike = failed.side == "both" and failed.message == failed.failures[0].message
    may_misfit = build.is_on_a_wheel or (build.kind == "checkout" and fail_alike)
    if is_anothers or not may_misfit or (build.exact and build.wheel) or failed.message.key == "run_timeout":
        return None
    if (check := bench.fit_of(build)).fit == Fit.WORKS or (check.fit == Fit.IMPORTS and check.error not in failed.log):
        return None
    wheels = list(filter(None, [build.wheel]))
    return Problem("does_not_fit", labels=[build.revision.label], wheels=wheels, error=check.error, log=failed.log)


def _by_recipe(bench: Bench, span: Span, recipe: WithPackages) -> ComparedSpan:
    span = span if span.before.version and isinstance(recipe.bare, Wheels) else as_commits(span)
    variants = bench.project.variants or (Variant(), Variant())

    def attempt() -> ComparedSpan:
        sides = Side(recipe.make(span.before), variants[0]), Side(recipe.make(span.after), variants[1])
        found, question = _compared(bench, sides), bench.job.question
        is_open = isinstance(question, Versus) and not question.is_ordered
        return _with_objections(bench, span, recipe, _faster_first(found) if is_open else found)

    return _installing(bench, attempt)


def _installing(bench: Bench, attempt: Callable[[], Result]) -> Result:
    """A module that a run lacks is installed if it may be, and the runs are then made again."""
    for _ in range(_MOST_INSTALLS):
        try:
            return attempt()
        except Failed as failed:
            if not ((module := missing_module(failed.log)) and bench.recipes.packages.also_needs(module)):
                raise
    return attempt()


def _with_objections(bench: Bench, span: Span, recipe: WithPackages, comparison: Comparison) -> ComparedSpan:
    project, repository = bench.project, bench.project.repository
    before, after = (side.build.revision.commit for side in comparison.sides)
    edited = repository.changed(before, after) if repository and before and after else []
    found = [] if bench.job.variants else list(unmeasured.about_the_code(project, comparison, edited))
    found += unmeasured.about_submodules(project, comparison, edited)
    if bench.job.terminal:
        found += unmeasured.about_the_terminal(bench.job.terminal, comparison, edited, os.environ.keys())
    installed = [{**bench.recipes.environment.distributions, **side.build.lock} for side in comparison.sides]
    if repository and any(map(pins.is_metadata, edited)):
        found += unmeasured.about_pins(repository, comparison, installed)
    found += unmeasured.about_triton(edited, installed)
    pinned = [path for path in unmeasured.replaced_files(project, comparison, edited) if path in project.pinned]
    notes = [Message("script_pinned", path=path, commit=project.pinned_from(path)[:7]) for path in pinned[:3]]
    notes += unmeasured.about_locks(installed, project.known_package)
    return ComparedSpan(span, recipe, comparison.with_objections(*found), tuple(edited), tuple(notes))


def _with_native_code(bench: Bench, ends: ComparedSpan) -> ComparedSpan:
    """The Python alone showed no slowdown, and native code changed too: build it, or say that it did not run."""
    assert bench.project.repository
    error = None
    try:
        if source := bench.recipes.source_builds():
            return _by_recipe(bench, ends.span, WithPackages(source, bench.recipes.packages))
    except (Problem, Failed) as failed:
        error = failed.message
    except Stopped:
        pass
    objection = unmeasured.about_native_code(bench.project.repository, ends.comparison, error)
    return replace(ends, comparison=ends.comparison.with_objections(objection))


def as_commits(span: Span) -> Span:
    before, after = (end.model_copy(update={"version": None}) for end in (span.before, span.after))
    return Span(before=before, after=after)
