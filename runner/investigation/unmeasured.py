"""Objections that come from what differs between two revisions: a change that did not run, or changed the benchmark."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from posixpath import dirname

from packaging.utils import canonicalize_name
from packaging.version import Version

from runner.builds import pins
from runner.builds.git import SUBMODULE, Repository
from runner.builds.layout import is_native
from runner.builds.locks import HEAVY
from runner.builds.versions import flavour_of, parsed
from runner.compare import objections
from runner.compare.comparison import Comparison
from runner.compare.objections import Objection
from runner.formats.job import Terminal
from runner.formats.message import Message
from runner.investigation.project import Project
from runner.runs.run import is_sought

_MOST_NAMED = 3
_VENDORED = re.compile(r"(^|/)(third_party|_?vendor(ed)?|extern(al)?)/")


def _used(comparison: Comparison) -> frozenset[str]:
    return comparison.first[0].used | comparison.first[1].used


def replaced_files(project: Project, comparison: Comparison, edited: Sequence[str]) -> list[str]:
    """Those that differ between the sides and were in use, of which both sides ran one version."""
    is_in_use = {path for path in edited if path in _used(comparison) or project.starts(path)}
    return sorted(is_in_use & {*project.pinned, *project.repro.files})


def about_the_code(project: Project, comparison: Comparison, edited: Sequence[str]) -> Iterator[Objection]:
    packages, replaced = comparison.sides[1].build.packages, replaced_files(project, comparison, edited)
    product = [path for path in edited if project.layout.holds(path) and path not in replaced]
    if packages and not any(run.imported for run in comparison.first) and (product or not edited):
        yield objections.NeverImported(packages[:_MOST_NAMED])
    on_both_sides = (path for path in replaced if all(path in tree for tree in project.trees))
    is_all_that_changed = _used(comparison).isdisjoint({*edited} - {*replaced})
    programs = [
        path
        for path in on_both_sides
        if not project.is_only_a_benchmark(path) or (is_all_that_changed and not project.starts(path))
    ]
    if programs:
        yield objections.ScriptReplaced(tuple(programs[:_MOST_NAMED]))
    helpers = [
        p for p in edited if p in _used(comparison) and p not in (*product, *replaced) and not _VENDORED.search(p)
    ]
    if helpers and _used(comparison).intersection(product):
        yield objections.HelperChanged(tuple(helpers[:_MOST_NAMED]))


def about_submodules(project: Project, comparison: Comparison, edited: Sequence[str]) -> Iterator[Objection]:
    """One that was not checked out matters if it changed, or if a run looked for something in it."""
    sought = comparison.first[0].sought | comparison.first[1].sought
    missing = {path for tree in project.trees for path, blob in tree.items() if blob.mode == SUBMODULE}
    paths = [
        path for path in sorted(missing) if (path in edited and not is_native(path)) or is_sought(f"{path}/", sought)
    ]
    if paths:
        yield objections.SubmoduleMissing(tuple(paths[:_MOST_NAMED]))


def about_the_terminal(
    terminal: Terminal, comparison: Comparison, edited: Sequence[str], variables: Collection[str]
) -> Iterator[Objection]:
    """Whether the runs saw all that the same command sees by hand, where these `variables` are set."""
    sought, used = comparison.first[0].sought | comparison.first[1].sought, _used(comparison)
    paths = [path for path in terminal.edited if path in used or is_sought(path, sought - {f"{dirname(path)}/*"})]
    paths += [path for path in terminal.untracked if is_sought(path, sought)]
    if paths:
        yield objections.NotCommitted(tuple(paths[:_MOST_NAMED]))
    inputs = comparison.first[0].inputs | comparison.first[1].inputs
    if paths := [path for path in edited if terminal.root and f"{terminal.root}/{path}" in inputs]:
        yield objections.ReadTheWorkTree(tuple(paths[:_MOST_NAMED]))
    if names := sorted(name for name in comparison.first[0].unset | comparison.first[1].unset if name in variables):
        yield objections.VariableWithheld(tuple(names[:_MOST_NAMED]))


def about_pins(
    repository: Repository, comparison: Comparison, installed: Sequence[Mapping[str, str]]
) -> Iterator[Objection]:
    """`installed` holds each side's versions. A pin of a tool or an extra matters only if the repro imported it."""
    commits = [side.build.revision.commit or "" for side in comparison.sides]
    before, after = (
        pins.declared_in(repository.texts(c, filter(pins.is_metadata, repository.files(c)))) for c in commits
    )
    imported = {canonicalize_name(module) for run in comparison.first for module in run.modules}
    unmet = [
        str(declared.requirement)
        for name in sorted(before.keys() & after.keys())
        if before[name].requirement.specifier != after[name].requirement.specifier
        for declared, versions in zip((before[name], after[name]), installed, strict=True)
        if (declared.is_required or name in imported)
        and not (name in versions and declared.requirement.specifier.contains(versions[name], prereleases=True))
    ]
    if unmet:
        yield objections.PinNotInstalled(tuple(unmet[: 2 * _MOST_NAMED]))


def about_triton(edited: Sequence[str], installed: Sequence[Mapping[str, str]]) -> Iterator[Objection]:
    """PyTorch pins Triton by a commit. It is a wheel of its own, which not even a source build of PyTorch replaces."""
    before, after = ([versions.get(name) for name in ("triton", "pytorch-triton")] for versions in installed)
    if before == after and (pin := next((path for path in edited if "ci_commit_pins/triton.txt" in path), None)):
        yield objections.PinNotInstalled((pin,))


def about_locks(installed: Sequence[Mapping[str, str]], under_test: Sequence[str]) -> Iterator[Message]:
    """`installed` holds each side's versions."""
    before, after = installed
    changed = [(name, before.get(name), after.get(name)) for name in sorted({*before, *after})]
    if others := [change for change in changed if change[1] != change[2] and change[0] not in under_test]:
        yield Message("locks_differ", changes=sorted(others, key=lambda change: change[0] not in HEAVY))
    for name in dict.fromkeys((*under_test, "torch")):
        flavours = [flavour_of(parsed(versions.get(name, "")) or Version("0")) for versions in installed]
        if flavours[0] != flavours[1]:
            yield Message("flavours_differ", name=name, versions=[versions.get(name) for versions in installed])


def about_native_code(repository: Repository, comparison: Comparison, error: Message | None) -> Objection:
    before, after = (side.build.revision.commit or "" for side in comparison.sides)
    touched = repository.touched(before, after, functions=False)
    commits = tuple(sha[:7] for sha, files in reversed(touched.items()) if any(map(is_native, files)))
    return objections.NativeNotBuilt(commits, error)
