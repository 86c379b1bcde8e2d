"""Reaching the server, and stopping it."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from taskcell.core.home import Home
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal
from taskcell_api.transport.carriers import BlockingCarrier, finish
from taskcell_api.transport.connection import Connection
from taskcell_api.transport.endpoint import Endpoint

if TYPE_CHECKING:
    from taskcell_api.client import Client


def connect(terminal: Terminal) -> "Client":
    from taskcell_api.client import Client

    client = Client.from_environment(notify=terminal.warn)
    _warn_on_a_node(terminal, remote=client.is_remote)
    return client


@contextmanager
def connect_untyped(terminal: Terminal) -> Iterator[Connection[BlockingCarrier]]:
    """What `Client` stands on, for a command that needs none of its models. They take most of the start."""
    connection = Endpoint.from_environment().connect(BlockingCarrier(), terminal.warn)
    _warn_on_a_node(terminal, remote=connection.remote)
    try:
        yield connection
    finally:
        finish(connection.close())


def _warn_on_a_node(terminal: Terminal, *, remote: bool) -> None:
    if not remote and Home.from_environment().fleet_settings.exists():
        terminal.warn(
            "this machine is a fleet's node, but the command goes to a local server, which knows nothing of "
            "the fleet; set TASKCELL_URL and TASKCELL_TOKEN to reach the fleet"
        )


def down(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect_untyped(terminal) as connection:
        stopped = finish(connection.shutdown())
    terminal.say("The local server has stopped." if stopped else "No local server was running.")
    terminal.answer({"stopped": stopped})
    return Exit.OK
