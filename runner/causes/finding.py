"""A cause before it is put into words, and all that was found along with it."""

from dataclasses import dataclass

from runner.formats.accounts import Exhibits, MemoryAccount, TimeAccount
from runner.formats.message import Message
from runner.formats.report import Cause, CauseKind, KernelChange
from runner.kernels.capture import Function
from runner.kernels.script import SlowKernel


@dataclass(frozen=True)
class Finding:
    kind: CauseKind
    message: Message
    share: float | None = None  # of the measured change that it accounts for, where that is known

    def as_cause(self) -> Cause:
        return Cause(kind=self.kind, summary=str(self.message), share=self.share)


@dataclass(frozen=True)
class Explanation:
    kernels: tuple[KernelChange, ...] = ()
    finding: Finding | None = None
    account: TimeAccount | None = None
    memory: MemoryAccount | None = None
    exhibits: Exhibits | None = None
    slow_kernel: SlowKernel | None = None
    executed: tuple[Function, ...] = ()  # by the slow side in the timed region. They hint at the culprit
    grown: frozenset[tuple[str, str]] = frozenset()  # the file and the name of each function that the time was lost in
    lines: frozenset[tuple[str, int]] = frozenset()  # of the slow side that lost it, with those that called them
