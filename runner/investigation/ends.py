"""Compare two revisions by the cheapest kind of build that gives an honest answer."""

import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from runner.builds import pins
from runner.builds.build import Build, Recipe
from runner.builds.layout import is_native
from runner.builds.nearest_wheel import Fit, FitCheck, NearestWheel
from runner.builds.wheel import Wheels
from runner.compare.comparison import Comparison
from runner.compare.measure import Failed, compare
from runner.compare.plan import Asked, MissingMetric
from runner.formats.events import Stage
from runner.formats.job import Job, Revision, Span, Variant
from runner.formats.message import Message
from runner.formats.problem import Problem, Stopped
from runner.investigation import unmeasured
from runner.investigation.fit import check_fit
from runner.investigation.one_side import OneSide, measure_alone
from runner.investigation.packages import WithPackages
from runner.investigation.project import Project
from runner.investigation.recipes import Recipes
from runner.runs.request import Side
from runner.runs.run import missing_module
from runner.runs.runs import RunFailed, Runs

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


@dataclass(frozen=True)
class EndsComparer:
    """Compares the two ends of a span. It holds all that was opened for the job, so later stages get those from it."""

    job: Job
    project: Project
    recipes: Recipes
    runs: Runs
    asked: Asked

    def compare(self, span: Span, wheel_version: str | None = None, *, by_wheels_first: bool = True) -> ComparedSpan:
        """Commits are overlaid on `wheel_version` if they fit it."""
        before, after = (one.label for one in self.job.variants or (span.before, span.after))
        self.runs.tell(Stage(Message("comparing", before=before, after=after)))
        with self.runs.budget.stage("ends"):
            ends = self._by_first_recipe_that_runs(span, self._recipes_for(span, wheel_version, by_wheels_first))
            if ends.ran_all_native_changes or ends.comparison.verdict_before_objections == "slower":
                return ends
            if ends.comparison.verdict_before_objections == "faster" and (
                not self.job.search or self.job.question == "fix"
            ):
                return replace(ends, notes=(*ends.notes, Message("faster_without_native")))
            return self._with_native_code(ends)

    def alone(self, revision: Revision) -> OneSide:
        """Measure one revision, with nothing to compare it with."""
        span, errors = Span(before=revision, after=revision), list[Problem | Failed]()
        self.runs.tell(Stage(Message("measuring")))
        with self.runs.budget.stage("ends"):
            for bare in self._recipes_for(span, None, False):
                try:
                    return self._installing(
                        functools.partial(self._alone_by, WithPackages(bare, self.recipes.packages), revision)
                    )
                except (Problem, Failed) as error:
                    errors.append(error)
        raise next(iter(errors), Problem("no_repository"))

    def _alone_by(self, recipe: Recipe, revision: Revision) -> OneSide:
        side = Side(recipe.make(revision), Variant())
        try:
            return measure_alone(self.runs, side, self.asked, self.job)
        except MissingMetric as missing:
            raise Failed((replace(side), side), [RunFailed(side, missing.message, "")]) from missing
        except RunFailed as failed:
            raise Failed((replace(side), side), [failed]) from failed

    def nearest_wheel(self, version: str | None = None) -> NearestWheel:
        return self.recipes.nearest_wheel(self._fit_of, version)

    def _fit_of(self, build: Build) -> FitCheck:
        if not (name := self.project.import_name) or name not in build.packages:  # an older commit may not have it yet
            return FitCheck(Fit.WORKS)
        return check_fit(self.runs, self.recipes.packages.added_to(build), name)

    def _recipes_for(self, span: Span, wheel_version: str | None, by_wheels_first: bool) -> Iterator[Recipe]:
        if span == NO_REVISION:
            yield self.recipes.installed
        if span.before.version and span.after.version:
            yield self.recipes.wheels.for_both(span.before, span.after)
        if self.project.repository and span.before.commit and span.after.commit:
            nearest = self.nearest_wheel(wheel_version)
            yield from self.recipes.for_commits(as_commits(span), nearest, by_wheels_first=by_wheels_first)

    def _by_first_recipe_that_runs(self, span: Span, recipes: Iterator[Recipe]) -> ComparedSpan:
        """If none does, the error is the misfit that names most wheels, else the first."""
        errors: list[Problem] = []
        for recipe in recipes:
            try:
                return self._by_recipe(span, WithPackages(recipe, self.recipes.packages))
            except Failed as failed:
                if not (misfit := self._misfit(failed)):
                    raise
                errors.append(misfit)
            except Problem as problem:
                if not errors and problem.key not in _TRY_ANOTHER_RECIPE:
                    raise
                errors.append(problem)
        misfits = [error for error in errors if error.key == "does_not_fit"]
        raise max(misfits, key=_wheels_tried, default=next(iter(errors), Problem("no_repository")))

    def _misfit(self, failed: Failed) -> Problem | None:
        """Whether a run failed because its build does not work at all, which is no fault of the repro's."""
        build, module = failed.failures[-1].side.build, missing_module(failed.log)
        is_anothers = module and module not in self.project.layout.packages
        # A checkout is a misfit only if the project has native or generated files, and then both sides lack them.
        fail_alike = failed.side == "both" and failed.message == failed.failures[0].message
        may_misfit = build.kind in ("overlay", "transplant") or (build.kind == "checkout" and fail_alike)
        if is_anothers or not may_misfit or (build.exact and build.wheel) or failed.message.key == "run_timeout":
            return None
        if (check := self._fit_of(build)).fit == Fit.WORKS or (
            check.fit == Fit.IMPORTS and check.error not in failed.log
        ):
            return None
        wheels = list(filter(None, [build.wheel]))
        return Problem("does_not_fit", labels=[build.revision.label], wheels=wheels, error=check.error, log=failed.log)

    def _by_recipe(self, span: Span, recipe: WithPackages) -> ComparedSpan:
        span = span if span.before.version and isinstance(recipe.bare, Wheels) else as_commits(span)
        variants = self.project.variants or (Variant(), Variant())

        def attempt() -> ComparedSpan:
            sides = Side(recipe.make(span.before), variants[0]), Side(recipe.make(span.after), variants[1])
            return self._with_objections(span, recipe, compare(self.runs, sides, self.asked))

        return self._installing(attempt)

    def _installing(self, attempt: Callable[[], Result]) -> Result:
        """A module that a run lacks is installed if it may be, and the runs are then made again."""
        for _ in range(_MOST_INSTALLS):
            try:
                return attempt()
            except Failed as failed:
                if not ((module := missing_module(failed.log)) and self.recipes.packages.also_needs(module)):
                    raise
        return attempt()

    def _with_objections(self, span: Span, recipe: WithPackages, comparison: Comparison) -> ComparedSpan:
        project, repository = self.project, self.project.repository
        before, after = (side.build.revision.commit for side in comparison.sides)
        edited = repository.changed(before, after) if repository and before and after else []
        found = [] if self.job.variants else list(unmeasured.about_the_code(project, comparison, edited))
        found += unmeasured.about_submodules(project, comparison, edited)
        if self.job.terminal:
            found += unmeasured.about_the_terminal(self.job.terminal, comparison, edited, os.environ.keys())
        installed = [{**self.recipes.environment.distributions, **side.build.lock} for side in comparison.sides]
        if repository and any(map(pins.is_metadata, edited)):
            found += unmeasured.about_pins(repository, comparison, installed)
        found += unmeasured.about_triton(edited, installed)
        pinned = [path for path in unmeasured.replaced_files(project, comparison, edited) if path in project.pinned]
        notes = [Message("script_pinned", path=path, commit=project.pinned_from(path)[:7]) for path in pinned[:3]]
        notes += unmeasured.about_locks(installed, project.known_package)
        return ComparedSpan(span, recipe, comparison.with_objections(*found), tuple(edited), tuple(notes))

    def _with_native_code(self, ends: ComparedSpan) -> ComparedSpan:
        """The Python alone showed no slowdown, and native code changed too: build it, or say that it did not run."""
        assert self.project.repository
        error = None
        try:
            if source := self.recipes.source_builds():
                return self._by_recipe(ends.span, WithPackages(source, self.recipes.packages))
        except (Problem, Failed) as failed:
            error = failed.message
        except Stopped:
            pass
        objection = unmeasured.about_native_code(self.project.repository, ends.comparison, error)
        return replace(ends, comparison=ends.comparison.with_objections(objection))


def as_commits(span: Span) -> Span:
    before, after = (end.model_copy(update={"version": None}) for end in (span.before, span.after))
    return Span(before=before, after=after)


def _wheels_tried(misfit: Problem) -> int:
    return len(str(misfit.message.facts["wheels"]))
