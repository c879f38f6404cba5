"""Credentials that could reach another host, a reply or a page."""

import base64
import functools
import http.server
import json
import threading

import pytest

from runner.formats.text import redact
from tests.support.projects import perfbot
from tests.support.traps import BENCH, cost, project

SECRET = "Xq7rT2mVb9LkP4sWn8Zc"


@pytest.fixture
def history():
    history = project({"bench.py": BENCH, **cost(10)})
    history.commit(cost(20))
    return history


@pytest.fixture
def host(history, tmp_path):
    """Starts a git host that needs no password. Returns its address, and the credentials that it is offered."""
    history.git("clone", "-q", "--bare", ".", tmp_path / "served/toy.git")
    history.git("-C", tmp_path / "served/toy.git", "update-server-info")
    servers = []

    def start(moved_to=None):
        offered = []

        class Handler(http.server.SimpleHTTPRequestHandler):
            def do_GET(self):
                offered.append(base64.b64decode(self.headers.get("Authorization", " ").partition(" ")[2]).decode())
                if not moved_to:
                    return super().do_GET()
                self.send_response(301)
                self.send_header("Location", moved_to + self.path)
                return self.end_headers()

            def log_message(self, *_):
                pass

        handler = functools.partial(Handler, directory=tmp_path / "served")
        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}", offered

    yield start
    for server in servers:
        server.shutdown()


def verdict_on(url, **settings):
    env = {f"PERFBOT_{key.upper()}": value for key, value in {"git_token": SECRET, **settings}.items()}
    done = perfbot("compare", "--json", "--repo", f"{url}/toy.git", "main~", "main", "--", "python bench.py", env=env)
    return json.loads(done.stdout)["verdict"]


def test_the_git_token_goes_to_no_other_host(host):
    url, offered = host()
    assert verdict_on(url) == "slower" and SECRET not in str(offered)


def test_the_git_token_does_not_go_in_plain_to_a_host_that_was_named_with_https(host):
    url, offered = host()
    assert verdict_on(url, github_api_url=url.replace("http", "https") + "/api/v3") == "slower"
    assert SECRET not in str(offered)


def test_the_git_token_goes_to_its_own_host_and_follows_no_redirect(host):
    elsewhere, offered_elsewhere = host()
    url, offered = host(moved_to=elsewhere)
    assert verdict_on(url, github_api_url=f"{url}/api/v3") == "slower"
    assert SECRET in str(offered) and SECRET not in str(offered_elsewhere)


@pytest.mark.parametrize(
    "text",
    [
        "python bench.py --api_key @",
        "python bench.py --hf_token=@",
        "python bench.py --AccessKey '@'",
        "python bench.py wandb.api_key=@",
        '{"password": "@"}',
        "curl -H 'Authorization: Bearer @'",
        "https://@" + "\0example.com/toy.git",
        "postgres://me:a\0@" + "\0db/perfbot",
        "ghs_12345_eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiJ4In0-x.@",
    ],
)
def test_credentials_are_blanked_however_they_are_spelled(text):
    assert SECRET not in redact(text.replace("@", SECRET).replace("\0", "@"), [])


@pytest.mark.parametrize(
    "text",
    [
        "--tokenizer bert-base-uncased",
        'EOS_TOKEN="endoftext"',
        "--max_token 40960000",
        "token=args.token",
        "git@host:a/b",
    ],
)
def test_ordinary_values_stay(text):
    assert redact(text, []) == text


@pytest.mark.parametrize("user", [f"me:{SECRET}", SECRET, f"me:{SECRET}%2F"])
def test_a_password_in_the_repositorys_address_is_shown_nowhere(host, tmp_path, user):
    url = host()[0].replace("//", f"//{user}@") + "/toy.git"
    done = [
        perfbot("compare", "--repo", url, "--html", tmp_path / "page", "main~", "main", "--", "python bench.py"),
        perfbot("watch", "add", "--repo", url, "mine", "--", "python bench.py"),
        perfbot("watch", "run", "--repo", url),
        perfbot("watch", "list", "--json"),
    ]
    assert "slower" in done[0].stdout and "mine" in done[3].stdout
    assert SECRET not in "".join(one.stdout + one.stderr for one in done) + (tmp_path / "page").read_text()


def test_a_secret_variable_that_the_command_prints_is_blanked(history):
    command = 'echo "logging in with $SERVICE_API_KEY"; python bench.py'
    done = perfbot(
        "compare", "--json", "main~", "main", "--", command, cwd=history.path, env={"SERVICE_API_KEY": SECRET}
    )
    assert "logging in with [secret]" in done.stdout and SECRET not in done.stdout


@pytest.mark.parametrize("line", ['EOS_TOKEN="endoftext"', f'API_KEY="{SECRET}"'])
def test_a_patch_applies_or_is_left_out(line, tmp_path):
    history = project({"bench.py": BENCH, "toy.py": f"{line}\nCOST = 10\n"})
    history.commit({"toy.py": f"{line}\nCOST = 20\n"})
    done = perfbot("bisect", "--json", "main~", "main", "--", "python bench.py", cwd=history.path)
    patch = json.loads(done.stdout)["culprits"][0]["patch"]
    assert SECRET not in done.stdout and bool(patch) == (SECRET not in line)
    (tmp_path / "undo").write_text(patch)
    history.git("apply", "--allow-empty", tmp_path / "undo")
