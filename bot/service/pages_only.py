"""`perfbot serve --pages-only`: show what the data folder holds, with no GitHub account and no runner."""

import secrets

from pydantic import SecretStr

from bot.github.client import GitHub
from bot.service.app import create_app, listening
from bot.service.fleet import Fleet
from bot.service.ticket_store import TicketStore
from bot.settings import Settings
from runner.queue.connection import queue_engine
from templates import say


def serve_pages(settings: Settings, host: str, port: int) -> None:
    """Local repositories count as private, so where no password is set, one is made up for this start."""
    made_up = None if settings.status_password else secrets.token_urlsafe(12)
    password = SecretStr(made_up) if made_up else settings.status_password
    settings = settings.model_copy(update={"status_password": password, "webhook_secret": None})
    store = TicketStore.open(settings)
    fleet = Fleet(queue_engine(settings), settings.lease_s)  # never refreshed, so it shows no runners
    server = listening(create_app(settings, store, GitHub(settings), fleet, lambda: None), host, port)
    print(say("pages_only", host=host, port=getattr(server, "effective_port", port), password=made_up), flush=True)
    server.run()
