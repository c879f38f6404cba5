"""From an approved request to jobs. Only what its sender could see when they approved it is taken."""

import functools
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from bot.github import links
from bot.github.client import GitHub, Json, Repo
from bot.github.revisions import Resolver
from bot.planning import Sources, job_for, with_repro_of_fixed_issue
from bot.service import suites
from bot.service.request import Request
from bot.service.ticket_store import JobPlan, TicketStore
from bot.service.watched_plans import WatchedPlans
from bot.settings import Settings
from bot.threads.commands import Order, Overrides
from bot.threads.proposals import Option
from bot.threads.reading import Reading, read
from bot.threads.thread import Thread
from runner.formats.job import Repro, Span
from runner.formats.problem import Problem
from templates import say

_PLAIN = Order(verb="repro")


class NothingToRun(Exception):
    def __init__(self, problem: Problem, reading: Reading) -> None:
        self.problem, self.reading = problem, reading


@dataclass(frozen=True)
class Planned:
    plans: list[JobPlan]
    notes: tuple[str, ...] = ()  # about what was chosen


def is_trusted(api: Repo, pull: Json) -> bool:
    """Whether only people with write permission can have pushed to it."""
    is_own_branch = ((pull["head"].get("repo") or {}).get("full_name") or "").lower() == api.name.lower()
    return is_own_branch and api.can_write((pull.get("user") or {}).get("login") or "")


def _is_later(time: str | None, moment: datetime | None) -> bool:
    return bool(time and moment and datetime.fromisoformat(time) > moment)


class Planner:
    def __init__(self, settings: Settings, store: TicketStore, github: GitHub, request: Request) -> None:
        self._settings, self._store, self._github, self._request = settings, store, github, request
        self._api = github.repo(request.repo)
        self._sources = Sources(settings, github, request.repo, self._refuse_unseen_pushes)

    def _reading(self, issue: Json, order: Order = _PLAIN) -> Reading:
        """The thread up to the command. A label has no comment of its own, so an empty one stands for it."""
        request = self._request
        comments = list(self._api.pages(f"/issues/{issue['number']}/comments"))
        own = request.comment if issue["number"] == request.number else None
        ids = [comment["id"] for comment in comments]
        if own and own["id"] in ids:
            comments = comments[: ids.index(own["id"])]
        comments = [comment for comment in comments if not _is_later(comment.get("created_at"), request.at)]
        if "body" not in issue:
            issue = self._api.get(f"/issues/{issue['number']}")
        thread = Thread.from_github(request.repo, issue, [*comments, own or {"created_at": request.at}])
        return read(
            thread,
            len(thread.posts) - 1,
            order,
            lambda link: links.fetch(link, self._github, request.repo, request.at),
        )

    def _with_repro_of_fixed_issue(self, reading: Reading) -> Reading:
        def read_issue(number: int) -> Reading | None:
            issue = self._api.find(f"/issues/{number}")
            if issue and _is_later(issue.get("updated_at"), self._request.at):
                raise Problem("issue_changed", number=number)
            return self._reading(issue) if issue else None

        return with_repro_of_fixed_issue(reading, read_issue)

    def _refuse_unseen_pushes(self, api: Repo, pull: Json) -> None:
        """A comment names no commit, so a stranger's open PR runs only if nothing was pushed to its fork since."""
        pushed, at = (pull["head"].get("repo") or {}).get("pushed_at"), self._request.at
        if _is_later(pushed, at) and _is_later(pull.get("updated_at", pushed), at) and not is_trusted(api, pull):
            raise Problem("pushed_later", label=f"#{pull['number']}", sha=pull["head"]["sha"])

    def _plan(self, reading: Reading) -> JobPlan:
        try:
            if not reading.repro:
                raise Problem("no_repro")
            job = job_for(reading, self._resolver, self._sources.other, approved=self._request.head)
        except Problem as problem:
            raise NothingToRun(problem, reading) from problem
        return JobPlan(job, reading.options[0].origin, reading.overrides.gpu)

    @functools.cached_property
    def _resolver(self) -> Resolver:
        return self._sources.resolver(self._request.repo)

    @functools.cached_property
    def _watched(self) -> WatchedPlans:
        def span() -> Span:
            found = self._resolver.proposed(self._request.number, self._request.head)
            return Span(before=found.before, after=found.after)

        return WatchedPlans(self._store, self._request.repo, self._resolver, functools.cache(span))

    def for_command(self, order: Order) -> Planned:
        if self._request.body_may_be_newer:
            raise Problem("missed_and_changed")
        reading = self._reading(self._request.issue, order)
        if reading.variants or order.overrides != Overrides():  # the command says what to run
            return Planned([self._of_the_thread(reading)])
        return self._with_fixes(reading, [])

    def _of_the_thread(self, reading: Reading) -> JobPlan:
        return self._plan(self._with_repro_of_fixed_issue(reading))

    def _with_fixes(self, reading: Reading, chosen: list[JobPlan], *, has_others: bool = False) -> Planned:
        """A PR that says it fixes a confirmed slowdown also runs that repro, to see how much of it is won back."""
        numbers = reading.fixes if reading.change else ()
        fixes = {number: plan for number in numbers if (plan := self._watched.of_fixed_issue(number))}
        unknown = [say("slowdown_unknown", number=number) for number in numbers if number not in fixes]
        if not chosen and (reading.repro or not fixes):
            try:
                chosen = [self._of_the_thread(reading)]
            except NothingToRun:
                if not (fixes or has_others):
                    raise
        is_about_a_fix = any(plan.job.expects == "fix" for plan in chosen)
        others = [plan for plan in chosen if all(plan.job.repro != fix.job.repro for fix in fixes.values())]
        return Planned([*fixes.values(), *others], tuple(unknown) if is_about_a_fix else ())

    def for_label(self, pull: Json) -> Planned:
        reading = self._reading(self._request.issue)
        watched, notes = self._watched.of_the_change(self._settings.watch_pr_budget_s, without_threads=reading.fixes)
        try:
            own = self._with_fixes(reading, self._of_the_suites(reading, pull), has_others=bool(watched))
        except NothingToRun as nothing:
            told = (*notes, *self._undeclared_suite(), *nothing.reading.about_the_thread)
            raise NothingToRun(nothing.problem, replace(nothing.reading, about_the_thread=told)) from nothing
        return Planned([*own.plans, *watched], (*own.notes, *notes))

    def _undeclared_suite(self) -> list[str]:
        with suppress(Problem):
            repository = self._resolver.repository
            if not self._api.file(suites.PATH) and (
                found := suites.found_in(repository, repository.resolve(repository.main) or "")
            ):
                return [say("no_suites", found=found)]
        return []

    def _of_the_suites(self, reading: Reading, pull: Json) -> list[JobPlan]:
        declared = suites.parse(self._api.file(suites.PATH) or b"")  # the default branch's, never the PR's
        labels = [*(label["name"] for label in pull.get("labels") or ()), self._request.label or ""]
        changed = self._watched.changed_files() if any(suite.paths for suite in declared) else []
        return [
            self._plan(
                replace(
                    reading,
                    options=(
                        Option(
                            Repro(command=suite.command, requirements=suite.requirements, from_thread=True),
                            origin=say("place_in_suite", name=suite.name),
                        ),
                    ),
                    overrides=Overrides(metric=suite.metric, gpu=suite.gpu, timeout=suite.timeout_s),
                    about_compile_time=False,
                    about_the_thread=(),
                )
            )
            for suite in suites.chosen(declared, labels, changed, self._settings.label)
        ]
