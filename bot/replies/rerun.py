"""The commands and comments with which a reader can run a job again, or another reading of its thread."""

import shlex

from bot.replies.place import Place
from runner.formats.report import Report
from runner.formats.text import without_login


def _flags(place: Place, report: Report | None = None) -> str:
    repo = f" --repo {shlex.quote(without_login(place.location))}" if place.location else ""
    sizes = ["-L", report.sweep, ",".join(size.value for size in report.sizes)] if report and report.sweep else []
    return repo + place.flags + (f" {shlex.join(sizes)}" if sizes else "")


def _ends(report: Report) -> list[str]:
    """The culprit and its parent, or else the two sides. The working folder needs no name."""
    for first in report.culprits[:1]:
        return [(first.parent or "")[:12] or f"{first.commit[:12]}~", first.commit[:12]]
    return [build.version or (build.commit or "")[:12] for build in report.builds if not build.is_working_folder]


def _from_the_thread(report: Report, place: Place, thread: str) -> str:
    has_ends = not (report.compares_variants or report.is_of_one_side) and report.repo == place.repo
    sides = ["--base", _ends(report)[0], "--head", _ends(report)[-1]] if has_ends else []
    return f"perfbot repro {shlex.quote(thread)}{_flags(place, report)} {shlex.join(sides)}".rstrip()


def rerun_of(report: Report, place: Place) -> str:
    if not (report.repro and report.builds):
        return ""
    needs_the_thread = report.compares_variants or report.is_of_one_side or report.repro.files
    if place.thread and (needs_the_thread or report.repo != place.repo):
        return _from_the_thread(report, place, place.thread)
    command, flags = report.repro.command, _flags(place, report)
    if commands := [build.command for build in report.builds if build.command]:
        return f"perfbot versus {shlex.join(commands)}{flags}"
    verb = "tune" if report.is_of_one_side else "bisect" if report.range and not report.culprits else "compare"
    words = command if shlex.join(command.split()) == command else shlex.quote(command)
    return f"perfbot {shlex.join([verb, *filter(None, _ends(report))])}{flags} -- {words}"


def asking_for(options: str, place: Place) -> str:
    if place.bot or not place.thread:
        return f"@{place.bot or 'perfbot'} repro {options}"
    flags = shlex.join(f"--{option}" for option in shlex.split(options))
    return f"perfbot repro {shlex.quote(place.thread)}{_flags(place)} {flags}"
