"""Put a job in the queue, and take its report out. What a runner stored there is not trusted to be well-formed."""

from dbos import DBOS, WorkflowStatus

from runner.formats.problem import Problem
from runner.formats.report import Report
from runner.formats.stored import Document
from runner.queue.connection import WORKFLOW

_ACTIVE = ["ENQUEUED", "PENDING"]


def enqueue(queue: str, workflow: str, job: Document) -> None:
    DBOS.enqueue_workflow_with_options({"workflow_name": WORKFLOW, "queue_name": queue, "workflow_id": workflow}, job)


def active() -> list[WorkflowStatus]:
    """The jobs that wait in a queue or are running."""
    return DBOS.list_workflows(status=_ACTIVE, name=WORKFLOW, load_input=False, load_output=False)


def status_of(workflow: str) -> WorkflowStatus | None:
    return next(iter(DBOS.list_workflows(workflow_ids=[workflow], load_input=False)), None)


def report_in(status: WorkflowStatus) -> Report | None:
    """None while the job waits or runs."""
    if status.status in _ACTIVE:
        return None
    if status.status != "SUCCESS":
        return Report.failed(Problem("killed_its_runners" if status.status.startswith("MAX_") else "bad_report"))
    try:
        return Report.load(status.output or {})
    except Problem as problem:
        return Report.failed(problem)
    except (ValueError, AttributeError):
        return Report.failed(Problem("bad_report"))


def seconds_taken(status: WorkflowStatus) -> float | None:
    ended = status.completed_at or status.updated_at or 0
    return (ended - (status.dequeued_at or 0)) / 1000 if status.status == "SUCCESS" else None
