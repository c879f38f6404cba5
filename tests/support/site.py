"""The real site over a real database, which a test fills directly."""

import json
import threading
import time
from types import SimpleNamespace

import sqlalchemy as sa
from werkzeug.serving import make_server

from bot import tables
from bot.github.client import GitHub
from bot.service.answers import Answers
from bot.service.app import create_app
from bot.service.fleet import Fleet, Runner
from bot.service.request import request_in
from bot.service.ticket_store import JobPlan, TicketStore
from bot.settings import Settings
from bot.watch.benchmark import Benchmark
from bot.watch.watch_list import ListEntry, WatchList
from runner.formats.job import Revision, Span
from tests.support.github import REPO, SECRET, TOKEN

PASSWORD = "the-status-password"


class Site:
    def __init__(self, github, history, **settings):
        self.github, self.job = github, history.job(history.first, history.first)
        self.settings = Settings(
            webhook_secret=SECRET,
            github_token=TOKEN,
            github_api_url=github.url,
            repos=REPO,
            status_password=PASSWORD,
            **settings,
        )
        self.store, self.fleet = TicketStore.open(self.settings), Fleet(None, 10)
        app = create_app(self.settings, self.store, GitHub(self.settings), self.fleet, lambda: None)
        self.server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.port}"
        github.hook = f"{self.url}/webhook"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def ask(self, *reports, title="It got slower", job=None):
        """A request with one job for each report. A job whose report is None has not finished."""
        name, payload = self.github.comment(self.github.open_issue("", title), "@perfbot repro", deliver=False)
        self.store.accept(request_in(name, json.loads(payload), "perfbot", "perf-bench"))
        self.count = getattr(self, "count", 0) + 1
        self.store.update(self.count, verb="repro")
        ticket = self.store.ticket(self.count)
        self.store.move(
            ticket, "queued", plans=[JobPlan(job or self.job, f"the suite `s{n}`") for n in range(len(reports))]
        )
        for row, found in zip(rows := self.store.jobs_of(ticket.id), reports, strict=True):
            if found:
                self.store.finish(row.id, found)
        if all(reports):
            Answers(self.settings).conclude(self.store, ticket)
        return SimpleNamespace(ticket=ticket, jobs=rows, url=f"{self.url}/jobs/{ticket.id}")

    def run(self, row, **progress):
        self.fleet.runners = [Runner("one", "0gpu", "A machine", 0, row.workflow, progress, True, False)]

    def cancel(self, asked):
        answer = Answers(self.settings).of_message(asked.ticket, "title_cancelled", "The label was removed.")
        self.store.move(asked.ticket, "cancelled", answer)

    def watch(self, name, values=(10, 10.1, 9.9), slowed=None, paused=None, recovered=None):
        """With `slowed`, its largest value is a confirmed regression that has this report."""
        WatchList(self.store, REPO).put([ListEntry(name, Benchmark(repro=self.job.repro), "maintainer")], REPO)
        is_it = tables.benchmarks.c.name == name
        self.store.change(
            tables.benchmarks.update().where(is_it).values(paused=paused, state={"measured": len(values)})
        )
        own = {"benchmark": self.store.row(sa.select(tables.benchmarks.c.id).where(is_it)).id, "variant": ""}
        for at, value in enumerate(values):
            when = {
                "number": at + 1,
                "position": at,
                "tick": f"t{at}",
                "time": time.time() - 86400 * (len(values) - at),
            }
            what = {
                "metric": "latency",
                "machine": "A machine",
                "unit": "ms",
                "better": "lower",
                "commit": f"{at:a<40x}",
            }
            self.store.change(tables.points.insert().values(value=value, **own, **when, **what))
        if slowed:
            ratio, span = (
                slowed.metrics[0].ratio,
                Span(before=Revision(commit="a" * 40), after=Revision(commit="d" * 40)),
            )
            found = {
                "cause": slowed.culprits[0].commit,
                "ratio": ratio,
                "slower": {"latency": ratio},
                "time": time.time(),
            }
            found |= {
                "report": slowed.model_dump(mode="json"),
                "span": span.model_dump(mode="json"),
                "recovered": recovered,
            }
            self.store.change(
                tables.steps.insert().values(repo=REPO, name=name, tick=f"t{values.index(max(values))}", **own, **found)
            )
            self.store.change(tables.steps.update().values(regression=tables.steps.c.id))
