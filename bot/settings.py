"""All settings, from one TOML file and the environment. The environment wins."""

import difflib
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from runner.formats.problem import Problem
from runner.formats.settings import Names, RunnerSettings
from runner.formats.text import decode

PREFIX = "PERFBOT_"
DEFAULT_FILE = Path("perfbot.toml")


class Settings(BaseSettings, RunnerSettings):
    model_config = SettingsConfigDict(frozen=True, extra="forbid", env_prefix=PREFIX, env_ignore_empty=True)

    webhook_secret: SecretStr | None = None
    github_token: SecretStr | None = None
    github_app_id: int | None = None
    github_app_key: SecretStr | None = None  # the PEM text, or the path of its file
    github_api_url: str = Field(default="https://api.github.com", pattern="^https?://")
    repos: Names = ()
    name: str = "perfbot"
    label: str = "perf-bench"
    public_url: str | None = Field(default=None, pattern="^https?://")
    status_password: SecretStr | None = None
    slower_fails_check: bool = True
    watch_schedule: str = "0 2 * * *"  # a cron expression, in UTC
    watch_revision: str = "HEAD"
    watch_pr_budget_s: float = Field(default=1800, ge=0)
    watch_fails_check: bool = False
    watch_opens_issues: bool = False
    event_budget_s: float = Field(default=9000, gt=0)  # below the example workflow's limit of 180 minutes
    jobs_per_user: int = Field(default=3, ge=1)
    jobs_per_repo: int = Field(default=50, ge=1)
    retention_days: float = Field(default=90, gt=0)
    deletes_linked_reports: bool = False

    @property
    def web_url(self) -> str:
        return self.github_api_url.rstrip("/").removesuffix("/api/v3").replace("://api.", "://", 1)

    def serves(self, repo: str) -> bool:
        return repo.lower() in (name.lower() for name in self.repos)

    def for_runner(self) -> RunnerSettings:
        own = {name: getattr(self, name) for name in RunnerSettings.model_fields}
        own["git_token_hosts"] = self.git_token_hosts or (self.web_url,)
        return RunnerSettings(**own)


def _refuse_unknown(keys: Iterable[str], known: list[str], where: str) -> None:
    for key in keys:
        if key not in known:
            raise Problem(
                "unknown_setting", key=key, where=where, nearest=difflib.get_close_matches(key, known, 1, 0)[0]
            )


def load(path: Path | None = None, *, strict: bool = True, must_exist: bool = True, **flags: Any) -> Settings:
    """`flags` come from the command line and win over all else. Unless `strict`, stray variables are let pass."""
    path = path or (Path(os.environ[f"{PREFIX}CONFIG"]) if os.environ.get(f"{PREFIX}CONFIG") else None)
    path = path or (DEFAULT_FILE if DEFAULT_FILE.exists() and Path.cwd().name != ".github" else None)
    try:
        in_file = tomllib.loads(decode(path.read_bytes(), path)) if path and (must_exist or path.exists()) else {}
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise Problem("bad_settings_file", path=path, error=str(error)) from error
    _refuse_unknown(in_file, list(Settings.model_fields), str(path))
    variables = [PREFIX + name.upper() for name in (*Settings.model_fields, "config")]
    _refuse_unknown((key for key in os.environ if strict and key.startswith(PREFIX)), variables, "the environment")
    try:
        given = {key: value for key, value in flags.items() if value is not None}
        return Settings(**{**in_file, **EnvSettingsSource(Settings)(), **given})
    except ValidationError as error:
        first = error.errors()[0]
        raise Problem("bad_setting", key=".".join(map(str, first["loc"])), error=first["msg"]) from None
    except SettingsError as error:
        raise Problem("bad_setting", key="projects", error="it is not JSON") from error
