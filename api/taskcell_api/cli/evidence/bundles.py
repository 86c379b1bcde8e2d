"""Getting a bundle from the server."""

import os
import tempfile
from argparse import Namespace
from pathlib import Path
from shlex import quote

from taskcell.core.errors import BadInput, TaskcellError
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.client import Client, TaskView


def bundle(arguments: Namespace, terminal: Terminal) -> Exit:
    out = Path(os.path.realpath(arguments.out))
    require_room(out)
    with connect(terminal) as client:
        task = client.get(arguments.id)
        client.download_bundle(task.id, out, run=arguments.run, host=arguments.host)
    terminal.say(f"Copied. Check it with: taskcell verify {quote(str(out))}")
    terminal.answer({"task": task.id, "bundle": str(out)})
    return Exit.OK


def collected_if_possible(client: Client, task: TaskView, terminal: Terminal) -> TaskView:
    """For a command that has something to show even if a fleet's bundle or branch cannot be had."""
    if not client.is_remote:
        return task
    from taskcell_api.courier import NotLanded

    try:
        return client.collect(task)
    except TaskcellError as error:
        terminal.warn(str(error))
        return error.task if isinstance(error, NotLanded) else task


def require_room(out: Path) -> None:
    """A bundle needs a folder to itself: it must replace nothing, and any other file would spoil it."""
    try:
        existing = next(path for path in (out, *out.parents) if os.path.lexists(path))
        if existing == out and not (out.is_dir() and not any(out.iterdir())):
            raise BadInput(f"--out: {out} exists, and is not an empty folder; name a new one")
        with tempfile.TemporaryDirectory(dir=existing) as trial:
            Path(trial, out.name).mkdir(exist_ok=True)  # the name itself may be too long
    except OSError as error:
        raise BadInput(f"--out: cannot write to {out}: {error.strerror}") from None
