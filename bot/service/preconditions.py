"""What `perfbot serve` and `perfbot event` both check before they act for GitHub."""

import fcntl
import logging
import os

from bot.settings import Settings
from runner.formats.problem import Problem
from templates import say

log = logging.getLogger(__name__)


def check_settings(settings: Settings, *, has_webhook: bool = True) -> None:
    is_set = {
        "webhook_secret": settings.webhook_secret or not has_webhook,
        "github_token": settings.github_token or (settings.github_app_id and settings.github_app_key),
        "repos": settings.repos,
    }
    if missing := [key for key, value in is_set.items() if not value]:
        raise Problem("setting_needed", key=missing[0])


def warn_about_sandbox(settings: Settings) -> None:
    if settings.sandbox == "local":
        log.warning(say("local_sandbox_warning"))


def lock_data_folder(settings: Settings, *, alone: bool) -> None:
    """Until the process ends. A server has the folder alone, and events can share it with each other."""
    settings.data_dir.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(
            os.open(settings.data_dir / "serve.lock", os.O_CREAT),
            (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB,
        )
    except BlockingIOError:
        raise Problem("already_serving", folder=settings.data_dir) from None
