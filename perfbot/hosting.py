"""`perfbot setup`, `perfbot event` and `perfbot doctor`."""

import json
import os
import re
import sys
from pathlib import Path

from bot import settings as settings_file
from runner.formats.problem import Problem
from runner.formats.text import redact
from templates import say


def setup(url: str, repos: list[str], org: str | None, port: int, config: Path | None) -> None:
    from bot.setup import create_app

    path = config or Path(os.environ.get("PERFBOT_CONFIG") or settings_file.DEFAULT_FILE)
    settings = settings_file.load(path, must_exist=False)
    names = (re.sub(r"^https?://[^/]+/|(\.git)?/?$", "", name.strip()) for given in repos for name in given.split(","))
    repos = list(filter(None, names)) or list(settings.repos)
    install = create_app(
        settings, path, url.rstrip("/"), repos, org, port, lambda page: print(say("setup_open", page=page), flush=True)
    )
    print(say("setup_done", path=path, install=install, has_repos=bool(repos)))


def event(path: Path, config: Path | None) -> None:
    from bot.service.event import OneEvent
    from bot.service.request import MALFORMED, request_in
    from perfbot.measuring import cancelled_by_signals

    settings = settings_file.load(config)
    if not (name := os.environ.get("GITHUB_EVENT_NAME")):
        raise Problem("event_name_needed")
    try:
        request = request_in(name, json.loads(path.read_bytes()), settings.name, settings.label)
    except MALFORMED as error:
        raise Problem("bad_event", path=path, name=name, error=f"{type(error).__name__}: {error}") from error
    with cancelled_by_signals() as cancel:
        handler = OneEvent(settings, cancel)
        if not (request and settings.serves(request.repo)):
            print(say("event_unserved", repo=request.repo) if request else say("event_ignored"))
        elif not (ticket := handler.handle(request, int(os.environ.get("GITHUB_RUN_ATTEMPT") or 1))):
            print(say("event_repeated"))
        else:
            print(ticket.summary or say("event_refused"))
            sys.exit(1 if ticket.outcome == "failed" else 0)


def doctor(config: Path | None, *, runner: bool, bot: bool) -> None:
    from bot.doctor import checks

    settings, faults = settings_file.load(config), 0
    for name, check in checks(settings, runner=runner, bot=bot):
        try:
            mark, found = "ok", str(check())
        except (Problem, OSError) as problem:
            mark, found, faults = "FAULT", str(problem), faults + 1
        print(f"{mark:6}{name:12} {redact(found, settings.secrets())}", flush=True)
    sys.exit(1 if faults else 0)
