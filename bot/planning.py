"""Every job is made here: from the reading of a thread, from a user's own command, or from a watched benchmark."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bot.github.client import GitHub
from bot.github.revisions import Resolver, Vet
from bot.settings import Settings
from bot.threads.commands import Overrides
from bot.threads.ends import Pair
from bot.threads.proposals import Option
from bot.threads.reading import Reading
from bot.threads.variants import variants_for
from bot.watch.benchmark import Benchmark
from runner.formats.job import (
    MOST_CANDIDATES,
    Better,
    Claim,
    Compare,
    Expectation,
    Held,
    Job,
    Measure,
    Proposal,
    Question,
    Repro,
    Revision,
    Search,
    Source,
    Span,
    Suspect,
    Sweep,
    Terminal,
    Versus,
)
from runner.formats.problem import Problem
from templates import say

_ABOUT_MEMORY = re.compile(r"(?i)\b(?:memory|v?ram|rss|oom|leak\w*)\b")
_MOST_SUSPECTS, _MOST_OFFERED = 5, 3


@dataclass(frozen=True)
class Sources:
    """Where repositories are: as the operator set, else where GitHub says."""

    settings: Settings
    github: GitHub | None = None
    home: str | None = None  # the thread's repository
    vet: Vet | None = None

    def resolver(self, name: str | None, location: str | None = None) -> Resolver:
        api = self.github.repo(name, through=self.home) if self.github and name else None
        location = location or self.settings.project(name).url or (api.get("").get("clone_url") if api else None)
        source = Source(location=location or (f"{self.settings.web_url}/{name}.git" if name else "."), name=name)
        own = self.settings.for_runner().git_token_for(source.location)
        is_github = source.location.startswith(self.settings.web_url + "/")  # GitHub's token goes to no other host
        token = own or (api.git_token() if api and is_github else None)
        return Resolver(source, self.settings.data_dir, api, token, self.vet)

    def other(self, name: str) -> Resolver:
        if name.lower() not in (known.lower() for known in (*self.settings.projects, *self.settings.repos)):
            raise Problem("other_repository", repo=name)
        return self.resolver(name)


def _repo_of(label: str) -> str:
    return re.split("[#@]", label)[0] if re.search("[#@]", label) else ""


@dataclass
class _Doubts:
    """What could not be resolved. That only fails the job if nothing else is left to compare."""

    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, problem: Problem, note: str | None = None) -> None:
        self.problems.append(problem)
        self.notes.append(note or str(problem))


def _suspects(labels: list[str], resolver: Resolver, doubts: _Doubts) -> list[Suspect]:
    found = []
    doubts.notes += [say("too_many_suspects", labels=labels[_MOST_SUSPECTS:])] if labels[_MOST_SUSPECTS:] else []
    for label in labels[:_MOST_SUSPECTS]:
        try:
            found.append(resolver.suspect(label))
        except Problem as problem:
            doubts.add(problem, say("suspect_skipped", label=label, error=str(problem)))
    return found


@dataclass(frozen=True)
class _Sides:
    """What a job varies, and in which repository."""

    resolver: Resolver
    question: Search
    held: Held | None = None
    notes: tuple[str, ...] = ()


def _of_the_change(change: str, asked: Overrides, resolver: Resolver, approved: str | None) -> Span:
    number = int(change[1:]) if change.startswith("#") else None
    own = resolver.proposed(number, approved or asked.head) if number else resolver.suspect(change)
    before = resolver.revision(asked.base) if asked.base and own.after.commit else own.before
    return Span(before=before, after=own.after)


def _other_repository(reading: Reading) -> str | None:
    """The one to vary in place of the thread's. A suspect at home goes first, unless the command gives an end."""
    if reading.overrides.base or reading.overrides.head:
        return reading.ends_repo
    if not all(map(_repo_of, reading.suspects)):
        return None
    return reading.ends_repo or next(map(_repo_of, reading.suspects), None)


def _where(
    reading: Reading, home: Resolver, other: Callable[[str], Resolver], doubts: _Doubts
) -> tuple[Resolver, str, Held | None]:
    """The repository to vary. If that is not the thread's, also its name and what is held fixed."""
    if name := _other_repository(reading):
        try:
            return other(name), name, Held(source=home.source, commit=home.revision("HEAD").commit or "")
        except Problem as problem:
            doubts.add(problem)
    return home, "", None


