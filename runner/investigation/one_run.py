"""Choose two sides among the timings that one run prints."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, replace

from runner.compare.recorded import Subject
from runner.compare.timings import timings_of
from runner.formats.job import Claim, Variant
from runner.formats.message import Message
from runner.formats.problem import Problem, Stopped
from runner.formats.report import Claimed, OtherReading
from runner.investigation.bench import Bench
from runner.metrics import labels
from runner.metrics.labels import Pairing, Timing
from runner.metrics.values import BUILT_IN
from runner.runs.request import RunRequest, Side
from runner.runs.run import Run
from runner.runs.runs import RunFailed

_MOST_OFFERED = 3


@dataclass(frozen=True)
class Chosen:
    sides: tuple[Side, Side]
    claimed: Claimed
    are_printed: bool  # the sides' names
    others: tuple[OtherReading, ...]


def _timings(bench: Bench, side: Side, first: Run) -> list[Timing]:
    """The first run had empty caches, so a second one tells which is faster. It also sees the rarer clocks."""
    runs = [first]
    if max(len(first.values.keys() - {*BUILT_IN}), len(first.numbers)) > 1:
        with suppress(RunFailed, Stopped):
            runs += bench.runs.round([Subject(side, first, "", None).request("sampled")])
    return timings_of(runs, bench.project.repro.files)


def _offered(pairing: Pairing) -> OtherReading:
    one, other = pairing.labels
    title = str(Message("reading_of_timings", one=one, other=other))
    return OtherReading(title=title, options=f"compare={shlex.quote(one)} with={shlex.quote(other)}")


def choose(bench: Bench, side: Side) -> Chosen | None:
    """None where there is one timing at most. Raises RunFailed if the script failed before those that matter."""
    job, first = bench.job, bench.runs.once(RunRequest(side, "first"))
    timings = _timings(bench, side, first) if job.timings or not (job.metric or job.about_compile_time) else []
    is_on_other_hardware = job.claim.is_about_a_gpu and first.capture.peak_device_bytes is None
    claim = Claim(slow=f"{job.claim.slow} {job.claim.fast}") if is_on_other_hardware else job.claim
    found = labels.pairings(timings, claim)
    likely = [pairing for pairing in found if not any(timing.is_aside for timing in pairing.pairs[0])]
    if first.late_failure and not (likely or (any(not t.is_aside for t in timings) and not job.claim.fast)):
        raise RunFailed(side, first.late_failure, first.log)
    if not (pairing := labels.named(found, job.timings) if job.timings else next(iter(likely), None)):
        if job.timings:
            raise Problem("labels_not_found", labels=job.timings, printed=[timing.name for timing in timings[:8]])
        return None
    others = tuple(_offered(other) for other in likely if pairing not in (other, other.swapped))[:_MOST_OFFERED]
    pairing, claimed = labels.as_claimed(pairing, timings, claim)
    before, after = (
        replace(side, variant=Variant(label=label), picks=picks)
        for label, picks in zip(pairing.labels, pairing.picks, strict=True)
    )
    return Chosen((before, after), claimed, all(timing.is_printed for timing in pairing.pairs[0]), others)
