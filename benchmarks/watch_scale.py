"""How long a tick takes to plan, and a history page to load, with 1,000 benchmarks and a year of history."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from benchmarks.watching import REPO, Machine, tick
from bot.github.client import GitHub
from bot.service.app import create_app
from bot.service.fleet import Fleet
from bot.service.ticket_store import TicketStore
from bot.settings import Settings
from bot.tables import benchmarks, points
from bot.watch.benchmark import Benchmark
from bot.watch.state import Point, State
from bot.watch.ticks import Ticks
from bot.watch.watch_list import ListEntry, WatchList
from runner.formats.job import Repro
from tests.support.service import Postgres

_BENCHMARKS, _TICKS, _METRICS = 1000, 365, ("latency", "throughput")


def fill(store: TicketStore, rng: random.Random) -> None:
    repro = Repro(command="python bench.py", files={"bench.py": "# A script of the usual length.\n" * 80})
    WatchList(store, REPO).put([ListEntry(f"b{n}", Benchmark(repro=repro), "nobody") for n in range(_BENCHMARKS)], ".")
    executed = {f"torch/module_{n}.py": ["forward", "backward"] for n in range(1000)}
    store.change(benchmarks.update().values(state=State(measured=_TICKS).model_dump(mode="json"), executed=executed))
    for day in range(_TICKS):
        where = "", "simulated", tick(day).key, day, tick(day).key, None
        rows = [
            {"benchmark": n + 1, **Point(day + 1, metric, *where, rng.gauss(1, 0.03), "ms", "lower", 0)._asdict()}
            for n in range(_BENCHMARKS)
            for metric in _METRICS
        ]
        with store.writing() as db:
            db.execute(points.insert(), rows)


def seconds(work: Callable[[int], object]) -> float:
    """The median of five."""
    times = []
    for at in range(5):
        started = time.perf_counter()
        work(at)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def measure(name: str, settings: Settings) -> None:
    store, rng = TicketStore.open(settings), random.Random(0)
    fill(store, rng)
    ticks, machine = Ticks(store), Machine({}, rng)
    client = create_app(settings, store, GitHub(settings), Fleet(None, 1), lambda: None).test_client()

    def load(path: str) -> None:
        assert client.get(path, auth=("", "password")).status_code == 200

    def take(_: int) -> None:
        due = next(due for due in ticks.due([REPO], 10) if due.task.stage == "measure")
        assert ticks.take(due, machine.run(due.row.name, ticks.job_for(due)))

    figures = {
        "plan a tick": seconds(lambda at: ticks.plan(REPO, tick(_TICKS + at))),
        "take in one measurement": seconds(take),
        "a history page": seconds(lambda at: load(f"/watch/{100 * at + 1}")),
        "the list page": seconds(lambda _: load("/watch")),
    }
    print(name, ", ".join(f"{work} {took:.3f} s" for work, took in figures.items()), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Postgres()) as server:
        for kind, url in (("SQLite:", None), ("PostgreSQL:", server.url)):
            measure(kind, Settings(data_dir=Path(folder), database_url=url, status_password="password"))
