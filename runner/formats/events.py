"""What a job tells while it runs."""

from collections.abc import Callable
from dataclasses import dataclass

from runner.formats.message import Message
from runner.formats.report import Report
from runner.formats.stored import Frozen

_MOST_STEPS_KEPT = 30


@dataclass(frozen=True)
class Stage:
    """The job has moved on to another part of its work."""

    message: Message


@dataclass(frozen=True)
class RunStarted:
    message: Message


@dataclass(frozen=True)
class Measured:
    """A series of timed runs has ended."""

    message: Message


@dataclass(frozen=True)
class Narrowed:
    """The search has a shorter range."""

    message: Message


@dataclass(frozen=True)
class ReportSoFar:
    """The findings so far. They are provisional: a second tuning or a later revert can withdraw one."""

    report: Report
    left_s: float | None = None  # roughly how long the job will still take


Event = Stage | RunStarted | Measured | Narrowed | ReportSoFar
Tell = Callable[[Event], None]


class Progress(Frozen):
    """A running job's events, summed up as its runner stores them for the bot."""

    stage: str = ""
    narrowed: tuple[str, ...] = ()
    report: Report | None = None
    left_s: float | None = None

    def after(self, event: Event) -> "Progress":
        match event:
            case Stage(message) | Measured(message):
                return self.model_copy(update={"stage": str(message)})
            case Narrowed(message):
                return self.model_copy(update={"narrowed": (*self.narrowed, str(message))[-_MOST_STEPS_KEPT:]})
            case ReportSoFar(report, left_s):
                return self.model_copy(
                    update={"report": report.model_copy(update={"kernels": (), "logs": {}}), "left_s": left_s}
                )
        return self
