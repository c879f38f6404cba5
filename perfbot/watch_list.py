"""Show and change a watch list from a terminal."""

import functools
import getpass
import json
import os
import re
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bot import settings as settings_file
from bot.database import Database, Row
from bot.github.client import GitHub
from bot.github.revisions import Resolver
from bot.planning import Sources
from bot.watch import folders
from bot.watch.benchmark import Benchmark, checked_name
from bot.watch.regressions import reason_of, steps_of
from bot.watch.watch_list import ListEntry, WatchList, history_of, locations
from perfbot.own_commands import command_of
from perfbot.working_folder import WorkingFolder
from runner.builds.clones import is_remote, open_repository
from runner.formats.job import Repro, Source, Span, is_inside
from runner.formats.problem import Problem
from runner.formats.stored import Document
from runner.formats.text import redact, redact_document, tidy, without_login
from runner.repros.localise import scripts_named
from templates import environment, say


class Opened:
    """The database, and the repository that a command is about."""

    def __init__(self, repo: str | None, config: Path | None, as_json: bool) -> None:
        self.settings, self._given, self._as_json = settings_file.load(config, strict=False), repo, as_json
        self.db = Database.open(self.settings)

    @functools.cached_property
    def chosen(self) -> dict[str, str]:
        """The key and the location of the one named, else of the current one. Outside a repository, of all lists."""
        known, given = locations(self.db), self._given or "."
        hosted = re.fullmatch(rf"(?:{re.escape(self.settings.web_url)}/)?(\w[\w.-]*/[\w.-]+?)(?:\.git)?/?", given)
        if hosted and not os.path.exists(given):
            key = hosted[1].lower()
            return {key: known.get(key) or self.settings.project(key).url or f"{self.settings.web_url}/{key}.git"}
        try:
            location = _normal(given, self.settings.data_dir)
        except Problem:
            if self._given:
                raise
            return known
        return {next((key for key, at in known.items() if at.removeprefix("file://") == location), location): location}

    @property
    def list(self) -> WatchList:
        if len(self.chosen) != 1:
            raise Problem("which_list" if self.chosen else "no_list", repos=[*self.chosen])
        return WatchList(self.db, next(iter(self.chosen)))

    @property
    def location(self) -> str:
        return self.chosen[self.list.repo]

    def resolver(self) -> Resolver:
        """With credentials, GitHub says where a hosted repository is, as it does for the service."""
        settings, name = self.settings, None if self.list.repo == self.location else self.list.repo
        if name and (settings.github_token or settings.github_app_id):
            return Sources(settings, GitHub(settings), name).resolver(name)
        return Sources(settings).resolver(name, self.location)

    def show(self, document: Document, text: str) -> None:
        secrets = self.settings.secrets()
        print(
            json.dumps(redact_document(document, secrets), indent=2)
            if self._as_json
            else redact(tidy(text), secrets).strip()
        )


def _normal(location: str, data_dir: Path) -> str:
    """A remote repository's URL, or the top folder of a local one."""
    if is_remote(location := location.removeprefix("file://")):
        return location
    return str(open_repository(Source(location=location), data_dir).path.resolve()).removesuffix("/.git")


def _user() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return f"user {os.getuid()}"


def add(
    name: str, words: list[str], choice: dict[str, Any], opened: Opened, *, replace: bool, chose_environment: bool
) -> None:
    (command,) = WorkingFolder.of(opened.location).placed([command_of(words)])
    entry = ListEntry(checked_name(name), Benchmark(repro=_repro_for(command, opened), **choice), _user())
    if not replace and any(
        other.name == name and other.benchmark != entry.benchmark for other in opened.list.entries()
    ):
        raise Problem("benchmark_exists", name=name)
    opened.list.put([entry], opened.location)
    if chose_environment:
        print(say("watch_environment_later"), file=sys.stderr)
    document = {"name": name, "command": command, "repo": opened.list.repo}
    opened.show(document, say("watch_added", **document))


def _repro_for(command: str, opened: Opened) -> Repro:
    """A remote repository is cloned only to learn whether it has a script that is also in the working folder."""
    scripts = [name for name in scripts_named(command) if is_inside(name)]
    if not any(os.path.isfile(name) or not is_remote(opened.location) for name in scripts):
        return Repro(command=command)
    head = (resolver := opened.resolver()).revision("HEAD")
    files = WorkingFolder.of(opened.location).own_scripts([command], resolver.repository, Span(before=head, after=head))
    if missing := [name for name in scripts if name not in {*files, *resolver.repository.files(head.commit or "")}]:
        print(say("watch_script_missing", name=missing[0]), file=sys.stderr)
    return Repro(command=command, files=files)


def _described(row: Row, db: Database) -> Document:
    benchmark = Benchmark.load(row.definition)
    points = [point._asdict() | {"commit": point.commit or point.version} for point in history_of(db, row.id)]
    kept = ("commit", "metric", "value", "unit", "better", "variant", "machine")
    return {
        "name": row.name,
        "command": benchmark.repro.command,
        "repo": row.repo,
        "thread": row.thread,
        "approved_by": row.approved_by,
        "approved_at": datetime.fromtimestamp(row.approved_at, UTC).isoformat(timespec="seconds"),
        "default_sandbox": "docker" if benchmark.repro.from_thread else "local",
        "paused": row.paused,
        "not_judged": row.state.get("not_judged"),
        "points": [{key: point[key] for key in kept} for point in points],
        "steps": [
            {key: getattr(s, key) for key in ("regression", "cause", "ratio", "recovered")} | reason_of(db, s)
            for s in steps_of(db, row.id)
        ],
    }


def show(opened: Opened) -> None:
    found = [_described(row, opened.db) for repo in opened.chosen for row in WatchList(opened.db, repo).rows()]
    if not found and (others := list(locations(opened.db))):
        print(say("watch_other_lists", repos=list(map(without_login, others))), file=sys.stderr)
    opened.show({"benchmarks": found}, environment().get_template("replies/watch_list.txt").render(benchmarks=found))


def remove(name: str, opened: Opened, *, with_its_history: bool) -> None:
    opened.list.remove(name, with_its_history=with_its_history)
    opened.show({"removed": name}, say("watch_removed", name=name, with_its_history=with_its_history))


def resume(name: str | None, opened: Opened) -> None:
    names = [row.name for row in opened.list.rows() if row.paused and name in (None, row.name)]
    for one in [name] if name else names:
        opened.list.resume(one)
    opened.show({"resumed": names}, say("watch_resumed", names=names))


def export(folder: Path, opened: Opened) -> None:
    names = [entry.name for entry in opened.list.entries()]
    folders.write(opened.list.entries(), folder)
    others = [name for name in folders.names_in(folder) if name not in names]
    opened.show(
        {"exported": names, "not_on_the_list": others},
        say("watch_exported", count=len(names), folder=folder, others=others),
    )


def take_in(folder: Path, opened: Opened) -> None:
    opened.list.put(entries := folders.read(folder, _user()), opened.location)
    opened.show(
        {"imported": [entry.name for entry in entries]},
        say("watch_imported", count=len(entries), repo=opened.list.repo),
    )
