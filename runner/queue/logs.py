"""Logs as one JSON object a line, with every secret blanked."""

import json
import logging
import sys
from datetime import UTC, datetime

from dbos import error as dbos_error

from runner.formats.problem import Stopped
from runner.formats.text import redact_document

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Formatter(logging.Formatter):
    def __init__(self, secrets: list[str]) -> None:
        super().__init__()
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
            **({"traceback": self.formatException(record.exc_info)} if record.exc_info else {}),
        }
        return json.dumps(redact_document(json.loads(json.dumps(entry, default=str)), self._secrets))


def _is_no_cancel(record: logging.LogRecord) -> bool:
    """DBOS logs every job that ends in an exception as an error, and that is how a cancelled one ends."""
    cancels = Stopped, dbos_error.DBOSWorkflowCancelledError, dbos_error.DBOSAwaitedWorkflowCancelledError
    return not (record.exc_info and isinstance(record.exc_info[1], cancels))


def start(secrets: list[str]) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(secrets))
    handler.addFilter(_is_no_cancel)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("dbos").handlers = [handler]
    logging.getLogger("dbos").propagate = False
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    for package in ("bot", "runner"):
        logging.getLogger(package).setLevel(logging.INFO)
