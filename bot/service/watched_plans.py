"""The jobs that earlier threads give a pull request: the watched benchmarks, and a fixed issue's repro."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass

from bot.database import Row
from bot.github.revisions import Resolver
from bot.planning import job_for_benchmark
from bot.service.ticket_store import JobPlan, TicketStore
from bot.tables import benchmarks
from bot.watch import relevance
from bot.watch.benchmark import Benchmark
from bot.watch.watch_list import IS_LISTED, WatchList
from runner.formats.job import Compare, Search, Span
from templates import say


def _is_stale(row: Row, changed: list[str] | None) -> bool:
    return changed is None or any(file in (row.executed or ()) for file in changed)


@dataclass(frozen=True)
class WatchedPlans:
    store: TicketStore
    repo: str
    resolver: Resolver
    span: Callable[[], Span]  # the pull request's. It is asked for only when needed, since it takes a fetch

    def changed_files(self) -> list[str]:
        span = self.span()
        return self.resolver.repository.changed(span.before.commit or "", span.after.commit or "")

    def of_fixed_issue(self, number: int) -> JobPlan | None:
        """None unless perfbot has confirmed a slowdown in that issue."""
        entry = WatchList(self.store, self.repo.lower()).of_thread(number)
        slower = (r for _, r in self.store.results_in_thread(self.repo, number) if r.report.verdict == "slower")
        known = (Benchmark.of_job(result.plan.job, result.report, number, result.plan.label) for result in slower)
        if not (benchmark := entry.benchmark if entry and entry.benchmark.slowdown else next(known, None)):
            return None
        span = self.span()
        job = job_for_benchmark(benchmark, self.resolver.source, Search(ends=span), expects="fix")
        return JobPlan(job, say("place_in_fixed_issue", number=number), benchmark.gpu, fixes=benchmark.slowdown)

    def of_the_change(self, budget_s: float, without_threads: Collection[int]) -> tuple[list[JobPlan], list[str]]:
        """The benchmarks that may execute what the pull request changes, and sentences about those left out."""
        listed = self.store.rows(
            benchmarks.select().where(benchmarks.c.repo == self.repo.lower(), IS_LISTED).order_by(benchmarks.c.name)
        )
        listed = [row for row in listed if not (row.thread in without_threads and row.definition.get("slowdown"))]
        rows = {row.name: row for row in listed if not row.paused}
        since = functools.cache(self._changed_since)
        candidates = [
            relevance.WatchedUse(row.name, row.executed, row.seconds, _is_stale(row, since(row.state.get("used_at"))))
            for row in rows.values()
        ]
        choice = relevance.choose(candidates, self._edited() if rows else {}, budget_s)
        plans = []
        for name, share_s in choice.budgets_s.items():
            benchmark = Benchmark.load(rows[name].definition)
            job = job_for_benchmark(benchmark, self.resolver.source, Compare(ends=self.span()))
            job = job.model_copy(update={"comparisons": len(choice.budgets_s), "budget_s": share_s})
            plans.append(JobPlan(job, say("place_in_watch_list", name=name), benchmark.gpu, watched=name))
        left_out = {
            "watched_over_budget": choice.over_budget,
            "watched_unrelated": choice.unrelated,
            "watched_paused": [row.name for row in listed if row.paused],
        }
        return plans, [say(key, names=names, budget_s=budget_s) for key, names in left_out.items() if names]

    def _changed_since(self, commit: str | None) -> list[str] | None:
        """Up to the pull request's base. None where that is not known."""
        base, repository = self.span().before.commit or "", self.resolver.repository
        return repository.changed(commit, base) if commit and repository.resolve(commit) else None

    def _edited(self) -> relevance.Code:
        span = self.span()
        commits = self.resolver.repository.touched(span.before.commit or "", span.after.commit or "", functions=True)
        return {
            file: {name for files in commits.values() for name in files.get(file, ())} for file in self.changed_files()
        }
