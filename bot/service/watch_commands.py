"""`@perfbot watch` and `@perfbot unwatch`. Each returns what to say, and can be repeated."""

from bot.service.ticket import Ticket
from bot.service.ticket_store import TicketStore
from bot.watch.benchmark import Benchmark
from bot.watch.watch_list import ListEntry, WatchList
from runner.formats.problem import Problem
from templates import say


def watch(store: TicketStore, ticket: Ticket, *, has_schedule: bool) -> str:
    """The repro is taken from the job that ran, since the thread may have been edited after anyone approved it."""
    earlier = (
        result for other, result in store.results_in_thread(ticket.repo, ticket.number) if not other.is_after(ticket)
    )
    timed = [result for result in earlier if result.report.metrics or result.report.measurements]
    if not timed:
        raise Problem("nothing_to_watch")
    # A later run of the same repro may be one that showed the fix, and that does not know how large the slowdown was.
    same = [result for result in timed if result.plan.job.repro == timed[0].plan.job.repro]
    result = next((result for result in same if result.report.verdict == "slower"), same[0])
    benchmark, listed = (
        Benchmark.of_job(result.plan.job, result.report, ticket.number, result.plan.label),
        WatchList(store, ticket.repo),
    )
    name = known.name if (known := listed.of_thread(ticket.number)) else f"issue-{ticket.number}"
    listed.put(
        [ListEntry(name, benchmark, ticket.user, ticket.number)],
        (result.plan.job.held or result.plan.job).source.location,
    )
    return say(
        "watching",
        name=name,
        user=ticket.user,
        command=benchmark.repro.command,
        has_schedule=has_schedule,
        varied=result.plan.job.held and result.plan.job.source.name,
    )


def unwatch(store: TicketStore, ticket: Ticket) -> str:
    listed = WatchList(store, ticket.repo)
    if not (entry := listed.of_thread(ticket.number)):
        raise Problem("not_watched")
    listed.remove(entry.name)
    return say("unwatched", name=entry.name)
