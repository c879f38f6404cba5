"""Stand in for GitHub, so that `perfbot serve` can be tried with no account. It needs the `dev` extra.

Usage: python -m demo.fake_github REPOSITORY THREAD.md
"""

import argparse
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.support.github import REPO, SECRET, TOKEN, FakeGitHub
from tests.support.projects import History

_INSTRUCTIONS = """Issue {number} of {repo} is open. Start the bot in another terminal:

PERFBOT_GITHUB_API_URL={url} PERFBOT_GITHUB_TOKEN={token} PERFBOT_WEBHOOK_SECRET={secret} \\
PERFBOT_REPOS={repo} PERFBOT_SANDBOX=local PERFBOT_PUBLIC_URL=http://127.0.0.1:{port} PERFBOT_DATA_DIR={data} \\
{perfbot} serve --port {port}

Then type a comment here, such as `@perfbot repro`. The bot's replies appear below, and Ctrl-C ends this.
`@perfbot watch` keeps the repro. To measure it every minute, start the bot with PERFBOT_WATCH_SCHEDULE='* * * * *'."""


def post_comments(github: FakeGitHub, number: int) -> None:
    for line in filter(str.strip, sys.stdin):
        if not github.deliver(github.comment(number, line.strip(), deliver=False)):
            print("The bot did not answer. Start it, and type the comment again.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="a local git repository")
    parser.add_argument("thread", type=argparse.FileType(), help="the text of the issue")
    parser.add_argument("--port", type=int, default=8000, help="of the bot")
    options = parser.parse_args()
    github = FakeGitHub(History.of(options.repository.resolve()))
    github.hook = f"http://127.0.0.1:{options.port}/webhook"
    text = options.thread.read()
    number = github.open_issue(text, title=text.strip().partition("\n")[0].lstrip("# "))
    facts = {"repo": REPO, "url": github.url, "token": TOKEN, "secret": SECRET, "port": options.port}
    facts |= {"data": tempfile.mkdtemp(prefix="perfbot-")}
    print(_INSTRUCTIONS.format(number=number, perfbot=Path(sys.executable).with_name("perfbot"), **facts), flush=True)
    threading.Thread(target=post_comments, args=(github, number), daemon=True).start()
    shown = 0
    while True:
        for text in github.edits[shown:]:
            print(f"\n{'-' * 80}\n{text}", flush=True)
            shown += 1
        time.sleep(0.2)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
