"""The one view of a report. The comment, the terminal and the page all render it, so they cannot disagree.

Its sentences are plain text, in which only code spans are markup. Each renderer escapes them in its own way.
"""

import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import quote

import templates
from bot.replies import safety
from bot.replies.claims import claimed_metric, is_far_below, standing_of
from bot.replies.many import about_sizes, about_the_suite, counts_of
from runner.compare import thresholds
from runner.formats.accounts import MemoryAccount, TimeAccount
from runner.formats.report import BuildUsed, Culprit, Measurement, Metric, Report, Slowdown
from runner.formats.text import without_login
from runner.formats.units import dimension
from templates import say

_NEARLY_ALL = 0.8  # of a slowdown, for an undo to be said to restore the speed
_FAIR_PART = 0.35  # of a slowdown, for its culprits to be called that in the headline
_MOST_CULPRITS, _MOST_HUNKS, _MOST_SUSPECTS, _MOST_READINGS = 5, 5, 8, 6
_MOST_WORKAROUNDS = 3
_OWN_METRICS = ("device time per call", "compiler time", "peak memory")


@dataclass(frozen=True)
class Place:
    """Where a reply appears."""

    thread: str | None = None  # what to give `perfbot repro` to run it again
    repo: str | None = None  # the thread's repository
    location: str | None = None  # what to give `--repo`
    page: str | None = None  # the full report
    web: str = "https://github.com"
    flags: str = ""  # for running it again, quoted. Never in a posted reply, whose reader should get the safe default
    bot: str | None = None  # its name, where the reader can give it a command


@dataclass(frozen=True)
class Paragraph:
    text: str
    label: str = ""
    accounts: tuple[TimeAccount | MemoryAccount, ...] = ()  # which stand below it as tables


@dataclass(frozen=True)
class Row:
    metric: Metric | Measurement
    name: str
    before: str
    after: str
    change: str  # empty where it was not judged
    detail: str

    @property
    def is_own(self) -> bool:
        """Whether perfbot measures it, as against the repro."""
        return self.metric.name in _OWN_METRICS


@dataclass(frozen=True)
class View:
    report: Report
    headline: str  # a stranger's text in it is inert, so that it needs no escaping and a PR can be a live reference
    subtitle: str
    columns: tuple[str, ...]
    rows: list[Row]
    paragraphs: list[Paragraph]
    patches: list[tuple[str, str]]  # a title and a diff
    method_title: str
    method: list[str]
    rerun: str
    readings: list[tuple[str, str]]  # a title, and the comment or the command that runs it
    links: dict[str, str] = field(default_factory=dict)  # from the text of a code span to its address


def headline_of(report: Report, place: Place) -> str:
    is_elsewhere = bool(place.repo and _is_repo(report.repo) and (report.repo or "").lower() != place.repo.lower())
    lead = report.metrics[0] if report.metrics else None
    kind: str = "host_bound" if report.host_bound else report.verdict
    standing = standing_of(report)
    if lead and report.compares_variants:
        has_cases = sum(metric.role == "decides" for metric in report.metrics) > 1
        about = {"standing": standing, "has_cases": has_cases, "of_memory": dimension(lead.unit)[0] == "memory"}
        if report.verdict != "inconclusive" or standing == "fails":
            return safety.inert(say("headline_of_variants", report=report, lead=lead, **about)).replace("|", "∣")
    if kind == "inconclusive" and standing == "fails":
        return say("headline_far_below_the_claim", lead=lead)
    facts = {"are_most": _culprits_explain_most(report), "elsewhere": report.repo if is_elsewhere else ""}
    warning = f"{say('headline_differ')} " if report.results_differ else ""
    if report.suite and not report.sizes:
        warning += say("headline_of_a_suite", report=report, **counts_of(report))
        return f"{warning} {say('headline_culprit', report=report, **facts)}".strip()
    peak = next(
        (m for m in report.metrics[1:] if m.name == "peak memory" and m.verdict == "slower" and _is_much_memory(m)),
        None,
    )
    if lead and kind in ("slower", "faster") and dimension(lead.unit)[0] == "memory":
        kind = "of_memory"
    warning += f"{say('headline_more_memory', peak=peak)} " if peak else ""
    return warning + say(f"headline_{kind}", report=report, lead=lead, **facts)


