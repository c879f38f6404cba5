"""Search the settings for one that wins time back and keeps the results. Each that is offered was run."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from runner.compare.plan import Plan
from runner.compare.recorded import Subject
from runner.compare.series import Series, cost, settle
from runner.compare.shortcuts import settle_quickly
from runner.formats.events import Stage
from runner.formats.message import Message
from runner.formats.report import Workaround
from runner.kernels.fingerprint import fingerprint
from runner.remedies import same_results
from runner.remedies.candidates import Candidate, Clues, candidates_of
from runner.runs.request import RunRequest, Shortcut, Side
from runner.runs.run import Run
from runner.runs.runs import RunFailed, Runs

_GROUP = 12  # settings that one untimed run screens. Most change no code, so most groups are dropped at once
_PROMISING = math.log(1.05)  # in one run, for a setting to get pairs of its own
_LEAST_SHARE, _ENOUGH = 0.1, 0.9  # of the lost time: to be offered, and to end a brief search
_HALVED = 0.5
_MOST_ERROR = 0.05  # of a setting that costs precision
_MOST_PAIRS = 8


@dataclass(frozen=True)
class Trial:
    """One setting's fate."""

    line: str
    workaround: Workaround | None = None
    is_unchecked: bool = False  # it won time, but changed the results or left them unknown
    is_unsettled: bool = False  # it looked quicker, but its pairs were too noisy to tell


@dataclass(frozen=True)
class Target:
    subject: Subject  # the slow side
    plan: Plan
    costs: Sequence[float]  # of its timed runs, in logs
    lost: float | None  # the share of its time that the fast side does without


def _divided(candidates: list[Candidate], cores: int) -> list[list[Candidate]]:
    """Into two groups at the least, and into more where there are cores to screen them at once."""
    size = min(math.ceil(len(candidates) / max(cores, 2)), _GROUP)
    return [candidates[at : at + size] for at in range(0, len(candidates), size)]


