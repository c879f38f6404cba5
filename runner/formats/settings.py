"""What an operator can set on a machine that runs jobs. No GitHub write credential is among it."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr
from pydantic_settings import NoDecode


def _split(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "perfbot"


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class ProjectSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    package: str | None = None
    build_command: str | None = None
    url: str | None = None


class RunnerSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)

    data_dir: Folder = Field(default_factory=_default_data_dir)
    host_data_dir: Path | None = None
    sandbox: Literal["docker", "local"] = "docker"
    image: str = "perfbot-runner"
    python: str | None = None
    gpus: Names = ()
    gpu_request: Literal["nvidia", "cdi"] = "nvidia"
    memory_limit_gb: float = Field(default=64, gt=0)
    models_dir: Folder | None = None

    timeout_s: float = Field(default=1800, gt=0)
    build_timeout_s: float = Field(default=6 * 3600, gt=0)
    budget_s: float = Field(default=2 * 3600, gt=0)
    max_pairs: int = Field(default=20, ge=4, le=200)
    shortcuts: bool = True
    worthwhile_percent: float = Field(default=2, ge=0)
    no_change_percent: float = Field(default=5, gt=0, lt=100)

    index_url: SecretStr | None = None
    nightly_index_url: SecretStr | None = None
    allowed_packages: Names = ()
    allow_declared_packages: bool = False
    build_command: str | None = None
    build_image: str | None = None
    projects: dict[str, ProjectSettings] = Field(default_factory=dict)
    cache_limit_gb: float = Field(default=100, gt=0)
    git_token: SecretStr | None = None
    git_token_hosts: Names = ()

    database_url: SecretStr | None = None
    labels: Names = ()
    lease_s: float = Field(default=15, gt=0)
    drain_s: float = Field(default=600, ge=0)

    def project(self, name: str | None) -> ProjectSettings:
        found = {key.lower(): value for key, value in self.projects.items()}.get(
            (name or "").lower(), ProjectSettings()
        )
        return found.model_copy(update={"build_command": found.build_command or self.build_command})

    def git_token_for(self, location: str) -> str | None:
        """A host that is named without a scheme means HTTPS."""
        hosts = (host if "://" in host else f"https://{host}" for host in self.git_token_hosts)
        is_its_host = any(location.lower().startswith(f"{host.lower().rstrip('/')}/") for host in hosts)
        return self.git_token.get_secret_value() if self.git_token and is_its_host else None

    def secrets(self) -> list[str]:
        """Every secret value, and the passwords inside those that are URLs."""
        values = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        urls = [value.partition("://")[2].rpartition("@")[0].rpartition(":")[2] for value in values if "://" in value]
        return [secret for secret in (*urls, *(value for value in values if "://" not in value)) if secret]
