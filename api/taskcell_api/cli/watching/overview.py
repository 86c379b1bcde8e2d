"""`taskcell list`. It reads each `TaskView` as plain JSON, and so starts without pydantic."""

import json
from argparse import Namespace
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from taskcell.core.errors import TaskcellError
from taskcell.core.text import one_line
from taskcell.core.title import title_of
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.server import connect_untyped
from taskcell_api.cli.terminal import Terminal
from taskcell_api.transport.carriers import BlockingCarrier, finish
from taskcell_api.transport.connection import Connection
from taskcell_api.transport.messages import UNREADABLE, Request

_LISTED = 20
_LARGEST_PAGE = 200

_Task = Mapping[str, Any]


def list_tasks(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect_untyped(terminal) as connection:
        try:
            tasks, more = _newest(connection, every=arguments.all or terminal.as_json)
            rows = [_row(task) for task in tasks]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise TaskcellError(UNREADABLE) from None
    terminal.answer([{"task": task["id"], **task} for task in tasks])
    if tasks:
        terminal.table([("ID", "AGE", "STATUS", "TASK"), *rows])
    elif not terminal.as_json:
        terminal.note("No tasks yet. Run `taskcell demo`, or see `submit-task --help`.")
    if more:
        terminal.note("`taskcell list --all` shows the older ones too.")
    return Exit.OK


def status_of(task: _Task) -> str:
    if (result := task["result"]) is None:
        return str(task["state"])
    codes = ", ".join(dict.fromkeys(reason["code"] for reason in result["reasons"]))
    status: str = result["outcome"]
    if accepted := task["accepted"]:
        status = "accepted, not proven" if accepted["branch"] else "accepted, not proven or delivered"
    return f"{status} ({codes})" if codes else status


def age(created: datetime) -> str:
    seconds = max(0, int((datetime.now(UTC) - created).total_seconds()))
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= size), f"{seconds}s")


def _newest(connection: Connection[BlockingCarrier], *, every: bool) -> tuple[list[_Task], bool]:
    """And whether there are older ones."""
    tasks: list[_Task] = []
    query = {"limit": _LARGEST_PAGE if every else _LISTED}
    while True:
        page = json.loads(finish(connection.fetch(Request("GET", "/tasks", query))))
        tasks += page["tasks"]
        if page["next"] is None or not every:
            return tasks, page["next"] is not None
        query["cursor"] = page["next"]


def _row(task: _Task) -> tuple[str, ...]:
    spec = task["spec"]
    title = title_of(
        builds=spec["build"]["name"] if spec["build"] else None,
        reproves=spec["ref"] if spec["reprove"] else None,
        asked=spec["prompt"] or spec["command"],
    )
    return task["id"], age(datetime.fromisoformat(task["created"])), status_of(task), one_line(title, 60)