class WorkaroundSearch:
    def __init__(self, runs: Runs, target: Target, note: Callable[[Trial], None]) -> None:
        self._runs, self._target, self._note = runs, target, note
        self._plan = replace(target.plan.only(target.subject.key), purpose="main")
        self._side, self._graphs = target.subject.side, len(target.subject.first.capture.modules)
        self._tested = 0  # settings that have had pairs of their own

    def _with(self, *candidates: Candidate) -> Side:
        return replace(self._side, settings=tuple(candidate.setting for candidate in candidates))

    def _shortcut(self, side: Side) -> Shortcut | None:
        """A setting that changes only the kernels is like another commit. Any other might act otherwise in a fork."""
        is_of_kernels = all(setting.kind in ("config", "launch") for setting in side.settings)
        own = self._target.subject.shortcut
        return replace(own, way="forked") if own and is_of_kernels else None

    def run(self, clues: Clues, *, is_full: bool) -> None:
        """A brief search ends at a setting that wins nearly all the time back.

        A full one goes on to the settings that nothing points at, unless another has already halved the time.
        """
        self._runs.tell(Stage(Message("listing_switches")))
        best = 1.0
        with suppress(RunFailed):
            found = candidates_of(self._runs.once(RunRequest(self._side, "switches")).capture.switches, clues)
            for _, (first, *others) in itertools.groupby(found, lambda one: (one.rank, one.is_screened)):
                if first.is_blind and best <= _HALVED:
                    return
                batches = self._that_change_the_code if first.is_screened and others else self._batches
                for batch in batches([first, *others]):
                    for workaround in self._tried(batch):
                        best = min(best, workaround.ratio)
                        if not is_full and (workaround.share or 0) >= _ENOUGH:
                            return

    def _batches(self, candidates: list[Candidate]) -> Iterator[list[Candidate]]:
        return (candidates[at : at + self._runs.width] for at in range(0, len(candidates), self._runs.width))

    def _that_change_the_code(self, candidates: list[Candidate]) -> Iterator[list[Candidate]]:
        """A group whose code is the usual one is dropped whole. Any other is divided."""
        usual = fingerprint(self._target.subject.first.capture, self._graphs)
        groups = _divided(candidates, self._runs.width) * bool(self._graphs)
        while batch := groups[: self._runs.width]:
            requests = [RunRequest(self._with(*group), "code", graphs=self._graphs) for group in batch]
            changing, alone = list[list[Candidate]](), list[Candidate]()
            for group, run in zip(batch, self._runs.screen(requests), strict=True):
                if run and fingerprint(run.capture, self._graphs) == usual:
                    for candidate in group:
                        self._note(Trial(candidate.setting.line))
                elif group[1:]:
                    changing.append(group)
                elif run:
                    alone += group
            parts = (part for group in changing for part in _divided(group, self._runs.width // len(changing)))
            groups = [*parts, *groups[len(batch) :]]
            yield alone

    def _tried(self, batch: Sequence[Candidate]) -> Iterator[Workaround]:
        """Their caches are filled side by side. Each timed run then has the machine to itself."""
        self._runs.tell(Stage(Message("trying_settings", lines=[one.setting.line for one in batch])))
        seeded = [RunRequest(side, "seeded", shortcut=self._shortcut(side)) for side in map(self._with, batch)]
        if len(batch) == 1 and seeded[0].shortcut:  # so that the parents of both sides start at the same time
            self._runs.prefetch([self._timed(self._side), *seeded])
        firsts = self._runs.screen(seeded)
        for candidate, first in zip(batch, firsts, strict=True):
            tried, side = Trial(candidate.setting.line), self._with(candidate)
            still_compiles = first and (first.capture.modules or not self._graphs)  # else it is no advice
            with suppress(RunFailed):
                if first and still_compiles and (gain := self._promise(side, first)):
                    subject = replace(self._target.subject, side=side, first=first, shortcut=self._shortcut(side))
                    tried = self._confirmed(candidate, subject, gain)
            self._note(tried)
            yield from filter(None, [tried.workaround])

    def _timed(self, side: Side) -> RunRequest:
        return RunRequest(side, self._plan.mode, scope=self._plan.scope, shortcut=self._shortcut(side))

    def _gain_in(self, run: Run) -> float:
        """In logs, or 0 if it is too little for pairs of its own."""
        found = cost(run, self._target.subject.key, self._plan.metrics[self._target.subject.key])
        least = max(_PROMISING, -math.log1p(-_LEAST_SHARE * (self._target.lost or 0)))
        gain = 0 if found is None else statistics.median(self._target.costs) - found
        return gain if gain > least else 0

    def _promise(self, side: Side, first: Run) -> float:
        """A first run can only be slower than a timed one, unless it is the compiling that is timed."""
        if self._plan.mode == "timed" and (gain := self._gain_in(first)):
            return gain
        return self._gain_in(self._runs.round([self._timed(side)])[0])

    def _confirmed(self, candidate: Candidate, subject: Subject, gain: float) -> Trial:
        line, lost, key = candidate.setting.line, self._target.lost, subject.key
        # Each further one has to pass a stricter test, so that their chances of error add up to little.
        self._tested += 1
        series = Series((self._side, subject.side), replace(self._plan, family=self._tested**2), expected=gain)
        if shortcut := subject.shortcut:
            firsts = self._target.subject.first, subject.first
            series = settle_quickly(self._runs, replace(series, shortcuts=(shortcut, shortcut)), firsts, _MOST_PAIRS)
        else:
            series = settle(self._runs, series, _MOST_PAIRS)
        self._runs.budget.check_stopped()
        ratio = series.metrics[key].cost_ratio
        if series.verdict != "faster" or (lost and 1 - ratio < _LEAST_SHARE * lost):
            return Trial(line, is_unsettled=series.verdict == "inconclusive" and ratio < 1)
        results = same_results.check(self._runs, (self._target.subject, subject), [key], series.pairs)
        is_coarser = (
            results and results.outcome == "differ" and candidate.costs_precision and (results.error or 1) < _MOST_ERROR
        )
        if not (results and (results.outcome == "same" or is_coarser)):
            return Trial(line, is_unchecked=True)
        found = Workaround(
            setting=line,
            ratio=ratio,
            results=results,
            share=min((1 - ratio) / lost, 1) if lost else None,
            costs_precision=candidate.costs_precision,
            turns_off_a_check=candidate.turns_off_a_check,
        )
        return Trial(line, found)
