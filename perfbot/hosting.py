"""`perfbot setup` and `perfbot doctor`."""

import os
import sys
from pathlib import Path

from bot import settings as settings_file
from runner.formats.problem import Problem
from runner.formats.text import redact
from templates import say


def setup(url: str, repos: list[str], org: str | None, port: int, config: Path | None) -> None:
    from bot.setup import create_app

    path = config or Path(os.environ.get("PERFBOT_CONFIG") or settings_file.DEFAULT_FILE)
    settings = settings_file.load(path, public_url=url, must_exist=False)
    install = create_app(
        settings, path, url.rstrip("/"), repos, org, port, lambda page: print(say("setup_open", page=page), flush=True)
    )
    print(say("setup_done", path=path, install=install, has_repos=bool(repos or settings.repos)))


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
