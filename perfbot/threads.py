"""The commands that start from a thread."""

import ast
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bot.threads import reading, thread
from bot.threads.commands import Order, overrides_of
from bot.threads.reading import Reading
from bot.threads.thread import Thread
from runner.formats.job import Variant
from runner.formats.problem import Problem
from runner.formats.text import tidy
from runner.metrics import labels
from runner.repros.clocks import SET_UP
from runner.repros.python import nodes_of
from templates import say

if TYPE_CHECKING:
    from bot.github.client import GitHub
    from bot.settings import Settings
    from perfbot.measuring import Output

_ADDRESS = re.compile(r"(?:https?://(?:www\.)?([^/]+)/)?([\w.-]+/[\w.-]+)(?:#|/issues/|/pull/)(\d{1,9})(?:[/#?].*)?")


def _github(settings: "Settings") -> "GitHub":
    from pydantic import SecretStr

    from bot.github.client import GitHub

    usual = os.environ.get("GITHUB_TOKEN") if settings.github_api_url == "https://api.github.com" else None
    return GitHub(settings.model_copy(update={"github_token": settings.github_token or (usual and SecretStr(usual))}))


@contextmanager
def _reachable() -> Iterator[None]:
    from bot.github.client import Unavailable

    try:
        yield
    except Unavailable as error:
        raise Problem("github_unreachable", error=str(error)) from error


def _on_github(github: "GitHub", repo: str, number: int) -> Thread:
    with _reachable():
        api, path = github.repo(repo), f"/issues/{number}"
        return Thread.from_github(api.name, api.get(path), list(api.pages(f"{path}/comments")))


def _read(where: str, settings: "Settings", asked: dict[str, Any]) -> tuple[Thread, Reading, "GitHub | None"]:
    """GitHub is asked only for a thread that lives there, or for links where the settings say how to reach it."""
    address = None if os.path.exists(where) else _ADDRESS.fullmatch(where)
    if not address and not os.path.exists(where):
        raise Problem("no_such_thread", thread=where)
    if address and address[1] and address[1].lower() not in ("github.com", settings.web_url.split("/")[2].lower()):
        raise Problem("other_host", host=address[1], web=settings.web_url)
    is_set_up = {"github_token", "github_app_id", "github_api_url"} & settings.model_fields_set
    github = _github(settings) if address or is_set_up else None
    found = _on_github(github, address[2], int(address[3])) if github and address else thread.load(Path(where))

    def fetch(link: str) -> dict[str, str] | None:
        from bot.github import links

        assert github
        with _reachable():
            return links.fetch(link, github, found.repo, found.posts[at].created if at else None)

    at, order = reading.last_order(found, settings.name)
    overrides = overrides_of({**order.overrides.model_dump(), **{key: v for key, v in asked.items() if v}})
    read = reading.read(found, at, order.model_copy(update={"overrides": overrides}), fetch if github else None)
    if github and (repo := found.repo) and read.fixes:
        from bot.planning import with_repro_of_fixed_issue

        read = with_repro_of_fixed_issue(
            read, lambda n: reading.read(_on_github(github, repo, n), None, Order(verb="repro"), fetch)
        )
    return found, read, github if address else None


def likely_variants(found: Reading) -> list[Variant]:
    """Which timings a run prints is known only once it has run, so those are foretold from the thread."""
    if found.variants or not found.repro or found.change or found.suspects or (found.ends.good and found.ends.bad):
        return [found.variants.fast, found.variants.slow] if found.variants else []
    claim, nodes = found.claim, [node for text in found.repro.files.values() for node in nodes_of(text)]
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    written = [label for text in texts if 0 < len(label := re.split("[:{]", text)[0].strip()) <= 80]
    for names in ([figure.name for figure in claim.figures], written):
        pairs = labels.pairings([labels.Timing(name) for name in dict.fromkeys(names)], claim)
        if claim.fast and pairs and all(lean := labels.leanings(*pairs[0].texts, claim)):
            return [Variant(label=label) for label in pairs[0].labels[:: -1 if lean[0] > lean[1] else 1]]
    timed = re.findall(
        r"(?m)^\s*_(?:timeit|clock)\(['\"](.*)['\"], (?:_timed|_began|lambda)", "\n".join(found.repro.files.values())
    )
    timed = [label for label in timed if not label.endswith(SET_UP)]
    return [
        Variant(label=label.strip())
        for label in (timed[:2] if timed[1:] else (claim.fast, claim.slow) if claim.fast else ())
    ]


def extract(where: str, config: Path | None, *, as_json: bool) -> None:
    from bot import settings

    _, found, _ = _read(where, settings.load(config, strict=False), {})
    if not as_json:
        from templates import environment

        print(
            tidy(
                environment().get_template("replies/extract.txt").render(reading=found, variants=likely_variants(found))
            ).strip()
        )
        return
    repro = found.repro
    document = {
        "runnable": repro is not None,
        "command": repro and repro.command,
        "files": repro.files if repro else {},
        "requirements": repro.requirements if repro else [],
        "origin": repro and found.options[0].origin,
        "good": found.ends.good,
        "bad": found.ends.bad,
        **{key: getattr(found, key) for key in ("suspects", "change", "question", "kernels", "links", "remarks")},
        "revisions": list(
            dict.fromkeys(filter(None, (found.ends.good, found.ends.bad, *(m.text for m in found.ends.mentioned))))
        ),
        "variants": [
            {"name": v.label, "command": v.command or (repro and repro.command)} for v in likely_variants(found)
        ],
        "readings": [{"number": one.number, "title": say("reading_title", option=one)} for one in found.options],
        "metric": found.overrides.metric,
    }
    json.dump(document, sys.stdout, indent=2)
    print()


def repro(
    where: str, repo: str | None, asked: dict[str, Any], settings: "Settings", output: "Output", *, post: bool
) -> None:
    from bot.planning import Sources, job_for
    from bot.replies.comment import reply
    from bot.replies.place import Place
    from bot.replies.unplanned import unplanned
    from perfbot import measuring
    from runner.builds.clones import is_remote

    location = measuring.located(repo, settings)
    found, read, github = _read(where, settings, asked)
    if post and not github:
        raise Problem("cannot_post")
    flags = "" if post else measuring.flags_for(settings)
    place = Place(thread=where, repo=found.repo, location=repo, web=settings.web_url, flags=flags)
    uses_api = github or (found.repo and (not location or is_remote(location)) and settings.github_token)
    sources = Sources(settings, (github or _github(settings)) if uses_api else None, found.repo)
    try:
        with _reachable():
            job = job_for(read, sources.resolver(found.repo, location), sources.other)
        if "timeout_s" in settings.model_fields_set:
            job = job.model_copy(update={"timeout_s": min(job.timeout_s or settings.timeout_s, settings.timeout_s)})
        report = measuring.run(job, settings)
        text = reply(report, place)
    except Problem as problem:
        report, text = unplanned(problem, read, place)
    try:
        output.show(report, text, place)
    finally:
        if post and github and found.repo and report.stopped != "cancelled":
            with _reachable():
                github.repo(found.repo).send(
                    "POST", f"/issues/{found.number}/comments", {"body": f"{text}\n{thread.MARKER} -->"}
                )
