"""Run a job from a terminal: its settings, its progress on stderr, and its report on stdout."""

import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from rich.console import Console
from rich.text import Text

from bot import settings as settings_file
from bot.replies.headline import early_answer
from bot.replies.place import Place
from bot.settings import Settings
from runner.builds.clones import is_remote, open_repository
from runner.formats.events import Event, ReportSoFar, RunStarted, Tell
from runner.formats.job import Job, Source
from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.formats.text import redact

_STARTED = time.monotonic()  # the budget covers reading the thread and cloning too


@dataclass(frozen=True)
class Output:
    as_json: bool
    html: Path | None
    fail_on: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.html and not os.access(self.html.parent, os.W_OK):
            raise Problem("cannot_write", path=self.html)

    def show(self, report: Report, text: str, place: Place) -> None:
        print(report.model_dump_json(indent=2, exclude={"exhibits"}) if self.as_json else text.rstrip())
        if self.html:
            from bot.replies.page import report_page

            self.html.write_text(report_page(report, place), "utf-8")
        if report.stopped == "cancelled":
            sys.exit(130)
        if report.verdict == "failed":
            sys.exit(1)
        outcomes = report.verdict, report.results and report.results.outcome, report.breaks_a_benchmark and "broken"
        if any(outcome in self.fail_on for outcome in outcomes):
            sys.exit(3)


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
def _progress(secrets: list[str]) -> Iterator[Tell]:
    """On a terminal, each run takes the place of the one before it."""
    console, last, answer = Console(stderr=True, highlight=False, markup=False), "", ""
    with console.status("") as status:

        def tell(event: Event) -> None:
            nonlocal last, answer
            sentence = (
                early_answer(event.report, event.left_s) if isinstance(event, ReportSoFar) else str(event.message)
            )
            if sentence and sentence not in (last, answer):
                last, answer = sentence, sentence if isinstance(event, ReportSoFar) else answer
                status.update(text := Text(redact(sentence, secrets).replace("`", "")))
                if not (console.is_terminal and isinstance(event, RunStarted)):
                    console.print(text, style="bold" if isinstance(event, ReportSoFar) else "dim", soft_wrap=True)

        yield tell


@contextmanager
def cancelled_by_signals() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM ends the job with what it has found. A second one ends the program at once."""
    cancel = threading.Event()

    def handle(number: int, frame: FrameType | None) -> None:
        if cancel.is_set():
            os._exit(130)
        cancel.set()

    usual = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield cancel
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def run(job: Job, settings: Settings, *, is_one_of_many: bool = False) -> Report:
    """One of many jobs has the whole budget to itself, and not what is left of the command's."""
    from runner.run_job import run_job_or_fail, secrets_of

    for note in (*job.notes, *job.remarks):
        print(redact(note.replace("`", ""), ()), file=sys.stderr)
    left_s = settings.budget_s if is_one_of_many else max(settings.budget_s - (time.monotonic() - _STARTED), 1e-3)
    with _progress(secrets_of(job, settings)) as tell, cancelled_by_signals() as cancel:
        return run_job_or_fail(
            job.document(), settings.for_runner().model_copy(update={"budget_s": left_s}), tell, cancel
        )