def _is_much_memory(peak: Metric) -> bool:
    return peak.ratio > thresholds.MORE_MEMORY and peak.after - peak.before > thresholds.MORE_MEMORY_MIB


def _culprits_explain_most(report: Report) -> bool:
    """Of the slowdown of one of their metrics."""
    return any(
        sum(math.log(c.ratio) for c in report.culprits if c.metric in (None, metric.name))
        >= _FAIR_PART * math.log(metric.cost_interval[0])
        for metric in report.metrics
        if metric.verdict == "slower" and metric.role == "decides"
    )


def early_answer(report: Report, left_s: float | None) -> str:
    """One line about a job that is still running."""
    if report.verdict not in ("slower", "faster"):
        return ""
    return say(
        "early_answer",
        headline=headline_of(report, Place()),
        lead=report.metrics[0],
        left=say("time_left", left_s=left_s),
    )


def view_of(report: Report, place: Place) -> View:
    shown = report.culprits[:_MOST_CULPRITS]
    return View(
        report=report,
        headline=headline_of(report, place),
        subtitle=_subtitle(report),
        columns=tuple(say("column", build=b, label=_label(b), is_alone=not report.builds[1:]) for b in report.builds),
        rows=[
            *(_row(m) for m in report.metrics if not report.suite or m.verdict in ("slower", "faster")),
            *map(_row_of_one_side, report.measurements),
        ],
        paragraphs=list(_paragraphs(report)),
        patches=[
            (say("patch_title", culprit=c, is_alone=len(shown) == 1), c.patch) for c in shown if c.patch and c.narrowed
        ],
        method_title=say("method_title", method=report.method, build=report.builds[-1]) if report.method else "",
        method=list(_method(report)),
        rerun=_rerun(report, place),
        readings=[(other.title, _asking_for(other.options, place)) for other in report.other_readings[:_MOST_READINGS]],
        links=_links(report, place),
    )


def _subtitle(report: Report) -> str:
    return say("culprit_title", culprit=report.culprits[0], count=len(report.culprits)) if report.culprits else ""


def _is_repo(name: str | None) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*/[\w.-]+", name or ""))


def _label(build: BuildUsed) -> str:
    return "the working folder" if build.is_working_folder else build.version or (build.commit or "")[:7]


def _row(metric: Metric) -> Row:
    before, after = (templates.amount(value, metric.unit) for value in (metric.before, metric.after))
    change = templates.change(metric.ratio) if metric.interval else ""
    return Row(metric, say("row_name", metric=metric), before, after, change, say("row_detail", metric=metric))


def _row_of_one_side(found: Measurement) -> Row:
    spread = say("row_spread", values=found.values, unit=found.unit)
    return Row(found, say("row_name", metric=found), "", templates.amount(found.after, found.unit), "", spread)


def _undone(report: Report, culprit: Culprit) -> tuple[float, Literal["all", "perhaps_all", "part", "own"]]:
    """The share, in logs, that undoing a culprit's hunks removes: of the slowdown, or of its own beside others."""
    if len(report.culprits) > 1:
        return culprit.hunk_share or 0, "own"
    metric = next((metric for metric in report.metrics if metric.name == culprit.metric), report.metrics[0])
    removed, whole = (culprit.hunk_share or 0) * math.log(culprit.ratio), math.log(metric.cost_ratio)
    if (share := min(removed / whole, 1) if whole > 0 else 0) >= _NEARLY_ALL:
        return share, "all"
    return share, "perhaps_all" if not report.range and removed >= math.log(metric.cost_interval[0]) else "part"


