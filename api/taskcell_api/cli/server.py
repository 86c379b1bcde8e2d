"""Reaching the server, and stopping it."""

from argparse import Namespace

from taskcell.core.home import Home
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal
from taskcell_api.client import Client


def connect(terminal: Terminal) -> Client:
    client = Client.from_environment(notify=terminal.warn)
    if not client.is_remote and Home.from_environment().fleet_settings.exists():
        terminal.warn(
            "this machine is a fleet's node, but the command goes to a local server, which knows nothing of "
            "the fleet; set TASKCELL_URL and TASKCELL_TOKEN to reach the fleet"
        )
    return client


def down(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        stopped = client.shutdown()
    terminal.say("The local server has stopped." if stopped else "No local server was running.")
    terminal.answer({"stopped": stopped})
    return Exit.OK
