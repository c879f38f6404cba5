"""Create the GitHub App by the manifest flow: one page that sends the browser to GitHub, and one that it returns to."""

import hmac
import json
import os
import secrets
import threading
import tomllib
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import flask
from flask.typing import ResponseReturnValue
from waitress.server import create_server

from bot.github.client import GitHub, Json, Refused, Unavailable
from bot.replies import page
from bot.settings import Settings
from runner.formats.problem import Problem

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
        "default_events": ["issue_comment", "pull_request"],
    }


def _save(path: Path, app: Json, public_url: str, repos: list[str]) -> None:
    """What the file already holds stays. It is readable by its owner alone. Separate runners get a file too."""
    old = path.read_text() if path.exists() else ""
    values = {"github_app_id": app["id"], "webhook_secret": app["webhook_secret"], "github_app_key": app["pem"]}
    defaults = {"public_url": public_url, "repos": repos, "allowed_packages": COMMON_PACKAGES}
    values |= {key: value for key, value in defaults.items() if key not in tomllib.loads(old)}
    partial = path.with_name(path.name + ".new")
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write("".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items()) + old)
    partial.replace(path)
    if not (for_runners := path.with_name("runner.toml")).exists():
        for_runners.write_text(f"allowed_packages = {json.dumps(COMMON_PACKAGES)}\n")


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
    if path.exists() and {"github_app_id", "github_app_key", "webhook_secret"} & set(tomllib.loads(path.read_text())):
        raise Problem("already_set_up", path=path)
    if not os.access(path.parent, os.W_OK):  # GitHub shows the key only once
        raise Problem("cannot_write", path=path)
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
        return page.render("setup", install=installs[0])

    server = create_server(web, host="127.0.0.1", port=port)
    threading.Thread(target=server.run, daemon=True).start()
    announce(f"http://127.0.0.1:{getattr(server, 'effective_port', port)}/")
    done.wait()
    return installs[0]
