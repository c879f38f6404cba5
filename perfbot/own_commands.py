"""The commands that measure what a user typed: `compare`, `bisect`, `versus` and `tune`."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from bot.github.revisions import Resolver
from bot.planning import OwnCommand, Sources
from bot.replies.comment import reply
from bot.replies.place import Place
from bot.service import suites
from bot.settings import Settings
from perfbot.measuring import Output, flags_for, located, run
from perfbot.snapshot import snapshot
from perfbot.working_folder import WorkingFolder
from runner.formats.job import Better, Job, Repro, Revision, Span, Sweep
from runner.formats.problem import Problem
from runner.formats.report import Report


@dataclass(frozen=True)
class Typed:
    """All of a command line but its revisions and commands."""

    repo: str | None
    settings: Settings
    output: Output
    metric: str | None = None
    better: Better | None = None
    sweep: Sweep | None = None

    def own(self, commands: Sequence[str], resolver: Resolver, span: Span | None) -> OwnCommand:
        """The last of the commands is the repro."""
        if not all(command.strip() for command in commands):
            raise Problem("empty_command")
        if self.sweep and not any(f"{{{self.sweep.name}}}" in command for command in commands):
            raise Problem("sweep_not_in_command", name=self.sweep.name)
        folder, repository = (
            WorkingFolder.of(resolver.source.location),
            resolver.repository if span and span.after.commit else None,
        )
        repro = Repro(command=commands[-1], files=folder.own_scripts(commands, repository, span))
        return OwnCommand(repro, folder.terminal(span, list(repro.files)), self.metric, self.better, self.sweep)

    def show(self, make_job: Callable[[], Job]) -> None:
        try:
            report = run(make_job(), self.settings)
        except Problem as problem:
            if problem.key in ("empty_command", "sweep_not_in_command"):
                raise
            report = Report.failed(problem)
        place = Place(location=self.repo, flags=flags_for(self.settings))
        self.output.show(report, reply(report, place), place)


def command_of(words: Sequence[str]) -> str:
    """One word is a whole shell command, which the user quoted. Several are a program and its arguments."""
    command = words[0] if len(words) == 1 else " ".join(map(_quoted, words))
    if not command.strip():
        raise Problem("empty_command")
    return command


def _quoted(word: str) -> str:
    return (
        word
        if shlex.quote(bare := word.replace("{", "").replace("}", "")) == bare and "," not in word
        else shlex.quote(word)
    )


@contextmanager
def _as_it_is(resolver: Resolver, settings: Settings) -> Iterator[tuple[Resolver, Revision]]:
    """The working folder. A repository that has none stands at its `HEAD`."""
    if not (root := WorkingFolder.of(resolver.source.location).root):
        yield resolver, resolver.revision("HEAD")
        return
    with snapshot(root, resolver.source, settings.data_dir) as (source, revision):
        yield Resolver(source, settings.data_dir), revision


@contextmanager
def _one_revision(typed: Typed, name: str | None = None) -> Iterator[tuple[Resolver, Revision | None]]:
    """Outside a repository there is none, and the commands run on what is installed."""
    resolver = Sources(typed.settings).resolver(None, located(typed.repo, typed.settings) or os.getcwd())
    head = None
    with suppress(*() if typed.repo or name else (Problem,)):
        head = resolver.revision(name or "HEAD")
    if name or not head:
        yield resolver, head
    else:
        with _as_it_is(resolver, typed.settings) as found:
            yield found


def _suite(resolver: Resolver, commit: str | None, name: str | None) -> suites.DeclaredSuite:
    """From the file in the working folder, or else as that commit has it. Without a name, it is the only one."""
    repository = resolver.repository
    commit = commit or repository.resolve("HEAD") or ""
    root = WorkingFolder.of(resolver.source.location).root
    at_hand = (root / suites.PATH).read_bytes() if root and (root / suites.PATH).is_file() else None
    declared = suites.parse(at_hand or repository.texts(commit, [suites.PATH])[suites.PATH])
    if not declared:
        raise Problem("no_suites", found=suites.found_in(repository, commit))
    if not (chosen := [suite for suite in declared if suite.name == name or not (name or declared[1:])]):
        raise Problem("no_such_suite", name=name or "", known=[suite.name for suite in declared])
    return chosen[0]


def compare(revisions: Sequence[str], words: Sequence[str], suite: str | None, typed: Typed, *, searches: bool) -> None:
    resolver = Sources(typed.settings).resolver(None, located(typed.repo or ".", typed.settings))

    def job_for(resolver: Resolver, span: Span) -> Job:
        if words:
            commands = WorkingFolder.of(resolver.source.location).placed([command_of(words)])
            return typed.own(commands, resolver, span).between(resolver, span, searches=searches)
        found = _suite(resolver, span.after.commit, suite)
        own = replace(typed, metric=typed.metric or found.metric).own([found.command], resolver, span)
        own = replace(own, repro=own.repro.model_copy(update={"requirements": found.requirements}))
        timeout_s = None if "timeout_s" in typed.settings.model_fields_set else found.timeout_s
        return own.between(resolver, span, searches=searches).model_copy(update={"timeout_s": timeout_s})

    if revisions[1:]:
        return typed.show(lambda: job_for(resolver, resolver.span(*revisions)))
    with _as_it_is(resolver, typed.settings) as (resolver, folder):
        base = resolver.revision(next(iter(revisions), "HEAD"), is_end=False)
        if base.commit == folder.commit:
            raise Problem("no_changes")
        return typed.show(lambda: job_for(resolver, Span(before=base, after=folder)))


def versus(commands: tuple[str, str], typed: Typed) -> None:
    with _one_revision(typed) as (resolver, head):
        first, _ = placed = WorkingFolder.of(resolver.source.location).placed(commands)
        own = typed.own(placed, resolver, Span(before=head, after=head) if head else None)
        typed.show(lambda: own.against(first, resolver.source, head))


def tune(revision: str | None, words: Sequence[str], typed: Typed) -> None:
    with _one_revision(typed, revision) as (resolver, head):
        placed = WorkingFolder.of(resolver.source.location).placed([command_of(words)])
        own = typed.own(placed, resolver, Span(before=head, after=head) if head else None)
        typed.show(lambda: own.tuned(resolver.source, head))
