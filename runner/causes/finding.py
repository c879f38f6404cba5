"""A cause, before it is put into words."""

from dataclasses import dataclass

from runner.formats.message import Message
from runner.formats.report import Cause, CauseKind


@dataclass(frozen=True)
class Finding:
    kind: CauseKind
    message: Message
    share: float | None = None  # of the measured change that it accounts for, where that is known

    def as_cause(self) -> Cause:
        return Cause(kind=self.kind, summary=str(self.message), share=self.share)