def _won_back(report: Report, fixes: Slowdown) -> str:
    """As a share of the time that was lost: all of it brings the cost back to where it was before the slowdown."""
    metric = next((m for m in report.metrics if m.name == fixes.metric and m.interval), report.metrics[0])
    share, high, low = (
        min(max((1 - ratio) / (1 - 1 / fixes.ratio), 0), 1) for ratio in (metric.cost_ratio, *metric.cost_interval)
    )
    return say("wins_back", verdict=metric.verdict, share=share, low=low, high=high, fixes=fixes)


def _about_results(report: Report) -> Iterator[Paragraph]:
    """Two variants often compute different things, so that nothing matched is no news."""
    if report.results and not (report.compares_variants and report.results.outcome == "unknown"):
        yield Paragraph(report.results.summary, say("label_results"))


def _workarounds(report: Report) -> Iterator[Paragraph]:
    label = say("label_faster_with" if report.measurements else "label_workaround")
    yield from (Paragraph(say("workaround", found=found), label) for found in report.workarounds[:_MOST_WORKAROUNDS])
    if (tried := report.settings) and not report.workarounds and (tried.count or report.measurements):
        yield Paragraph(say("no_workaround", tried=tried))


def _paragraphs(report: Report) -> Iterator[Paragraph]:
    yield from (Paragraph(text) for text in (report.failure and report.failure.message, report.reason) if text)
    if report.fixes and report.metrics:
        yield Paragraph(_won_back(report, report.fixes), say("label_fixes"))
    yield from map(Paragraph, about_sizes(report))
    if report.results_differ:
        yield from _about_results(report)
    if (claim := report.claim) and claim.ratio and (metric := claimed_metric(report)):
        is_smaller = is_far_below(report) and report.verdict == "slower"
        yield Paragraph(
            say("claim", claim=claim, measured=metric.cost_ratio, is_far_below=is_smaller), say("label_claim")
        )
    if report.cause:
        label, accounts = "label_where" if report.measurements else "label_why", (report.account, report.memory)
        names = next((reason.names for reason in report.suite.reasons[:1]), ()) if report.suite else ()
        names = names if names and names[0] == report.metrics[0].name else ()
        yield Paragraph(say("why", cause=report.cause, names=names), say(label), tuple(filter(None, accounts)))
    elif report.verdict == "no_change" and any(kernel.status != "same" for kernel in report.kernels):
        yield Paragraph(say("changed_at_no_cost"))
    yield from (Paragraph(text, label) for label, text in about_the_suite(report))
    several_slower = sum(metric.role == "decides" and metric.verdict == "slower" for metric in report.metrics) > 1
    for culprit in report.culprits[:_MOST_CULPRITS]:
        share, extent = _undone(report, culprit)
        places = [f"{hunk.file}:{hunk.line}" for hunk in culprit.hunks]
        facts = {"share": share, "extent": extent, "metric": culprit.metric if several_slower else None}
        if text := say("culprit", culprit=culprit, places=places[:_MOST_HUNKS], more=places[_MOST_HUNKS:], **facts):
            yield Paragraph(text)
    yield from _workarounds(report)
    if not report.results_differ:
        yield from _about_results(report)
    for ratio in dict.fromkeys(found.ratio for found in report.dependencies):
        packages = [found for found in report.dependencies if found.ratio == ratio]
        yield Paragraph(say("dependencies", packages=packages[:_MOST_HUNKS]), say("label_dependency"))
    history = [say("first_slow_version", version=report.first_slow_version)] if report.first_slow_version else []
    if labels := [newest.label for newest in report.newest if not newest.is_fixed]:
        history.append(say("still_slow", labels=labels))
    yield from [Paragraph(" ".join(history))] if history else []
    yield from (Paragraph(say("fixed", newest=found), say("label_newest")) for found in report.newest if found.is_fixed)
    if report.range:
        yield Paragraph(say("range", range=report.range), say("label_range"))
    suspects = report.suspects[:_MOST_SUSPECTS] if report.question == "regression" else ()
    if others := [say(f"suspect_{s.outcome}", label=s.label) for s in suspects if s.outcome != "culprit"]:
        yield Paragraph(" ".join(others))
    if report.verdict in ("slower", "faster", "no_change") and report.metrics:
        lead, sign = report.metrics[0], 1 if report.metrics[0].ratio > 1 else -1
        agreeing = sum((after - before) * sign > 0 for before, after in lead.pairs)
        yield Paragraph(say("how_sure", report=report, lead=lead, agreeing=agreeing), say("label_how_sure"))
        if text := say("next_step", report=report):
            yield Paragraph(text, say("label_next"))
    elif report.measurements and not report.workarounds:
        yield Paragraph(say("next_after_measuring"), say("label_next"))


