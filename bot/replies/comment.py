"""Render reports and notices as GitHub comments that fit."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

import templates
from bot.replies import accounts, safety
from bot.replies.place import Place
from bot.replies.view import view_of
from runner.formats.events import Progress
from runner.formats.report import Diff, KernelChange, Report

LARGEST_BYTES = 59_000  # GitHub refuses a comment a little above 60,000, and the marker has to fit too
_DIFF_LINES, _LINES_PER_DIFF = 140, 50


@dataclass(frozen=True)
class KernelGroup:
    """Kernels that changed in the same way, and the part of the first one's diff that fits."""

    first: KernelChange
    count: int
    before_us: float | None
    after_us: float | None
    diff: str
    cut_lines: int


def grouped(kernels: Sequence[KernelChange], rows: int, diff_lines: int) -> tuple[list[KernelGroup], int]:
    """The worst groups, and the number of changes left out."""
    groups: dict[int, list[KernelChange]] = {}
    for kernel in kernels:
        if kernel.status != "same":
            groups.setdefault(kernel.group, []).append(kernel)
    ordered = sorted(groups.values(), key=lambda members: -abs(sum(member.lost_us for member in members)))
    shown = []
    for members in ordered[:rows]:
        lines = [line[:200] for line in members[0].diff.split("\n") if line]
        kept = (
            lines[: min(diff_lines, _LINES_PER_DIFF if len(ordered) > 1 else diff_lines)]
            if diff_lines >= min(len(lines), 12)
            else []
        )
        diff_lines -= len(kept)
        before, after = sum(m.before_us or 0 for m in members), sum(m.after_us or 0 for m in members)
        shown.append(
            KernelGroup(
                members[0], len(members), before or None, after or None, "\n".join(kept), len(lines) - len(kept)
            )
        )
    return shown, sum(map(len, ordered[rows:]))


@functools.cache
def _environment() -> jinja2.Environment:
    env = templates.environment()
    env.filters.update(prose=safety.prose, literal=safety.literal, fenced=safety.fenced, pasteable=safety.pasteable)
    env.filters.update(code=lambda value, limit=160: safety.inert(templates.code(value, limit)))
    env.filters.update(cell=lambda value, limit=100: safety.cell(templates.code(value, limit)))
    env.globals.update(table_of=accounts.table_of)
    return env


def notice(name: str, /, **facts: object) -> str:
    return _environment().get_template(f"replies/{name}.md").render(facts).strip() + "\n"


def reply(report: Report, place: Place, room: int = LARGEST_BYTES) -> str:
    view = view_of(report, place)
    for scale in (1, 0.5, 0.2, 0):
        groups, left_out = grouped(report.kernels, int(15 * scale), int(_DIFF_LINES * scale))
        text = notice(
            "report", view=view, page=place.page, bot=place.bot, groups=groups, left_out=left_out, scale=scale
        )
        if len(text.encode()) <= room:
            return text
    return f"**{view.headline}**\n"


def regression_reply(report: Report, steps: Sequence[object], place: Place) -> str:
    """`steps` has one entry for each watched benchmark that got slower. `report` is the first one's."""
    heading = notice("regression", steps=steps[:50], more=len(steps[50:]))
    return heading + "\n" + reply(report, place, LARGEST_BYTES - len(heading.encode()) - 1)


def diff_reply(diff: Diff) -> str:
    groups, left_out = grouped(diff.kernels, 15, _DIFF_LINES)
    return notice("diff", diff=diff, groups=groups, left_out=left_out)


def provisional(progress: Progress | None, place: Place) -> str:
    """The findings of a job that is still running. A runner's report is not trusted to render."""
    try:
        if progress and progress.report and progress.report.verdict in ("slower", "faster"):
            return notice("findings", view=view_of(progress.report, place), scale=0)
    except (ArithmeticError, LookupError, ValueError, jinja2.TemplateError):
        pass
    return ""