def _completed(reading: Reading, ends: Pair, suspects: list[Suspect], doubts: _Doubts) -> Pair:
    """An end that is missing comes from the suspect, or is the default branch."""
    asked, (good, bad) = reading.overrides, ends
    if suspects and (asked.base or asked.head) and not reading.ends_repo:
        return asked.base or suspects[0].before.commit, asked.head or suspects[0].after.commit
    if good and not bad and (reading.verb == "bisect" or not suspects):
        doubts.notes.append(say("head_assumed"))
        return good, "HEAD"
    return ends


def _candidates(reading: Reading, resolver: Resolver) -> Search:
    """A search with the revisions that the thread mentions, among which the timings may choose."""
    asked, mentioned = reading.overrides, reading.ends.mentioned
    if not reading.is_about_history or asked.base or asked.head or asked.suspect:
        return Search()
    candidates = tuple(dict.fromkeys(filter(None, (resolver.candidate(one.name) for one in mentioned))))
    fast = filter(None, (resolver.candidate(one.name) for one in mentioned if one.label == "good"))
    return Search(candidates=candidates[:MOST_CANDIDATES], called_fast=tuple(fast), checks_newest=bool(candidates))


def _named_ends(reading: Reading) -> Pair:
    names = {mention.text: mention.name for mention in reading.ends.mentioned}
    good, bad = (end and names.get(end, end) for end in (reading.ends.good, reading.ends.bad))
    return good, bad


def _of_the_blame(reading: Reading, home: Resolver, other: Callable[[str], Resolver]) -> _Sides:
    asked, doubts = reading.overrides, _Doubts()
    resolver, varied, held = _where(reading, home, other, doubts)
    suspects = _suspects([label for label in reading.suspects if _repo_of(label) == varied], resolver, doubts)
    are_its_own = (reading.ends_repo or "") == varied
    search, named = (_candidates(reading, resolver), _named_ends(reading)) if are_its_own else (Search(), (None, None))
    good, bad = _completed(reading, named, suspects, doubts)
    if not (good or suspects) and re.fullmatch("[0-9a-f]{7,40}", bad or ""):
        suspects = _suspects([str(bad)], resolver, doubts)
    search, has_more = search.model_copy(update={"suspects": tuple(suspects)}), suspects or search.candidates[1:]
    if good and bad:
        try:
            ends = _with_pins(resolver.span(good, bad, prefer_wheels=True), reading.ends.pins)
            search = search.model_copy(update={"ends": ends, "called_fast": ()})
        except Problem as problem:
            if asked.base or asked.head or not has_more:
                raise
            doubts.notes.append(str(problem))
    if doubts.problems and not (search.ends or has_more or (reading.claim.fast and not asked.suspect)):
        raise doubts.problems[0]
    return _Sides(resolver, search, held, tuple(doubts.notes))


def _with_pins(span: Span, pins: tuple[tuple[str, ...], tuple[str, ...]]) -> Span:
    before, after = (
        Revision(commit=e.commit, version=e.version, pins=own)
        for e, own in zip((span.before, span.after), pins, strict=True)
    )
    return Span(before=before, after=after)


def _for_variants(reading: Reading, resolver: Resolver, approved: str | None) -> Revision | None:
    """Both run on one revision: the one that the command gives, else the PR's head, else none."""
    if name := reading.overrides.head or reading.overrides.base:
        return resolver.revision(name, prefer_wheel=True)
    return _of_the_change(reading.change, reading.overrides, resolver, approved).after if reading.change else None


def with_repro_of_fixed_issue(reading: Reading, read_issue: Callable[[int], Reading | None]) -> Reading:
    """A PR that has no repro of its own takes that of the issue that it says it fixes."""
    for number in reading.fixes if reading.change and not reading.repro else ():
        try:
            if (other := read_issue(number)) and other.repro:
                origin = say("place_in_issue", place=other.options[0].origin, number=number)
                return replace(
                    reading,
                    options=(replace(other.options[0], origin=origin, variants=None),),
                    question="fix",
                    about_compile_time=other.about_compile_time,
                    about_the_thread=other.about_the_thread,
                )
        except Problem as problem:
            reading = replace(reading, about_the_thread=(*reading.about_the_thread, str(problem)))
    return reading


def _proposal(option: Option, reading: Reading, question: Search) -> Proposal:
    """`question` is the one for a reading that has no variants of its own."""
    fields = {
        "title": say("reading_title", option=option),
        "options": f"reading={option.number}",
        "repro": option.repro,
        "remarks": option.remarks,
    }
    if not (found := option.variants):
        question = Search(revision=question.revision) if option.compares_statements else question
        return Proposal.model_validate({**fields, "question": question, "expects": reading.question})
    is_ordered = found.is_claimed or reading.verb == "versus"
    versus = Versus(variants=(found.fast, found.slow), revision=question.revision, is_ordered=is_ordered)
    return Proposal.model_validate(
        {**fields, "question": versus, "expects": "regression" if found.is_claimed else "change"}
    )


