"""The commands that carry files and streams to and from a guest."""

import os
import re
import signal
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path

from taskcell.core.errors import BadInput, Conflict
from taskcell.core.ids import ID
from taskcell.core.text import one_line
from taskcell.core.visits import BridgeVisit, ModelVisit, ProviderVisit, Visit
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.parser import text
from taskcell_api.cli.sandbox import stdio
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.sandboxes.forwarding import LOOPBACK, join

_IN_GUEST = re.compile(f"({ID}):(.*)", re.DOTALL)
_STREAMS: dict[str, type[ProviderVisit | BridgeVisit | ModelVisit]] = {
    "provider": ProviderVisit,
    "bridge": BridgeVisit,
    "model": ModelVisit,
}
_LEFT_OUT_SHOWN = 10


def copy(arguments: Namespace, terminal: Terminal) -> Exit:
    source, destination = map(_IN_GUEST.fullmatch, (arguments.source, arguments.destination))
    guest = source or destination
    if guest is None or (source and destination):
        raise BadInput("write one side as ID:PATH, and one as a local path, after ./ if it has a colon")
    try:
        path = text(guest[2])
    except ArgumentTypeError as error:
        raise BadInput(f"the sandbox's path cannot be sent: {error}") from None
    left_out: list[str] = []
    with connect(terminal) as client:
        sandbox = client.sandboxes.get(guest[1])
        if source:
            left_out += sandbox.get(path, Path(arguments.destination))
        else:
            sandbox.put(Path(arguments.source), path)
    if left_out:
        names = ", ".join(left_out[:_LEFT_OUT_SHOWN])
        terminal.warn(f"left out {len(left_out)} special files or links that lead out of the copy: {names}")
    terminal.answer({"left_out": left_out})
    return Exit.OK


def forward(arguments: Namespace, terminal: Terminal) -> Exit:
    ports = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", arguments.ports)
    if ports is None:
        raise BadInput(f"{one_line(arguments.ports, 40)!r} names no port; write it like 8000 or 9000:8000")
    port = int(ports[2])
    with connect(terminal) as client:
        task = client.get(arguments.id)
        if task.result:
            raise Conflict(f"{task.id} has ended, and its guest is gone; `taskcell show {task.id}` says how")
        sandbox = client.sandboxes.get(task.id)
        with (
            sandbox.forward(port, int(ports[1] or port), terminal.warn) as local,
            suppress(KeyboardInterrupt),
        ):
            terminal.say(f"{LOOPBACK}:{local} leads to port {port} of {task.id}. Ctrl-C stops it.")
            terminal.answer({"id": task.id, "address": LOOPBACK, "local_port": local, "port": port})
            client.wait(task.id)
            terminal.note(f"{task.id} has ended.")
    return Exit.OK


def pipe(arguments: Namespace, terminal: Terminal) -> Exit:
    # Its parent shares the terminal, and decides what Ctrl-C means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    task = arguments.id.removesuffix(".taskcell")
    visit: Visit | None = _STREAMS[arguments.kind]() if arguments.kind in _STREAMS else None
    with (
        connect(terminal) as client,
        client.visit(task, visit) if visit else client.ssh(task) as opened,
        stdio.output(stdio.STDOUT) as stdout,
    ):
        join(opened, stdio.read, stdout, _end_stdout)
    return Exit.OK


def _end_stdout() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stdio.STDOUT)
