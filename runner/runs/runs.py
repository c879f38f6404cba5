"""The one way in which the rest of the runner gets runs. It reuses those that need not be made twice."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from runner.formats.events import Tell
from runner.formats.message import Message
from runner.kernels.capture import Choice
from runner.metrics.labels import picked
from runner.runs.budget import Budget
from runner.runs.request import Executor, RunRequest, Shortcut, Side
from runner.runs.run import Run


class RunFailed(Exception):
    def __init__(self, side: Side, message: Message, log: str) -> None:
        super().__init__(message.key)
        self.side, self.message, self.log = side, message, log


class Runs:
    def __init__(
        self,
        executor: Executor,
        rng: random.Random,
        budget: Budget,
        tell: Tell,
        width: int = 1,
        as_first_chosen: Callable[[bool], bool] = bool,
    ) -> None:
        self.as_first_chosen = as_first_chosen  # the journal's
        self._executor, self.rng, self.budget, self.tell = executor, rng, budget, tell
        self.width = width  # how many untimed runs the machine can make side by side
        self._made: dict[str, Run] = {}
        self._firsts: dict[tuple[str, int], RunRequest] = {}  # by side and tuning
        self._pins: dict[int, dict[str, Choice]] = defaultdict(dict)  # by tuning
        self._with_decimal_comma: set[str] = set()  # the keys of metrics
        self.count = self.reused = 0  # processes of the repro, and those of them that an earlier attempt made
        self.probe_fault: Message | None = None

    def round(self, requests: Sequence[RunRequest]) -> list[Run]:
        """New runs, made close together in this order. One process prints the timings of all labelled variants."""
        is_one_process = requests[0].side.picks and requests[0].side.key == requests[-1].side.key
        runs = self._make(requests[:1]) * len(requests) if is_one_process else self._make(requests)
        self._made |= {request.key: run for request, run in zip(requests, runs, strict=True) if request.recorder}
        return [self._checked(request, run) for request, run in zip(requests, runs, strict=True)]

    def once(self, request: RunRequest) -> Run:
        """A run whose result does not depend on when it is made, such as generated code or a profile."""
        self.prefetch([request])
        return self._checked(request, self._made[request.key])

    def prefetch(self, requests: Sequence[RunRequest]) -> None:
        """Make in one round those of the runs that `once` does not have yet."""
        if new := list({request.key: request for request in requests if request.key not in self._made}.values()):
            self._made |= zip((request.key for request in new), self._make(new), strict=True)
            self._firsts |= {(r.side.key, r.tuning): r for r in new if r.mode in ("first", "seeded")}

    def screen(self, requests: Sequence[RunRequest]) -> list[Run | None]:
        """Runs of many candidates, side by side where their times do not count. One that fails is None."""
        for start in range(0, len(requests), self.width):
            self.prefetch([replace(request, may_overlap=True) for request in requests[start : start + self.width]])
        return [None if self._made[request.key].failure else self.once(request) for request in requests]

    def first(self, sides: Sequence[Side], tuning: int = 0, shortcut: Shortcut | None = None) -> list[Run]:
        """The run that filled each side's caches. It is made now if there has been none."""
        self.screen(
            [RunRequest(s, "seeded", tuning, shortcut=shortcut) for s in sides if not self.has_first(s, tuning)]
        )
        return [self.once(replace(self._firsts[side.key, tuning], side=side)) for side in sides]

    def has_first(self, side: Side, tuning: int = 0) -> bool:
        return (side.key, tuning) in self._firsts

    def _make(self, requests: Sequence[RunRequest]) -> list[Run]:
        for request in requests:
            if request.needs_warm_caches:  # the first run of a whole suite also serves each of its benchmarks
                known = self._firsts.get((request.side.key, request.tuning), request)
                self.first([replace(request.side, cases=known.side.cases)], request.tuning, request.shortcut)
        runs = self._executor.run([replace(request, pins=self._pins[request.tuning]) for request in requests])
        for request, run in zip(requests, runs, strict=True):
            self._pins[request.tuning] = run.capture.pins | self._pins[request.tuning]
            self.count += run.processes
            self.reused += run.processes * run.is_reused
            self.probe_fault = self.probe_fault or run.probe_fault
            self._with_decimal_comma |= {key for key, value in run.values.items() if value.comma == "decimal"}
        return runs

    def _checked(self, request: RunRequest, run: Run) -> Run:
        """`1,045` is read as the same metric is written in the job's other runs."""
        if run.failure:
            raise RunFailed(request.side, run.failure, run.log)
        values = {k: v.with_decimal_comma() if k in self._with_decimal_comma else v for k, v in run.values.items()}
        if any(values[key].comma != value.comma for key, value in run.values.items()):
            run = run.model_copy(update={"warnings": tuple(w for w in run.warnings if w.key != "ambiguous_comma")})
        return run.model_copy(
            update={"values": picked(values | run.numbers, picks) if (picks := request.side.picks) else values}
        )