def job_for(
    reading: Reading,
    resolver: Resolver,
    other: Callable[[str], Resolver],
    *,
    approved: str | None = None,
) -> Job:
    """`approved` is the commit of a PR that may run."""
    if not reading.repro:
        raise Problem("no_repro")
    asked = reading.overrides
    if reading.variants or reading.compares_ways:
        revision = _for_variants(reading, resolver, approved)
        sides = _Sides(resolver, Search(revision=revision))
    elif asked.base and asked.head and not reading.ends_repo:
        sides = _Sides(resolver, Search(ends=resolver.span(asked.base, asked.head, prefer_wheels=True)))
    elif reading.change:  # whatever else its text blames
        sides = _Sides(resolver, Search(ends=_of_the_change(reading.change, asked, resolver, approved)))
    else:
        sides = _of_the_blame(reading, resolver, other)
    first, *others = (_proposal(option, reading, sides.question) for option in reading.options)
    unblamed = (
        reading.references[:_MOST_OFFERED] if reading.is_about_history and not (reading.change or asked.suspect) else ()
    )
    others += [
        Proposal(title=say("reading_of_a_suspect", label=label), options=f"suspect={label}") for label in unblamed
    ]
    return Job(
        source=sides.resolver.source,
        repro=reading.repro,
        question=first.question,
        expects=first.expects,
        claim=reading.claim if not reading.change else Claim(),
        tunes="full" if reading.verb == "tune" else "" if reading.change or reading.verb == "versus" else "briefly",
        timings=asked.timings,
        sweep=asked.sweep,
        memory_decides=bool(reading.change) or bool(_ABOUT_MEMORY.search(reading.claim.slow)),
        title=first.title,
        remarks=first.remarks,
        others=tuple(others),
        held=sides.held,
        metric=asked.metric,
        better=asked.better,
        about_compile_time=reading.about_compile_time,
        timeout_s=asked.timeout,
        notes=(*reading.about_the_thread, *sides.notes, *sides.resolver.notes),
    )


@dataclass(frozen=True)
class OwnCommand:
    """What a user typed in a terminal, and has at hand there."""

    repro: Repro
    terminal: Terminal
    metric: str | None = None
    better: Better | None = None
    sweep: Sweep | None = None

    def job(self, source: Source, question: Question, notes: tuple[str, ...] = ()) -> Job:
        uncommitted = [say("uncommitted", files=self.terminal.edited)] if self.terminal.edited else []
        return Job(
            source=source,
            repro=self.repro,
            question=question,
            expects="regression" if isinstance(question, Search) else "change",
            terminal=self.terminal,
            metric=self.metric,
            better=self.better,
            sweep=self.sweep,
            notes=(*uncommitted, *notes),
        )

    def between(self, resolver: Resolver, ends: Span, *, searches: bool) -> Job:
        same = [say("same_ends", end=ends.after.label)] if ends.before == ends.after else []
        question = Search(ends=ends) if searches else Compare(ends=ends)
        return self.job(resolver.source, question, (*same, *resolver.notes))

    def tuned(self, source: Source, revision: Revision | None) -> Job:
        job = self.job(source if revision else Source(location=""), Measure(revision=revision or Revision()))
        return job.model_copy(update={"tunes": "full"})

    def against(self, first: str, source: Source, revision: Revision | None) -> Job:
        """Without a revision, both commands run on what is installed."""
        question = Versus(variants=variants_for((first, self.repro.command)), revision=revision)
        return self.job(source if revision else Source(location=""), question)


def job_for_benchmark(
    benchmark: Benchmark,
    source: Source,
    question: Question,
    variant: str | None = None,
    expects: Expectation = "change",
) -> Job:
    """Without a `variant`, the job runs the one that was slow."""
    chosen = next((one for one in benchmark.variants if one.name == variant), benchmark.variants[-1])
    return Job(
        source=source,
        repro=benchmark.repro.model_copy(update={"command": chosen.command or benchmark.repro.command}),
        question=question,
        expects=expects,
        metric=chosen.metric or benchmark.metric,
        better=benchmark.better,
        about_compile_time=benchmark.about_compile_time,
        timeout_s=benchmark.timeout_s,
        memory_decides=False,
    )


def confirming(job: Job) -> Job:
    """The job that confirms a watched benchmark's slowdown also looks for its culprit, with the usual budget."""
    return job.model_copy(update={"question": Search(ends=job.ends), "comparisons": 1, "budget_s": None})
