"""The answer to a thread that did not become a job: why not, what was found, and any pasted kernels' diff."""

from bot.replies.comment import diff_reply, notice, reply
from bot.replies.place import Place
from bot.threads.reading import Reading
from runner.causes.saved import diff
from runner.formats.problem import Problem
from runner.formats.report import Diff, Report
from runner.kernels.capture import Capture, Module


def pasted_diff(reading: Reading) -> Diff | None:
    """The first kernel pasted against the rest, or half against half, as threads show a before and an after."""
    blocks = reading.kernels[:20]
    if len(blocks) < 2:
        return None
    middle = len(blocks) // 2
    before, after = (Capture(modules=(Module(text="\n\n".join(side)),)) for side in (blocks[:middle], blocks[middle:]))
    found = diff(before, after)
    return found if found.kernels else None


def unplanned(problem: Problem, reading: Reading, place: Place) -> tuple[Report, str]:
    report = Report.failed(problem).model_copy(update={"repro": reading.repro, "repo": place.repo})
    if problem.key != "no_repro":
        return report, reply(report, place)
    if pasted := pasted_diff(reading):
        report = report.model_copy(update={"kernels": pasted.kernels, "cause": pasted.cause})
    return report, notice(
        "nothing_to_run",
        bot=place.bot or "perfbot",
        message=str(problem),
        reading=reading,
        diff=pasted and diff_reply(pasted),
    )
