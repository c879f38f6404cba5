"""The real server under load, under random kills, and with many stored jobs. GitHub is the tests' fake, on loopback."""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
import sqlalchemy as sa

from bot.service.request import request_in
from bot.tables import SCHEMA, jobs, tickets
from runner.queue.connection import engine_for
from tests.support.github import REPO, FakeGitHub
from tests.support.projects import SAMPLES, History, lib
from tests.support.service import Postgres, Service, is_final
from tests.support.waiting import until


def _resident_mb(pid: int) -> float:
    found = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def _answered(github: FakeGitHub) -> Counter[str]:
    comments = list(github.comments.values())
    return Counter(c["issue_url"] for c in comments if c["user"]["type"] == "Bot" and is_final(c["body"]))


def load(service: Service, github: FakeGitHub, rate: int = 100, seconds: int = 60) -> None:
    """Every delivery is a command. Each is timed from when it was due, so a stall counts for all that it delays."""
    events = [github.comment(github.open_issue("Slow."), "@perfbot help", deliver=False) for _ in range(rate * seconds)]
    service.start()
    time.sleep(5)
    start = time.monotonic()

    def send(number: int) -> tuple[int, float]:
        time.sleep(max(0, (due := start + number / rate) - time.monotonic()))
        return github.deliver(events[number]), time.monotonic() - due

    with ThreadPoolExecutor(32) as pool:
        statuses, times = zip(*pool.map(send, range(len(events))), strict=True)
    with engine_for(f"sqlite:///{service.folder}/data/bot.sqlite", SCHEMA).connect() as db:
        stored = db.scalar(sa.select(sa.func.count()).select_from(tickets))
    cuts = statistics.quantiles(times, n=100)
    print(f"{len(events)} deliveries: {dict(Counter(statuses))}, {stored} stored")
    print(f"answered in {cuts[49] * 1e3:.1f} ms at the median, {cuts[98] * 1e3:.1f} ms at p99")


def pages(service: Service, github: FakeGitHub) -> None:
    service.start()
    until(lambda: service.health()["runners"])
    time.sleep(3)
    children = " ".join(path.read_text() for path in Path(f"/proc/{service.bot.pid}/task").glob("*/children")).split()
    print(f"idle: the bot {_resident_mb(service.bot.pid):.0f} MB, its runner {_resident_mb(int(children[0])):.0f} MB")
    report, job = ((SAMPLES / f"format1/{name}.json").read_text() for name in ("report", "job"))
    name, payload = github.comment(github.open_issue(""), "@perfbot repro", deliver=False)
    request = request_in(name, json.loads(payload), "perfbot", "perf-bench").model_dump(mode="json")
    ticket = {"repo": REPO, "user": "u", "private": False, "kind": "comment", "verb": "repro", "state": "answered"}
    for first, last in ((1, 1000), (1001, 10_000)):
        numbers = range(first, last + 1)
        with engine_for(f"sqlite:///{service.folder}/data/bot.sqlite", SCHEMA).begin() as db:
            more = {"created": time.time(), "request": request}
            db.execute(tickets.insert(), [{**ticket, **more, "id": n, "key": str(n), "number": n} for n in numbers])
            insert = jobs.insert().values(
                origin="", workflow="", finished=True, job=json.loads(job), report=sa.text(":text")
            )
            db.execute(insert, [{"ticket": n, "text": report} for n in numbers])
        for path in ("/", "/jobs/500"):
            answers = [requests.get(service.url + path) for _ in range(25)]
            answers[-1].raise_for_status()
            times = [answer.elapsed.total_seconds() for answer in answers]
            print(f"{last:,} stored jobs: {path} in {statistics.median(times) * 1e3:.1f} ms")


def kills(service: Service, github: FakeGitHub, count: int = 1000, runners: int = 8, times: int = 50) -> None:
    """The measured Python is a script that waits a second and fails, so that two cores can do the queue's work."""
    (python := service.folder / "python").write_text("#!/bin/sh\nsleep 1; exit 1\n")
    python.chmod(0o755)
    service.settings["python"] = python
    database, rng = Postgres(), random.Random(0)
    try:
        service.settings |= {
            "database_url": database.url,
            "jobs_per_user": count,
            "jobs_per_repo": count,
            "lease_s": "",
        }
        github.history.commit(lib(15), "Be careful (#7)")
        service.start("--no-runner")
        fleet = [service.spawn("runner", "--name", f"r{number}") for number in range(runners)]
        until(lambda: service.health().get("runners") == runners)
        started = time.monotonic()
        events = [
            github.comment(github.open_issue("Since #7."), "@perfbot repro\n```sh\nfalse\n```") for _ in range(count)
        ]
        for kill in range(times):
            until(lambda: len(_answered(github)) >= (kill + 1) * count * 0.9 / times, 600, service.log)  # noqa: B023
            if (victim := rng.randrange(runners + 1)) == runners:
                service.kill()
                service.start("--no-runner")
            else:
                fleet[victim].kill()
                fleet[victim] = service.spawn("runner", "--name", f"r{victim}-{kill}")  # a new name forces a takeover
        until(lambda: len(_answered(github)) == len(events), 900, service.log)
        replies = [c["body"] for c in github.comments.values() if c["user"]["type"] == "Bot"]
        ran = sum("Python did not start" in reply for reply in replies)
        print(f"{count} jobs, {times} kills, {time.monotonic() - started:.0f} s: {len(replies)} replies, {ran} ran")
        print(f"doubled: {sum(n > 1 for n in _answered(github).values())}")
    finally:
        service.close()
        database.close()


def takeover(service: Service, github: FakeGitHub) -> None:
    database = Postgres()
    try:
        service.settings |= {"database_url": database.url, "lease_s": ""}
        github.history.commit(lib(15), "Be careful (#7)")
        service.start("--no-runner")
        first = service.spawn("runner", "--name", "first")
        github.comment(github.open_issue("Since #7."), "@perfbot repro\n```sh\nsleep 600\n```")
        until(lambda: "job started" in service.log())
        service.spawn("runner", "--name", "second")
        until(lambda: service.health()["runners"] == 2)
        first.kill()
        killed = time.monotonic()
        until(lambda: service.log().count("job started") == 2)
        print(f"a dead runner's job started again after {time.monotonic() - killed:.1f} s")
    finally:
        service.close()
        database.close()


if __name__ == "__main__":
    cases = {case.__name__: case for case in (load, pages, kills, takeover)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    with tempfile.TemporaryDirectory() as folder:
        fake = FakeGitHub(History(Path(folder, "project")))
        server = Service(fake, Path(folder))
        try:
            cases[parser.parse_args().case](server, fake)
        finally:
            server.close()
