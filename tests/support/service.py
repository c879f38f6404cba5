"""The real `perfbot serve` and `perfbot runner`, and a real PostgreSQL, as processes that a test can kill."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import requests

from tests.support.github import REPO, SECRET, TOKEN
from tests.support.processes import Perfbot
from tests.support.waiting import until


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def is_final(reply):
    return not reply.startswith(("**Queued", "**Running"))


class Service:
    def __init__(self, github, folder):
        self.github, self.folder, self.port, self.processes = github, folder, free_port(), []
        self.url = f"http://127.0.0.1:{self.port}"
        github.hook = f"{self.url}/webhook"
        self.settings = {
            "webhook_secret": SECRET, "github_token": TOKEN, "github_api_url": github.url, "repos": REPO,
            "sandbox": "local", "data_dir": folder / "data", "lease_s": 4, "public_url": self.url,
        }  # fmt: skip

    def spawn(self, *arguments, **settings):
        env = {f"PERFBOT_{key.upper()}": str(value) for key, value in {**self.settings, **settings}.items()}
        (log := self.folder / "log").touch()
        self.processes.append(Perfbot(arguments, log, log, env=env))
        return self.processes[-1]

    def health(self):
        try:
            return requests.get(f"{self.url}/healthz", timeout=5).json()
        except requests.RequestException:
            return {}

    def start(self, *flags):
        self.bot = self.spawn("serve", "--port", str(self.port), *flags)
        until(lambda: self.health().get("status") == "ok" or self.bot.poll() is not None, explain=self.log)
        assert self.bot.poll() is None, self.log()
        return self

    def kill(self):
        self.bot.kill()
        self.bot.wait()

    def log(self):
        return (self.folder / "log").read_text()

    def answer(self, number, count=1, timeout_s=120):
        """The last of this many replies in a thread, once all of them are final."""

        def settled():
            replies = self.github.replies(number)
            return len(replies) >= count and all(map(is_final, replies)) and replies

        replies = until(settled, timeout_s, lambda: f"{self.github.replies(number)}\n{self.log()[-4000:]}")
        assert len(replies) == count, replies
        return replies[-1]

    def wait_for(self, number, text):
        return until(
            lambda: next((r for r in self.github.replies(number) if text in r), None),
            explain=lambda: f"{self.github.replies(number)}\n{self.log()[-4000:]}",
        )

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


def postgres_programs():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and Path(found).parent


class Postgres:
    def __init__(self):
        self._folder, self.port = tempfile.mkdtemp(prefix="perfbot-pg-"), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", self._folder, "-U", "admin", "-A", "trust", "--no-sync", "--no-locale")
        self.url = f"postgresql://admin:the-db-password@127.0.0.1:{self.port}/postgres"
        self.start()

    def _run(self, program, *arguments):
        subprocess.run(
            [postgres_programs() / program, *arguments], user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-p {self.port} -k {self._folder} -h 127.0.0.1 -N 200"
        self._run("pg_ctl", "start", "-w", "-D", self._folder, "-l", f"{self._folder}/log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", self._folder, "-m", "immediate")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)
