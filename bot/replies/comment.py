"""Render reports and notices as GitHub comments that fit."""

import functools
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import jinja2

import templates
from bot.replies import safety
from runner.formats.report import Culprit, Diff, KernelChange, Report

LARGEST_BYTES = 59_000  # GitHub refuses a comment a little above 60,000, and the marker has to fit too
_DIFF_LINES, _LINES_PER_DIFF = 140, 50
_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Place:
    """Where a reply appears."""

    thread: str | None = None  # what to give `perfbot repro` to run it again
    repo: str | None = None  # the thread's repository
    location: str | None = None  # what to give `--repo`
    page: str | None = None  # the full report
    web: str = "https://github.com"
    verb: str = "compare"  # what runs a plain command again
    flags: str = ""  # for that, quoted. Never in a posted reply, whose reader should get the safe default


@dataclass(frozen=True)
class Shown:
    """Kernels that changed in the same way, and the part of the first one's diff that fits."""

    first: KernelChange
    count: int
    before_us: float | None
    after_us: float | None
    diff: str
    cut_lines: int


def grouped(kernels: Sequence[KernelChange], rows: int, diff_lines: int) -> tuple[list[Shown], int]:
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
            Shown(members[0], len(members), before or None, after or None, "\n".join(kept), len(lines) - len(kept))
        )
    return shown, sum(map(len, ordered[rows:]))


def won_back(report: Report, culprit: Culprit) -> tuple[float, Literal["all", "perhaps_all", "part"]]:
    """The share of the slowdown, in logs, that undoing the culprit's hunks removes."""
    lead, removed = report.metrics[0], (culprit.hunk_share or 0) * math.log(culprit.ratio)
    if (share := min(removed / math.log(lead.cost_ratio), 1)) >= _NEARLY_ALL:
        return share, "all"
    is_alone = len(report.culprits) == 1 and not report.range
    return share, "perhaps_all" if is_alone and removed >= math.log(lead.cost_interval[0]) else "part"


@functools.cache
def _environment() -> jinja2.Environment:
    env = templates.environment()
    env.filters.update(prose=safety.prose, literal=safety.literal, fenced=safety.fenced, quote=shlex.quote)
    env.filters.update(code=lambda value, limit=160: safety.inert(templates.code(value, limit)))
    env.filters.update(cell=lambda value, limit=100: safety.cell(templates.code(value, limit)))
    env.globals.update(won_back=won_back)
    return env


def notice(name: str, /, **facts: object) -> str:
    return _environment().get_template(f"replies/{name}.md").render(facts).strip() + "\n"


def reply(report: Report, place: Place, room: int = LARGEST_BYTES) -> str:
    for scale in (1, 0.5, 0.2, 0):
        groups, left_out = grouped(report.kernels, int(15 * scale), int(_DIFF_LINES * scale))
        text = notice("report", report=report, place=place, groups=groups, left_out=left_out, scale=scale)
        if len(text.encode()) <= room:
            return text
    return headline(report, place) + "\n"


def headline(report: Report, place: Place) -> str:
    return " ".join(notice("headline", report=report, place=place).split())


def diff_reply(diff: Diff) -> str:
    groups, left_out = grouped(diff.kernels, 15, _DIFF_LINES)
    return notice("diff", diff=diff, groups=groups, left_out=left_out)
