"""A fleet node's log: one JSON object on each line of stderr, whoever wrote it."""

import json
import logging
import os
import sys
import threading
from collections.abc import Mapping
from datetime import UTC, datetime
from types import TracebackType

from taskcell.fleet.monitoring.redaction import hide_for_good, redacted

# Outside the packages' loggers, so that the local server, which never rotates its log, leaves it silent.
REQUESTS = "request"

_SECRET_VARIABLES = ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# Characters of one value. At journald's default, a line of over 48 KiB is split, and is then no JSON.
_LONGEST = 16_000

logger = logging.getLogger(__name__)


def log_as_json(node: str) -> None:
    """Call it once, before anything logs. A record's `extra={"fields": {...}}` become keys of its line."""
    for name in _SECRET_VARIABLES:
        hide_for_good(name, os.environ.get(name))
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(node))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in ("taskcell", "taskcell_api", REQUESTS):
        logging.getLogger(name).setLevel(logging.INFO)
    for name in ("dbos", "uvicorn", "uvicorn.error"):
        theirs = logging.getLogger(name)
        # DBOS prints in a format of its own unless it finds a handler here.
        theirs.handlers, theirs.propagate = [logging.NullHandler()], True
    logging.captureWarnings(True)
    sys.excepthook = _uncaught
    threading.excepthook = lambda args: _uncaught(args.exc_type, args.exc_value, args.exc_traceback)
    sys.unraisablehook = lambda args: _uncaught(args.exc_type, args.exc_value, args.exc_traceback)


def _uncaught(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    if error is not None and kind is not SystemExit:
        logger.error("nothing caught this %s", kind.__name__, exc_info=(kind, error, trace))


class _JsonFormatter(logging.Formatter):
    def __init__(self, node: str) -> None:
        super().__init__()
        self._node = node

    def format(self, record: logging.LogRecord) -> str:
        try:
            message = record.getMessage()
        except Exception:  # logging would print the arguments itself, as plain text and unredacted
            message = f"{record.msg} (its arguments did not fit)"
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line: dict[str, object] = {
            "time": moment.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "node": self._node,
            "logger": record.name,
            "message": _shown(message),
        }
        if isinstance(fields := getattr(record, "fields", None), Mapping):
            for name, value in fields.items():
                line.setdefault(str(name), value if isinstance(value, int | float | None) else _shown(value))
        if record.exc_info and record.exc_info[0]:
            line["exception"] = _shown(self.formatException(record.exc_info))
        if record.stack_info:
            line["stack"] = _shown(record.stack_info)
        return json.dumps(line)


def _shown(value: object) -> str:
    """Redacted first: once it is cut or escaped, a secret is no longer recognised."""
    text = redacted(str(value))
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST // 2]}[{len(text) - _LONGEST} characters cut]{text[-_LONGEST // 2 :]}"
