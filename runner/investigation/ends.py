"""Compare two revisions by the cheapest kind of build that gives an honest answer."""

import re
from dataclasses import dataclass, replace

from runner.builds.build import Recipe
from runner.builds.layout import is_native
from runner.builds.wheel import Wheels
from runner.compare.comparison import Comparer, Comparison, Failed
from runner.formats.job import Revision, Span
from runner.formats.problem import Problem
from runner.investigation.builder import Builder
from runner.runs.run import missing_module
from templates import say

_MOST_INSTALLS = 4
# How Python fails on native code that does not fit it.
_MISFIT = re.compile(
    r"ImportError|No module named|AttributeError: (module|type object|'_OpNamespace)|undefined symbol"
    r"|operator \S+ does not exist|PackageNotFound"
)


@dataclass(frozen=True)
class Ends:
    span: Span
    recipe: Recipe
    comparison: Comparison
    edited: tuple[str, ...]  # the files that differ


def compare_ends(builder: Builder, comparer: Comparer, span: Span, wheel_version: str | None = None) -> Ends:
    first: Problem | Failed | None = None
    recipes = builder.recipes(span, wheel_version)
    while True:
        try:
            if not (recipe := next(recipes, None)):
                raise first or Problem("no_repository")
            ends = _with_recipe(builder, comparer, span, recipe)
            break
        except (Problem, Failed) as error:
            is_missing = isinstance(error, Problem) and error.key in (
                "no_such_version",
                "index_unreachable",
                "install_failed",
            )
            is_misfit = isinstance(error, Failed) and _is_misfit(builder, error)
            if error is first or not (first or is_missing or is_misfit):
                raise
            first = error if first is None or (isinstance(first, Problem) and isinstance(error, Failed)) else first
    native = [path for path in ends.edited if is_native(path)]
    if not native or ends.recipe.runs_native_changes or ends.comparison.verdict == "slower":
        return ends
    seeks_slowdown = comparer.job.search and comparer.job.question != "fix"
    if ends.comparison.verdict == "faster" and not seeks_slowdown:
        notes = (*ends.comparison.notes, say("faster_without_native"))
        return replace(ends, comparison=replace(ends.comparison, notes=notes))
    return _with_native_code(builder, comparer, ends)


def _is_misfit(builder: Builder, failed: Failed) -> bool:
    module = missing_module(failed.failure.log)
    is_ours = module is None or builder.is_under_test(module)
    return (
        is_ours
        and bool(_MISFIT.search(failed.failure.log))
        and (failed.failure.side == "both" or bool(builder.environment.wheel))
    )


def _with_recipe(builder: Builder, comparer: Comparer, span: Span, recipe: Recipe) -> Ends:
    if not isinstance(recipe, Wheels):
        span = Span(before=Revision(commit=span.before.commit), after=Revision(commit=span.after.commit))
    builds = recipe.make(span.before), recipe.make(span.after)
    for attempt in range(_MOST_INSTALLS + 1):
        try:
            comparison = comparer.compare(builds)
            break
        except Failed as failed:
            module = missing_module(failed.failure.log)
            if attempt == _MOST_INSTALLS or not (module and builder.also_needs(module)):
                failed.builds = builds
                raise
            comparer.lab.set_up(builder.setup())
    commits = [build.revision.commit for build in builds]
    edited = (
        builder.repository.changed(commits[0], commits[1]) if builder.repository and commits[0] and commits[1] else []
    )
    is_unproven = builds[1].packages and not any(run.imported for run in comparison.cold)
    if is_unproven and comparison.verdict == "no_change" and (not edited or any(map(builder.is_product, edited))):
        comparison = comparison.doubted(say("never_imported", packages=builds[1].packages[:3]))
    replaced = [path for path in edited if builder.is_replaced(path) and not re.search("bench|perf|repro|test", path)]
    if comparison.verdict == "no_change" and replaced and not any(map(builder.is_product, set(edited) - set(replaced))):
        comparison = comparison.doubted(say("only_the_script_changed", paths=replaced[:3]))
    return Ends(span, recipe, comparison, tuple(edited))


def _with_native_code(builder: Builder, comparer: Comparer, ends: Ends) -> Ends:
    """The Python alone showed no slowdown, and native code changed too: build it, or say that it did not run."""
    assert builder.repository
    error = None
    if source := builder.source_builds():
        try:
            return _with_recipe(builder, comparer, ends.span, source)
        except (Problem, Failed) as failed:
            error = str(failed)
    touched = builder.repository.touched(ends.span.before.commit or "", ends.span.after.commit or "", functions=False)
    commits = [sha[:7] for sha, files in reversed(touched.items()) if any(map(is_native, files))]
    reason = say("native_not_built", commits=commits, error=error, python=ends.comparison.verdict)
    return replace(ends, comparison=ends.comparison.doubted(" ".join(filter(None, (reason, ends.comparison.reason)))))
