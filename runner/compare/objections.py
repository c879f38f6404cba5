"""Typed reasons why the runs do not support a claim, and the one function that computes a verdict.

The sections follow the rules of evidence in docs/method.md. An objection's sentence has its class's name as its key.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from runner.compare import statistics
from runner.compare.device_share import DeviceShare
from runner.compare.series import Series
from runner.formats.message import Message
from runner.formats.report import Metric, Verdict

_NO_CHANGE: tuple[Verdict, ...] = ("no_change",)
_NOT_SLOWER: tuple[Verdict, ...] = ("no_change", "faster")
_ANY_CLAIM: tuple[Verdict, ...] = ("no_change", "faster", "slower")


@dataclass(frozen=True)
class Objection:
    refutes: ClassVar[tuple[Verdict, ...]] = _ANY_CLAIM
    is_worth_a_note: ClassVar[bool] = False  # beside a verdict that it does not refute

    @property
    def kind(self) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def message(self) -> Message:
        return Message(self.kind, **vars(self))


def measured_verdict(series: Iterable[Series]) -> Verdict:
    """What the numbers alone say."""
    return statistics.overall(
        one.verdict
        for one in series
        if one.plan.purpose == "main" or (one.plan.purpose == "alarm" and one.verdict in ("slower", "faster"))
    )


def verdict_of(series: Iterable[Series], objections: Sequence[Objection]) -> Verdict:
    measured = measured_verdict(series)
    return "inconclusive" if any(measured in objection.refutes for objection in objections) else measured


# Both sides did the same work.


@dataclass(frozen=True)
class TracebackOnOneSide(Objection):
    side: str
    error: str


@dataclass(frozen=True)
class SizesDiffer(Objection):
    before: str
    after: str


@dataclass(frozen=True)
class DevicesDiffer(Objection):
    on_gpu: str
    on_cpu: str
    driver: str | None


@dataclass(frozen=True)
class NotAllCompared(Objection):
    refutes, is_worth_a_note = _NOT_SLOWER, True
    names: tuple[str, ...]


@dataclass(frozen=True)
class HelperChanged(Objection):
    refutes, is_worth_a_note = _NOT_SLOWER, True
    paths: tuple[str, ...]


# The change ran.


@dataclass(frozen=True)
class NeverImported(Objection):
    refutes = _NO_CHANGE
    packages: tuple[str, ...]


@dataclass(frozen=True)
class ScriptReplaced(Objection):
    refutes = _NOT_SLOWER
    paths: tuple[str, ...]


@dataclass(frozen=True)
class SubmoduleMissing(Objection):
    refutes, is_worth_a_note = _NOT_SLOWER, True
    paths: tuple[str, ...]


@dataclass(frozen=True)
class ReadTheWorkTree(Objection):
    refutes, is_worth_a_note = _NOT_SLOWER, True
    paths: tuple[str, ...]


@dataclass(frozen=True)
class NotCommitted(Objection):
    refutes, is_worth_a_note = _NOT_SLOWER, True
    paths: tuple[str, ...]


@dataclass(frozen=True)
class VariableWithheld(Objection):
    refutes, is_worth_a_note = _NOT_SLOWER, True
    names: tuple[str, ...]


@dataclass(frozen=True)
class NativeNotBuilt(Objection):
    refutes = _NOT_SLOWER
    commits: tuple[str, ...]
    error: Message | None


@dataclass(frozen=True)
class PinNotInstalled(Objection):
    refutes = _NOT_SLOWER
    requirements: tuple[str, ...]


@dataclass(frozen=True)
class NeverVaried(Objection):
    refutes, is_worth_a_note = _NO_CHANGE, True
    name: str


@dataclass(frozen=True)
class NotAllTested(Objection):
    refutes = _NOT_SLOWER


# Nothing printed is silently ignored.


@dataclass(frozen=True)
class TooFewDigits(Objection):
    metric: Metric


@dataclass(frozen=True)
class UnknownDirection(Objection):
    refutes = ("slower", "faster")
    metric: Metric


@dataclass(frozen=True)
class BareNumberMoved(Objection):
    refutes = _NO_CHANGE
    metric: Metric


@dataclass(frozen=True)
class SeparatorUnclear(Objection):
    metric: Metric


@dataclass(frozen=True)
class AnotherIsSlower(Objection):
    refutes = _NOT_SLOWER
    name: str
    other: Metric


@dataclass(frozen=True)
class RepeatIsSlower(Objection):
    refutes = _NOT_SLOWER
    name: str
    place: int


@dataclass(frozen=True)
class LimitReached(Objection):
    refutes, is_worth_a_note = _NOT_SLOWER, True
    limit: str


@dataclass(frozen=True)
class HiddenByTheHost(Objection):
    refutes = _NO_CHANGE
    name: str
    share: DeviceShare


# Every sentence rests on a measurement.


@dataclass(frozen=True)
class TooNoisy(Objection):
    metric: Metric
    needed: int | None  # pairs
    device: Metric | None
    share: Message | None


@dataclass(frozen=True)
class OnlyScreened(Objection):
    refutes = _NO_CHANGE
    ruled_out: float


@dataclass(frozen=True)
class CutShort(Objection):
    refutes = _NOT_SLOWER


@dataclass(frozen=True)
class NotRetuned(Objection):
    ratio: float


@dataclass(frozen=True)
class TuningsDisagree(Objection):
    first: float
    second: float
