"""The web application. The webhook checks a delivery, records it and returns, and all else happens later."""

import hashlib
import hmac
import json
import logging
from collections.abc import Callable
from urllib.parse import parse_qs

import flask
import prometheus_client as prometheus
import sqlalchemy as sa
from flask.typing import ResponseReturnValue
from waitress.server import BaseWSGIServer, MultiSocketServer, create_server

from bot.github.client import GitHub
from bot.replies import page
from bot.service.fleet import Fleet
from bot.service.request import MALFORMED, request_in
from bot.service.ticket_store import TicketStore
from bot.settings import Settings
from bot.site.routes import Site
from bot.site.visibility import Visibility
from bot.tables import OPEN, replies, tickets
from runner.formats.problem import Problem

log = logging.getLogger(__name__)
LARGEST_DELIVERY = 25 * 2**20  # GitHub's own limit


def is_signed(body: bytes, header: str, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected.encode(), header.encode("latin-1", "replace"))


def create_app(
    settings: Settings, store: TicketStore, github: GitHub, fleet: Fleet, wake: Callable[[], None]
) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_DELIVERY
    visibility = Visibility(settings, github)
    Site(settings, store, fleet, visibility).add_to(app)
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    deliveries = prometheus.Counter("perfbot_deliveries", "Webhook deliveries", ["outcome"], registry=registry)
    latency = prometheus.Histogram("perfbot_webhook_seconds", "Time to answer a delivery", registry=registry)
    waiting = prometheus.Gauge("perfbot_open_tickets", "Requests without an answer yet", ["state"], registry=registry)
    unsent = prometheus.Gauge("perfbot_unsent_replies", "Comments and check runs waiting for GitHub", registry=registry)
    alive = prometheus.Gauge("perfbot_runners", "Runners that are alive", registry=registry)

    def outcome(name: str, status: int) -> ResponseReturnValue:
        deliveries.labels(name).inc()
        return {"outcome": name}, status

    @app.post("/webhook")
    @latency.time()
    def webhook() -> ResponseReturnValue:
        if not settings.webhook_secret:  # only the pages are served
            flask.abort(404)
        body, headers = flask.request.get_data(), flask.request.headers
        if not is_signed(body, headers.get("X-Hub-Signature-256", ""), settings.webhook_secret.get_secret_value()):
            return outcome("bad_signature", 401)
        try:
            payload = json.loads(parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body)
            request = request_in(headers.get("X-GitHub-Event", ""), payload, settings.name, settings.label)
            if (repository := payload.get("repository") or {}).get("private") and settings.serves(
                repository["full_name"]
            ):
                visibility.note_private(repository["full_name"])
        except MALFORMED:
            return outcome("malformed", 400)
        if not request or not settings.serves(request.repo):
            return outcome("ignored", 200)
        is_new = store.accept(request)
        wake()
        return outcome("accepted", 202) if is_new else outcome("repeated", 200)

    @app.get("/healthz")
    def health() -> ResponseReturnValue:
        store.fact("format")
        return {"status": "ok", "runners": sum(runner.is_alive for runner in fleet.runners)}

    @app.get("/metrics")
    def metrics() -> ResponseReturnValue:
        for state in OPEN:
            waiting.labels(state).set(store.rows(sa.select(sa.func.count()).where(tickets.c.state == state))[0][0])
        unsent.set(store.rows(sa.select(sa.func.count()).where(replies.c.pending))[0][0])
        alive.set(sum(runner.is_alive for runner in fleet.runners))
        return prometheus.generate_latest(registry), {"Content-Type": prometheus.CONTENT_TYPE_LATEST}

    @app.errorhandler(sa.exc.SQLAlchemyError)
    def database_fault(error: Exception) -> ResponseReturnValue:
        log.error("the database failed", extra={"error": str(getattr(error, "orig", type(error).__name__))})
        return {"status": "the database is unavailable"}, 503

    @app.after_request
    def guarded(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = f"{page.policy()}; frame-ancestors 'none'"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cache-Control"] = "no-store"
        return response

    return app


def listening(app: flask.Flask, host: str, port: int) -> BaseWSGIServer | MultiSocketServer:
    try:
        return create_server(
            app, host=host, port=port, threads=8, ident="perfbot", max_request_body_size=LARGEST_DELIVERY
        )
    except OSError as error:
        raise Problem("cannot_listen", address=f"{host}:{port}", error=str(error)) from error
