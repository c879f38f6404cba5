"""One side's account: where the time of a timed region went, on the host and on the GPU, in the metric's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from runner.account import device, host, sampled
from runner.account.charge import Charge, total
from runner.account.recording import CodePlace, Recording
from runner.account.regions import ClockSpan, Tie
from runner.account.traced import Traced
from runner.formats.accounts import Round
from runner.formats.stored import Frozen
from runner.kernels.capture import Event

_SHORTEST_S, _FEWEST_SAMPLES = 0.002, 15  # a region with less gets its lines from the trace
_MOSTLY_BUSY = 0.8  # of a trace that covers an unknown part of a round, for its GPU to set the pace


class Recorded(Frozen):
    """A recorded run."""

    number: float  # that it gave for the metric, in the metric's unit
    recordings: tuple[Recording, ...]
    compiles: tuple[Event, ...] = ()


class Records(Frozen):
    """All that one side's account is made from."""

    tie: Tie | None  # None where the whole process is timed, or its compiling. `number` is then in seconds
    sampled: Recorded | None = None
    traced: Recorded | None = None
    only_compiling: bool = False


@dataclass(frozen=True)
class Account:
    """Each lane adds up to about `whole`, and the two overlap."""

    whole: float  # the microseconds of one round in the sampled run, or the bytes at a peak
    host: Sequence[Charge] = ()
    device: Sequence[Charge] = ()
    counts: dict[CodePlace, float] | None = None  # how often each line runs in a round
    round: Round = "run"
    compiles: Sequence[Event] = ()  # in the region
    traced: Traced | None = field(default=None, compare=False)
    imported: frozenset[str] | None = None  # the modules that the region loads. None where that was not recorded

    @property
    def busy_us(self) -> float:
        return total(charge for charge in self.device if charge.kind != "idle")


def wall_us(records: Records, run: Recorded) -> float:
    """What a recorded run took for a round, without what the recording cost."""
    if records.tie:
        return records.tie.seconds(run.number) * 1e6
    return (run.number - (0 if records.only_compiling else sum(one.cost_s for one in run.recordings))) * 1e6


def traced_of(records: Records) -> Traced | None:
    run, tie = records.traced, records.tie
    if not (run and (recording := next((one for one in run.recordings if one.trace), None)) and recording.trace):
        return None
    if not tie:
        return Traced(recording, recording.trace, 1)
    trace, reads = recording.trace, recording.reads
    spans = reads.regions.get(tie.region, [])
    counted = sum(span.rounds for span in spans if trace.first_read <= span.start and span.end <= trace.last_read)
    if not counted or run.number <= 0:
        return Traced(recording, trace, 0) if trace.is_cut else None
    steady = records.sampled if records.sampled and tie.is_by_a_count else run  # tracing makes the spans uneven
    return Traced(recording, trace, counted * tie.divisor(steady.recordings[0].reads, steady.number))


def _host_of_a_process(records: Records, run: Recorded) -> list[Charge]:
    """Of processes that ran at the same time, the longest sets the pace."""
    found: list[Charge] = []
    overlap = not records.only_compiling and sum(one.sampled_s for one in run.recordings) > run.number
    counted = [max(run.recordings, key=lambda one: one.sampled_s)] if overlap else run.recordings
    for one in counted:
        found += sampled.shared_out(one, sampled.seconds_by_node(one, None), one.sampled_s * 1e6)
    if records.only_compiling:
        return [charge for charge in found if charge.kind == "compile"]
    return [*found, Charge("process", "", (), wall_us(records, run) - sum(one.sampled_s for one in counted) * 1e6)]


def _host_of_a_region(tie: Tie, run: Recorded, spans: Sequence[ClockSpan], traced: Traced | None) -> list[Charge]:
    recording = run.recordings[0]
    times, rounds = recording.reads.times_s, tie.rounds(recording.reads, run.number)
    seconds = sum(times[span.end] - times[span.start] for span in spans)
    weights = sampled.seconds_by_node(recording, spans)
    is_too_short = not weights or seconds < max(_SHORTEST_S, _FEWEST_SAMPLES * recording.interval_s)
    if is_too_short and traced and (whole := sum(traced.us_by_node.values())):
        us = {node: part / whole * seconds / rounds * 1e6 for node, part in traced.us_by_node.items()}
        found = [sampled.charge_of(traced.stack(node), cost) for node, cost in us.items() if cost]
    else:
        found = sampled.shared_out(recording, weights, seconds / rounds * 1e6)
    if tie.region.of_events:
        found.append(Charge("overlap", "", (), (sum(span.seconds for span in spans) - seconds) / rounds * 1e6))
    return found


def device_lane(traced: Traced, round_us: float, between_events_us: float) -> list[Charge]:
    """The profiler leaves kernels as they are, and lengthens the GPU's waits for the host. That is taken out of them.

    `round_us` is a round's time without the profiler. Where events time it, `between_events_us` is its traced time.
    """
    launches = device.launches_of(traced)
    work, gaps = device.work_of(traced, launches), device.gaps_of(traced, launches)
    if not traced.is_whole:
        extent_us = total(work) + total(gaps)
        is_usable = total(work) > _MOSTLY_BUSY * extent_us
        return [replace(one, cost=one.cost * round_us / extent_us) for one in (*work, *gaps) if is_usable]
    own = [gap for gap in gaps if gap.name == device.BETWEEN_KERNELS]
    for_the_host = [gap for gap in gaps if gap.name != device.BETWEEN_KERNELS]
    if (ends_us := between_events_us - total(work) - total(gaps)) > 0:
        for_the_host.append(Charge("idle", device.AT_THE_ENDS, (), ends_us))
    left = min(max(round_us - total(work) - total(own), 0) / (total(for_the_host) or 1), 1)
    return [*work, *own, *(replace(gap, cost=gap.cost * left) for gap in for_the_host)]


def account_of(records: Records) -> Account:
    run, tie, traced = records.sampled, records.tie, traced_of(records)
    assert run
    round_us, compiles = wall_us(records, run), run.compiles
    kind: Round = "run"
    if tie:
        spans = tie.spans(reads := run.recordings[0].reads)
        on_host = _host_of_a_region(tie, run, spans, traced)
        imported = sampled.imported(run.recordings[:1], spans)
        is_inside = sampled.within(spans)
        compiles = tuple(one for one in compiles if is_inside(one.read))
        kind = "item" if tie.is_rate else "call" if tie.rounds(reads, run.number) > 1.5 else "run"
    else:
        on_host, imported = _host_of_a_process(records, run), sampled.imported(run.recordings, None)
    if not traced:
        return Account(round_us, on_host, round=kind, compiles=compiles, imported=imported)
    between_events_us = wall_us(records, records.traced) if tie and tie.region.of_events and records.traced else 0
    lanes = host.with_operators(on_host, traced), device_lane(traced, round_us, between_events_us)
    return Account(round_us, *lanes, traced.counts, kind, compiles, traced, imported)
