"""Compare two revisions by the cheapest kind of build that gives an honest answer."""

import re
from dataclasses import dataclass, replace

from runner.builds import pins
from runner.builds.build import Recipe
from runner.builds.layout import is_native
from runner.builds.wheel import Wheels
from runner.compare.comparison import Comparison
from runner.compare.measure import Failed, compare
from runner.compare.plan import Asked
from runner.formats.events import Stage
from runner.formats.job import Job, Revision, Span, Variant
from runner.formats.message import Message
from runner.formats.problem import Problem, Stopped
from runner.investigation import unmeasured
from runner.investigation.project import Project
from runner.investigation.recipes import Recipes
from runner.runs.request import Side
from runner.runs.run import missing_module
from runner.runs.runs import Runs

_MOST_INSTALLS = 4
_NOT_AVAILABLE = ("no_such_version", "index_unreachable", "install_failed")
# How Python fails on native code that does not fit it.
_MISFIT = re.compile(
    r"ImportError|No module named|AttributeError: (module|type object|'_OpNamespace)|undefined symbol"
    r"|operator \S+ does not exist|PackageNotFound"
)


@dataclass(frozen=True)
class Ends:
    """Two revisions that have been compared."""

    span: Span
    recipe: Recipe
    comparison: Comparison
    edited: tuple[str, ...]  # the files that differ
    notes: tuple[Message, ...] = ()

    @property
    def are_versions(self) -> bool:
        return self.comparison.sides[1].build.kind == "wheel"


@dataclass(frozen=True)
class EndsComparer:
    job: Job
    project: Project
    recipes: Recipes
    runs: Runs
    asked: Asked

    def compare(self, span: Span, wheel_version: str | None = None) -> Ends:
        self.runs.tell(Stage(Message("comparing", before=span.before.label, after=span.after.label)))
        with self.runs.budget.stage("ends"):
            ends = self._by_first_recipe_that_runs(span, wheel_version)
            if (
                ends.recipe.runs_native_changes
                or not any(map(is_native, ends.edited))
                or ends.comparison.measured == "slower"
            ):
                return ends
            if ends.comparison.measured == "faster" and (not self.job.search or self.job.question == "fix"):
                return replace(ends, notes=(*ends.notes, Message("faster_without_native")))
            return self._with_native_code(ends)

    def _by_first_recipe_that_runs(self, span: Span, wheel_version: str | None) -> Ends:
        """If none does, the error is the first failure of a run, else the first of a build."""
        errors: list[Problem | Failed] = []
        try:
            for recipe in self.recipes.for_span(span, wheel_version):
                try:
                    return self._by_recipe(span, recipe)
                except (Problem, Failed) as error:
                    errors.append(error)
                    if not (errors[1:] or self._may_work_otherwise(error)):
                        break
        except Problem as problem:
            errors.append(problem)
        raise min(errors, key=lambda error: isinstance(error, Problem), default=Problem("no_repository"))

    def _may_work_otherwise(self, error: Problem | Failed) -> bool:
        if isinstance(error, Problem):
            return error.key in _NOT_AVAILABLE
        is_ours = (module := missing_module(error.log)) is None or module in self.project.layout.packages
        return (
            is_ours
            and bool(_MISFIT.search(error.log))
            and (error.side == "both" or bool(self.recipes.environment.wheel))
        )

    def _by_recipe(self, span: Span, bare: Recipe) -> Ends:
        if not isinstance(bare, Wheels):
            span = Span(before=Revision(commit=span.before.commit), after=Revision(commit=span.after.commit))
        variants = self.job.variants or (Variant(), Variant())
        for attempt in range(_MOST_INSTALLS + 1):
            recipe = self.recipes.with_needs(bare)
            try:
                sides = Side(recipe.make(span.before), variants[0]), Side(recipe.make(span.after), variants[1])
                return self._with_objections(span, recipe, compare(self.runs, sides, self.asked))
            except Failed as failed:
                module = missing_module(failed.log)
                if attempt == _MOST_INSTALLS or not (module and self.recipes.also_needs(module)):
                    raise
        raise AssertionError

    def _with_objections(self, span: Span, recipe: Recipe, comparison: Comparison) -> Ends:
        project, repository = self.project, self.project.repository
        before, after = (side.build.revision.commit for side in comparison.sides)
        edited = repository.changed(before, after) if repository and before and after else []
        found = list(unmeasured.about_the_code(project, comparison, edited))
        if repository and any(map(pins.is_metadata, edited)):
            found += unmeasured.about_pins(repository, comparison, [self.recipes.environment.distributions] * 2)
        pinned = [path for path in unmeasured.replaced_files(project, comparison, edited) if path in project.pinned]
        notes = tuple(Message("script_pinned", path=path, commit=project.pinned_from(path)[:7]) for path in pinned[:3])
        return Ends(span, recipe, comparison.with_objections(*found), tuple(edited), notes)

    def _with_native_code(self, ends: Ends) -> Ends:
        """The Python alone showed no slowdown, and native code changed too: build it, or say that it did not run."""
        assert self.project.repository
        error = None
        try:
            if source := self.recipes.source_builds():
                return self._by_recipe(ends.span, source)
        except (Problem, Failed) as failed:
            error = failed.message
        except Stopped:
            pass
        objection = unmeasured.about_native_code(self.project.repository, ends.comparison, error)
        return replace(ends, comparison=ends.comparison.with_objections(objection))
