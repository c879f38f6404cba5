"""Act on one new ticket. Every step can be repeated, so a crash at any point loses and doubles nothing."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa

from bot.github.client import BadCredentials, GitHub, Json, Refused, Repo, Unavailable
from bot.replies.comment import notice
from bot.replies.unplanned import unplanned
from bot.service.answers import Answers
from bot.service.planner import NothingToRun, Planned, Planner, is_trusted
from bot.service.request import Request, is_our_label
from bot.service.ticket import Ticket
from bot.service.ticket_store import Answer, TicketStore
from bot.service.watch_commands import unwatch, watch
from bot.settings import Settings
from bot.tables import OPEN, RUNS, tickets
from bot.threads.commands import order_in
from runner.formats.problem import Problem
from templates import say

log = logging.getLogger(__name__)
_MOST_ATTEMPTS = 8  # for anything but an outage, which is waited out


def backoff_s(failures: int) -> float:
    return float(min(2 ** min(failures, 8) / 2, 60))


def _is_news(ticket: Ticket, request: Request, head: str, earlier: Sequence[Ticket], *, is_approved: bool) -> bool:
    """An approval, or a push after one, unless a later approval or push has been handled already."""
    is_a_push = request.kind == "pushed" and request.head == head and earlier and earlier[0].head != head
    at_head = [other for other in earlier if other.head == head]
    is_overtaken = (request.head != head and at_head) or any(o.id > ticket.id and o.verb == "label" for o in at_head)
    return bool((is_approved or is_a_push) and not is_overtaken)


class Intake:
    def __init__(self, settings: Settings, store: TicketStore, github: GitHub, *, has_schedule: bool = True) -> None:
        self._has_schedule = has_schedule
        self._settings, self._store, self._github, self._answers = settings, store, github, Answers(settings)

    def handle(self, ticket_id: int) -> None:
        if not (ticket := self._store.ticket(ticket_id)) or ticket.state != "new":
            return
        if ticket.attempts >= _MOST_ATTEMPTS:
            answer = self._answers.of_message(ticket, "title_failed", say("could_not_handle")) if ticket.verb else None
            self._store.close(ticket, answer)
            return
        self._store.update(ticket.id, attempts=ticket.attempts + 1)  # first, in case this ticket kills the process
        try:
            self._handle(ticket, Request.load(ticket.request))
        except (Unavailable, BadCredentials) as outage:
            wait_s = max(getattr(outage, "wait_s", 0), min(1 + (time.time() - ticket.created) / 4, 60))
            self._store.update(ticket.id, attempts=ticket.attempts, retry_at=time.time() + wait_s)
            log.warning("GitHub is unavailable", extra={"ticket": ticket.id, "reason": str(outage)})
        except Exception:
            self._store.update(ticket.id, retry_at=time.time() + backoff_s(ticket.attempts + 1))
            log.exception("ticket not handled", extra={"ticket": ticket.id})

    def _say(self, ticket: Ticket, title: str, text: str, state: str = "answered", conclusion: str = "neutral") -> None:
        self._store.close(ticket, self._answers.of_message(ticket, title, text, conclusion), state)

    def _handle(self, ticket: Ticket, request: Request) -> None:
        api = self._github.repo(request.repo)
        if request.kind != "comment":
            self._pull_request(ticket, request, api)
            return
        assert request.comment
        try:
            order, mistake = order_in(request.comment["body"], self._settings.name), None
        except Problem as problem:
            order, mistake = None, problem
        if not (order or mistake) or not self._admit(ticket, request, api, order.verb if order else "help"):
            self._store.close(ticket, None)
        elif not order:
            self._say(ticket, "title_not_understood", str(mistake))
        elif order.verb == "help":
            self._store.close(ticket, Answer(notice("help", name=self._settings.name, label=self._settings.label)))
        elif order.verb == "status":
            last = next((other for other in self._store.in_thread(ticket) if other.verb in RUNS), None)
            self._say(ticket, "title_status", say("status", state=last and last.state, summary=last and last.summary))
        elif order.verb == "cancel":
            earlier = [other for other in self._open_runs(ticket) if not other.is_after(ticket)]
            self._cancel(earlier, "title_cancelled", say("cancelled_by", user=request.user))
            self._say(ticket, "title_cancelled" if earlier else "title_status", say("cancelled", count=len(earlier)))
        elif order.verb in ("watch", "unwatch"):
            self._change_watch_list(ticket, order.verb)
        elif order.verb == "retry":
            self._queue(ticket, lambda: self._last_plans(ticket))
        else:
            self._queue(ticket, lambda: Planner(self._settings, self._store, self._github, request).for_command(order))

    def _admit(self, ticket: Ticket, request: Request, api: Repo, verb: str) -> bool:
        is_allowed = api.can_write(request.user)
        if is_allowed:
            self._store.update(ticket.id, verb=verb)
        else:
            log.info("sender lacks write permission", extra={"ticket": ticket.id, "user": request.user})
        if request.comment:
            with suppress(Refused, Unavailable):  # a receipt is a courtesy
                api.send(
                    "POST",
                    f"/issues/comments/{request.comment['id']}/reactions",
                    {"content": "eyes" if is_allowed else "-1"},
                )
        return is_allowed

    def _change_watch_list(self, ticket: Ticket, verb: str) -> None:
        try:
            if any(o.verb in ("watch", "unwatch") and o.is_after(ticket) for o in self._store.in_thread(ticket)):
                raise Problem("watch_overtaken")
            if verb == "watch":
                self._say(ticket, "title_watching", watch(self._store, ticket, has_schedule=self._has_schedule))
            else:
                self._say(ticket, "title_unwatched", unwatch(self._store, ticket))
        except Problem as problem:
            self._say(ticket, "title_unchanged", str(problem))

    def _open_runs(self, ticket: Ticket) -> list[Ticket]:
        return [other for other in self._store.in_thread(ticket) if other.state in OPEN and other.verb in RUNS]

    def _last_plans(self, ticket: Ticket) -> Planned:
        if any(not other.is_after(ticket) for other in self._open_runs(ticket)):
            raise Problem("still_running")
        earlier = [
            other for other in self._store.in_thread(ticket) if other.verb in RUNS and not other.is_after(ticket)
        ]
        for other in sorted(earlier, key=lambda one: one.when_written, reverse=True):
            if plans := self._store.plans_of(other.id):
                return Planned(plans, tuple(other.notes or ()))
            if other.state == "cancelled":  # before its thread was read
                raise Problem("cancelled_unread")
        raise Problem("nothing_to_retry")

    def _check_limits(self, ticket: Ticket) -> None:
        """Only tickets ahead of this one count, so that two handled at once cannot turn each other away."""
        is_ahead = (tickets.c.state == "queued") | ((tickets.c.state == "new") & (tickets.c.id < ticket.id))
        ahead = sa.select(sa.func.count()).where(is_ahead, tickets.c.verb.in_(RUNS), tickets.c.repo == ticket.repo)
        if self._store.rows(ahead.where(tickets.c.user == ticket.user))[0][0] >= self._settings.jobs_per_user:
            raise Problem("over_limit", limit=self._settings.jobs_per_user, whose="user")
        if self._store.rows(ahead)[0][0] >= self._settings.jobs_per_repo:
            raise Problem("over_limit", limit=self._settings.jobs_per_repo, whose="repo")

    def _queue(self, ticket: Ticket, make_plans: Callable[[], Planned]) -> None:
        try:
            self._check_limits(ticket)
            planned = make_plans()
        except NothingToRun as nothing:
            text = unplanned(
                nothing.problem, nothing.reading, replace(self._answers.place(ticket), bot=self._settings.name)
            )[1]
            self._store.close(ticket, self._answers.of_text(ticket, text, "neutral"))
            return
        except BadCredentials:
            raise
        except Problem as problem:
            self._say(ticket, "title_not_started", str(problem))
            return
        limit_s = self._settings.timeout_s
        capped = [
            replace(
                p, job=p.job.model_copy(update={"timeout_s": p.job.timeout_s and min(p.job.timeout_s, 4 * limit_s)})
            )
            for p in planned.plans
        ]
        self._store.update(ticket.id, notes=planned.notes)
        # Deliveries come in any order, so the cancel may have been here first. The jobs are kept for a `retry`.
        if cancel := next(
            (o for o in self._store.in_thread(ticket) if o.verb == "cancel" and o.is_after(ticket)), None
        ):
            answer = self._answers.of_message(
                ticket, "title_cancelled", say("cancelled_by", user=cancel.user), "cancelled"
            )
            self._store.move(ticket, "cancelled", answer, capped)
        else:
            self._store.move(ticket, "queued", plans=capped)

    def _pull_request(self, ticket: Ticket, request: Request, api: Repo) -> None:
        """Deliveries may be late or out of order, so each is held against the PR as it is now."""
        pull = api.get(f"/pulls/{request.number}")
        earlier = [other for other in self._store.in_thread(ticket) if other.kind != "comment"]
        labels = (label["name"] for label in pull.get("labels") or ())
        is_wanted = pull["state"] == "open" and any(is_our_label(name, self._settings.label) for name in labels)
        if request.kind == "withdrawn":
            self._cancel(() if is_wanted else earlier, "title_cancelled", say("label_withdrawn"))
        elif not self._was_withdrawn(ticket, request, is_wanted=is_wanted):
            is_approved = request.kind == "labeled" and self._admit(ticket, request, api, "label")
            if _is_news(ticket, request, pull["head"]["sha"], earlier, is_approved=is_approved):
                self._cancel(earlier, "title_superseded", say("superseded", sha=pull["head"]["sha"]))
                self._run_the_head(ticket, request, api, pull, is_approved=is_approved)
                return
        self._store.close(ticket, None)

    def _cancel(self, others: Iterable[Ticket], title: str, text: str) -> None:
        for other in (other for other in others if other.state in OPEN):
            self._say(other, title, text, "cancelled", "cancelled")

    def _was_withdrawn(self, ticket: Ticket, request: Request, *, is_wanted: bool) -> bool:
        """The label was taken off, or the PR closed, and that delivery came first."""
        labels = [other.request["label"] for other in self._store.withdrawals(ticket) if other.is_after(ticket)]
        return bool(labels and (not is_wanted or (request.label and request.label in labels)))

    def _run_the_head(self, ticket: Ticket, request: Request, api: Repo, pull: Json, *, is_approved: bool) -> None:
        head = pull["head"]["sha"]
        if (is_approved and request.head == head) or (is_trusted(api, pull) and api.can_write(request.user)):
            request = request.model_copy(update={"head": head})  # the check run belongs on the commit that runs
            self._store.update(ticket.id, verb="label", request=request.model_dump(mode="json"))
            planner = Planner(self._settings, self._store, self._github, request)
            self._queue(self._store.ticket(ticket.id) or ticket, lambda: planner.for_label(pull))
        else:
            self._store.update(ticket.id, verb="unapproved")
            self._say(ticket, "title_needs_approval", say("needs_approval", sha=head, label=self._settings.label))
