"""Run a job from a terminal: its settings, its progress on stderr, and its report on stdout."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from bot import settings as settings_file
from bot.github.revisions import Resolver
from bot.planning import Sources
from bot.replies.comment import Place, reply
from bot.settings import Settings
from runner.builds.git import is_remote, open_repository, uncommitted
from runner.formats.job import Job, Repro, Source, Span, is_inside
from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.formats.text import decode
from runner.repros.localise import scripts_named
from templates import say


@dataclass(frozen=True)
class Output:
    as_json: bool
    html: Path | None

    def __post_init__(self) -> None:
        if self.html and not os.access(self.html.parent, os.W_OK):
            raise Problem("cannot_write", path=self.html)

    def show(self, report: Report, text: str) -> None:
        print(report.model_dump_json(indent=2) if self.as_json else text.rstrip())
        if self.html:
            from bot.replies.page import report_page

            self.html.write_text(report_page(report), "utf-8")
        if report.verdict == "failed":
            sys.exit(1)


def settings_for(
    config: Path | None,
    sandbox: str | None,
    image: str | None,
    python: str | None,
    timeout_s: float | None,
    budget_s: float | None,
    *,
    own_command: bool,
) -> Settings:
    flags: dict[str, Any] = {
        "sandbox": sandbox and str(sandbox),
        "image": image,
        "python": python,
        "timeout_s": timeout_s,
        "budget_s": budget_s,
    }
    settings = settings_file.load(config, strict=False, **flags)
    if own_command and "sandbox" not in settings.model_fields_set and not image:
        settings = settings.model_copy(update={"sandbox": "local"})
    if (python and settings.sandbox == "docker") or (image and settings.sandbox == "local"):
        raise Problem("wrong_environment_flag", sandbox=settings.sandbox)
    return settings


def flags_for(settings: Settings) -> str:
    """Those that choose the same environment again."""
    names = ("sandbox", "python") if settings.sandbox == "local" else ("sandbox", "image")
    chosen = {name: getattr(settings, name) for name in names if name in settings.model_fields_set}
    return "".join(f" --{name} {shlex.quote(str(value))}" for name, value in chosen.items() if value)


def located(repo: str | None, settings: Settings) -> str | None:
    """A path made absolute, after checking that it is a repository."""
    if repo and not is_remote(repo):
        open_repository(Source(location=repo), settings.data_dir)
        return os.path.abspath(repo)
    return repo


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    console = Console(stderr=True, highlight=False, markup=False)
    with console.status("") as status:

        def tell(sentence: str) -> None:
            status.update(text := Text(sentence.replace("`", "")))
            if not (console.is_terminal and sentence.startswith(("Run ", "Waiting"))):
                console.print(text, style="dim", soft_wrap=True)

        yield tell


def run(job: Job, settings: Settings) -> Report:
    from runner.run_job import run_job

    with _progress() as tell:
        for note in job.notes:
            tell(note)
        try:
            return run_job(job, settings.for_runner(), tell)
        except KeyboardInterrupt:
            tell(say("interrupted"))
            raise


def _slips(resolver: Resolver, span: Span, repro: Repro) -> Iterator[str]:
    """Where what will be measured may not be what the user has in mind."""
    if span.before == span.after:
        yield say("same_ends", end=span.after.label)
    if span.after.commit and (edited := set(uncommitted(resolver.source.location)) - set(repro.files)):
        head, after = resolver.repository.resolve("HEAD"), resolver.repository.commit(span.after.commit)
        is_stash = len(after.parents) > 1 and after.parents[0] == head
        left_out = edited if after.sha == head else edited & set(scripts_named(repro.command))
        if left_out and not is_stash:
            yield say("uncommitted", files=sorted(left_out))


def compare(
    ends: tuple[str, str],
    words: list[str],
    repo: str | None,
    choice: dict[str, Any],
    settings: Settings,
    output: Output,
) -> None:
    command = words[0] if len(words) == 1 else shlex.join(words)
    if not command.strip():
        raise Problem("empty_command")
    resolver = Sources(settings).resolver(None, located(repo or ".", settings))
    try:
        span = resolver.span(*ends)
        trees = [resolver.repository.files(end.commit) for end in (span.before, span.after) if end.commit]
        # A script of the user's own, which neither side has, comes along.
        scripts = [
            name for name in scripts_named(command) if is_inside(name) and not any(name in tree for tree in trees)
        ]
        files = {name: decode(Path(name).read_bytes()) for name in scripts if Path(name).is_file()}
        repro = Repro(command=command, files=files)
        notes = (*_slips(resolver, span, repro), *resolver.notes)
        job = Job(source=resolver.source, repro=repro, ends=span, notes=notes, **choice)
        report = run(job.model_copy(update={"question": "regression" if job.search else "change"}), settings)
    except Problem as problem:
        report = Report.failed(str(problem))
    place = Place(location=repo, verb="bisect" if choice.get("search") else "compare", flags=flags_for(settings))
    output.show(report, reply(report, place))
