"""Create the GitHub App by the manifest flow: one page that sends the browser to GitHub, and one that it returns to."""

import hmac
import json
import os
import re
import secrets
import threading
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import flask
import tomlkit
from flask.typing import ResponseReturnValue
from pydantic import HttpUrl, TypeAdapter, ValidationError
from waitress.server import create_server

from bot.github.client import GitHub, Json, Refused, Unavailable
from bot.replies import page
from bot.settings import Settings
from runner.formats.problem import Problem
from runner.formats.text import decode

PERMISSIONS = {"metadata": "read", "contents": "read", "issues": "write", "pull_requests": "write", "checks": "write"}
# What PyTorch repros commonly import. The operator can edit the list, since it is written into the settings file.
COMMON_PACKAGES = (
    "accelerate", "datasets", "diffusers", "einops", "expecttest", "matplotlib", "numba", "numpy", "onnx",
    "opencv-python-headless", "opt-einsum", "optree", "pandas", "peft", "pillow", "psutil", "pytest", "pyyaml",
    "safetensors", "scikit-learn", "scipy", "sentencepiece", "tabulate", "timm", "tokenizers", "torchao",
    "torchaudio", "torchvision", "tqdm", "transformers",
)  # fmt: skip


def manifest(public_url: str, redirect_url: str) -> Json:
    return {
        "name": f"perfbot-{secrets.token_hex(2)}",  # names are unique across GitHub; its page lets you change it
        "url": public_url,
        "hook_attributes": {"url": f"{public_url}/webhook"},
        "redirect_url": redirect_url,
        "public": False,
        "default_permissions": PERMISSIONS,
        "default_events": ["check_run", "issue_comment", "pull_request", "repository"],
    }


def _save(path: Path, app: Json, public_url: str, repos: list[str]) -> None:
    """The file keeps all else that it holds, and is readable by its owner alone. Separate runners get a file too."""
    table = tomlkit.parse(decode(path.read_bytes(), path) if path.exists() else "")
    table.update(github_app_id=app["id"], webhook_secret=app["webhook_secret"], github_app_key=app["pem"])
    table.update(public_url=public_url, repos=repos)
    table.setdefault("allowed_packages", list(COMMON_PACKAGES))
    partial = path.with_name(path.name + ".new")
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        tomlkit.dump(table, file)
    partial.replace(path)
    if not (for_runners := path.with_name("runner.toml")).exists():
        for_runners.write_text(tomlkit.dumps({"allowed_packages": list(COMMON_PACKAGES)}))


def _organisation_of(repos: list[str], settings: Settings) -> str | None:
    """A private App can only be installed where it is owned. Where GitHub does not say, it is the user's own."""
    with suppress(Refused, Unavailable):
        for owner in [repo.partition("/")[0] for repo in repos[:1]]:
            if GitHub(settings).request("GET", f"/users/{quote(owner)}").get("type") == "Organization":
                return owner
    return None


def create_app(
    settings: Settings,
    path: Path,
    public_url: str,
    repos: list[str],
    org: str | None,
    port: int,
    announce: Callable[[str], None],
) -> str:
    """Waits for the browser. Returns the address at which to install the new App."""
    try:
        TypeAdapter(HttpUrl).validate_python(public_url)
    except ValidationError as error:
        raise Problem("bad_url", url=public_url, error=error.errors()[0]["msg"]) from None
    if path.exists() and {"github_app_id", "github_app_key", "webhook_secret"} & set(
        tomllib.loads(decode(path.read_bytes(), path))
    ):
        raise Problem("already_set_up", path=path)
    if not os.access(path.parent, os.W_OK):  # GitHub shows the key only once
        raise Problem("cannot_write", path=path)
    if wrong := [repo for repo in repos if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo)]:
        raise Problem("bad_setting", key="repos", error=f"{wrong[0]!r} is not of the form owner/name")
    if len(owners := {name.partition("/")[0].lower() for name in [*repos, *filter(None, [org])]}) > 1:
        raise Problem("several_owners", owners=sorted(owners))
    org = org or _organisation_of(repos, settings)
    web, state, done, installs = flask.Flask(__name__), secrets.token_urlsafe(), threading.Event(), []

    @web.get("/")
    def start() -> ResponseReturnValue:
        owner = f"/organizations/{quote(org)}" if org else ""
        document = json.dumps(manifest(public_url, f"{flask.request.host_url}created"))
        return page.render(
            "setup",
            action=f"{settings.web_url}{owner}/settings/apps/new?state={state}",
            manifest=document,
            permissions=PERMISSIONS,
            install=None,
            url=public_url,
            repos=repos,
            org=org,
        )

    @web.get("/created")
    def created() -> ResponseReturnValue:
        if not hmac.compare_digest(flask.request.args.get("state", "").encode(), state.encode()):
            flask.abort(403)
        try:
            app = GitHub(settings).request(
                "POST", f"/app-manifests/{quote(flask.request.args['code'], safe='')}/conversions"
            )
        except (Refused, Unavailable) as error:
            flask.abort(502, str(error))
        _save(path, app, public_url, repos)
        installs.append(f"{app['html_url']}/installations/new")
        threading.Timer(0.5, done.set).start()  # once the page has gone out
        return page.render("setup", install=installs[0], repos=repos)

    server = create_server(web, host="127.0.0.1", port=port)
    threading.Thread(target=server.run, daemon=True).start()
    announce(f"http://127.0.0.1:{getattr(server, 'effective_port', port)}/")
    done.wait()
    return installs[0]