def _method(report: Report) -> Iterator[str]:
    if report.method:
        yield say("method_runs", runs=report.runs, method=report.method)
        if names := [metric.name for metric in report.metrics if metric.role == "decides"]:
            yield say("method_deciding", names=names[:5])
        yield from (say("method_build", build=build) for build in report.builds)


def _rerun(report: Report, place: Place) -> str:
    """The command that compares the culprit with its parent, or else the two ends."""
    if not (report.repro and report.builds):
        return ""
    ends = [build.version or (build.commit or "")[:12] for build in report.builds]
    if report.culprits and (first := report.culprits[0]):
        ends = [(first.parent or "")[:12] or f"{first.commit[:12]}~", first.commit[:12]]
    flags = _flags(place)
    ends = ends[:1] if report.builds[-1].is_working_folder else ends
    if report.compares_variants or (report.is_of_one_side and place.thread):
        commands = shlex.join(build.command or "" for build in report.builds)
        return (
            f"perfbot repro {shlex.quote(place.thread)}{flags}" if place.thread else f"perfbot versus {commands}{flags}"
        )
    if place.thread and (report.repro.files or report.repo != place.repo):
        sides = shlex.join(["--base", ends[0], "--head", ends[-1]]) if report.repo == place.repo else ""
        return f"perfbot repro {shlex.quote(place.thread)}{flags} {sides}".rstrip()
    command = report.repro.command
    verb = "bisect" if report.range and not report.culprits else "compare"
    if report.settings and report.measurements:
        verb, ends = "tune", [] if report.builds[-1].is_working_folder else list(filter(None, ends))
    words = command if shlex.join(command.split()) == command else shlex.quote(command)
    return f"perfbot {shlex.join([verb, *ends])}{flags} -- {words}"


def _asking_for(options: str, place: Place) -> str:
    if place.bot or not place.thread:
        return f"@{place.bot or 'perfbot'} repro {options}"
    flags = shlex.join(f"--{option}" for option in shlex.split(options))
    return f"perfbot repro {shlex.quote(place.thread)}{_flags(place)} {flags}"


def _flags(place: Place) -> str:
    return (f" --repo {shlex.quote(without_login(place.location))}" if place.location else "") + place.flags


def _links(report: Report, place: Place) -> dict[str, str]:
    if not _is_repo(report.repo):
        return {}
    home = f"{place.web}/{report.repo}"
    commits = [
        *(c.commit for c in report.culprits),
        *(b.commit for b in report.builds if b.commit and not b.is_working_folder),
    ]
    commits += [newest.fixed_by for newest in report.newest if newest.fixed_by]
    links = {commit[:7]: f"{home}/commit/{quote(commit, safe='')}" for commit in commits}
    links |= (
        {end[:12]: f"{home}/commit/{quote(end, safe='')}" for end in (report.range.good, report.range.bad)}
        if report.range and report.range.unit == "commit"
        else {}
    )
    for culprit in report.culprits:
        links |= {f"#{culprit.pr}": f"{home}/pull/{culprit.pr}"} if culprit.pr else {}
        links |= {
            f"{h.file}:{h.line}": f"{home}/blob/{quote(culprit.commit, safe='')}/{quote(h.file)}#L{h.line}"
            for h in culprit.hunks
        }
    return links
