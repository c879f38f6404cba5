"""The routes of the pages. Those of a private repository need the status password."""

import hmac
from collections.abc import Callable, Collection
from dataclasses import dataclass

import flask
import sqlalchemy as sa
from flask.typing import ResponseReturnValue
from pydantic import ValidationError

from bot.replies import page
from bot.service.answers import place_for
from bot.service.fleet import Fleet
from bot.service.ticket_store import TicketStore
from bot.settings import Settings
from bot.site import watch_page
from bot.site.history_page import history_charts
from bot.site.job_list import PAGE_SIZE, RESULTS, Filters, JobList
from bot.site.job_page import blanked_view, job_page
from bot.site.visibility import Visibility
from bot.tables import benchmarks, tickets
from bot.watch.benchmark import Benchmark
from bot.watch.regressions import regression, steps_of
from bot.watch.watch_list import BRIEF, history_of, locations
from runner.formats.text import redact, redact_document
from templates import say

_NUMBER = "<int(max=2147483647):number>"
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="perfbot"'}


@dataclass(frozen=True)
class Site:
    settings: Settings
    store: TicketStore
    fleet: Fleet
    visibility: Visibility

    def add_to(self, app: flask.Flask) -> None:
        routes: dict[str, Callable[..., ResponseReturnValue]] = {
            "/": self.jobs,
            "/sign-in": self.sign_in,
            f"/jobs/{_NUMBER}": self.job,
            "/watch": self.benchmarks,
            f"/watch/{_NUMBER}": self.history,
            f"/regressions/{_NUMBER}": self.regression,
        }
        for rule, view in routes.items():
            app.get(rule)(view)
        app.register_error_handler(404, lambda _: (self._message("page_not_found", say("no_such_page")), 404))

    def jobs(self) -> ResponseReturnValue:
        filters, repos = self._filters(), {row.repo for row in self.store.rows(sa.select(tickets.c.repo).distinct())}
        seen = self._visible({*repos, *(lists := locations(self.store))})
        is_hidden = sa.false() if self._is_signed_in else tickets.c.private | tickets.c.repo.not_in(seen)
        listing = JobList(self.settings, self.store, is_hidden)
        (queue, waiting), (recent, has_more) = listing.queue(self.fleet), listing.finished(filters)
        return self._render(
            "status",
            filters=filters,
            results=RESULTS,
            repos=sorted(repos & seen),
            queue=queue,
            waiting=waiting,
            recent=recent,
            has_more=has_more,
            runners=self.fleet.runners,
            last_week=listing.last_week(),
            watched=watch_page.counts_of(watch_page.watched_in(self.store, seen)),
            hides_lists=not seen.issuperset(lists),
        )

    def job(self, number: int) -> ResponseReturnValue:
        ticket = self.store.ticket(number)
        if not (ticket and ticket.verb and self._visible([ticket.repo])) or (ticket.private and not self._is_signed_in):
            return self._not_found()
        return self._render("job", job=job_page(ticket, self.settings, self.store, self.fleet))

    def benchmarks(self) -> ResponseReturnValue:
        filters, seen = self._filters(), self._visible(lists := locations(self.store))
        watched = watch_page.watched_in(self.store, seen)
        rest = watch_page.matching(watched, filters.q, filters.state)[(filters.page - 1) * PAGE_SIZE :]
        return self._render(
            "benchmarks",
            rows=[watch_page.shown(self.store, one, self.settings.secrets()) for one in rest[:PAGE_SIZE]],
            has_more=len(rest) > PAGE_SIZE,
            counts=watch_page.counts_of(watched),
            hides_lists=not seen.issuperset(lists),
            states=watch_page.STATES,
            filters=filters,
            bot=self.settings.name,
            schedule=self.settings.watch_schedule,
        )

    def history(self, number: int) -> ResponseReturnValue:
        row = self.store.row(
            sa.select(*BRIEF, benchmarks.c.definition, benchmarks.c.state).where(benchmarks.c.id == number)
        )
        if not (row and self._visible([row.repo])):
            return self._not_found()
        benchmark, found = (
            Benchmark.load(redact_document(row.definition, self.settings.secrets())),
            steps_of(self.store, number),
        )
        charts = history_charts(history_of(self.store, number), found)
        paused = redact(row.paused or "", self.settings.secrets())
        left_open = redact(row.state.get("not_judged") or "", self.settings.secrets())
        facts = {"paused": paused, "not_judged": left_open, "row": row, "benchmark": benchmark, "steps": found}
        return self._render("history", charts=charts, **facts)

    def regression(self, number: int) -> ResponseReturnValue:
        if not ((found := regression(self.store, number)) and self._visible([found.repo])):
            return self._not_found()
        place = place_for(self.settings, found.repo, found.steps[0].thread)
        return self._render("regression", found=found, view=blanked_view(found.report, place, self.settings.secrets()))

    def sign_in(self) -> ResponseReturnValue:
        if self._is_signed_in:
            return flask.redirect("./")
        has_password = bool(self.settings.status_password)
        body = self._message("page_sign_in", say("how_to_sign_in", has_password=has_password))
        return (body, 401, _CHALLENGE) if has_password else (body, 404)

    @property
    def _is_signed_in(self) -> bool:
        given, password = flask.request.authorization, self.settings.status_password
        return bool(
            given
            and password
            and hmac.compare_digest((given.password or "").encode(), password.get_secret_value().encode())
        )

    def _visible(self, repos: Collection[str]) -> set[str]:
        return set(repos) if self._is_signed_in else self.visibility.public_among(repos)

    def _filters(self) -> Filters:
        try:
            return Filters.model_validate({key: value for key, value in flask.request.args.items() if value})
        except ValidationError as error:
            first = error.errors()[0]
            text = say("bad_filter", key=first["loc"][0], error=first["msg"])
            flask.abort(flask.Response(self._message("title_not_understood", text), 400))

    def _not_found(self) -> ResponseReturnValue:
        """The same whether it is private or does not exist."""
        body = self._message("page_not_found", say("no_such_page"))
        return (body, 401, _CHALLENGE) if self.settings.status_password and not self._is_signed_in else (body, 404)

    def _message(self, heading: str, text: str) -> str:
        return self._render("message", heading=say(heading), text=text)

    def _render(self, name: str, /, **facts: object) -> str:
        """Links are relative, so that the site also works under a path of a proxy's."""
        root = "../" * (flask.request.path.count("/") - 1) or "./"
        visitor = {"can_sign_in": not self._is_signed_in, "is_github_slow": self.visibility.is_waiting}
        return page.render(name, root=root, web=self.settings.web_url, **visitor, **facts)
