"""`taskcell ssh-config`. It starts no server, and its output serves for every later sandbox and task."""

import os
from argparse import Namespace

from taskcell.core.home import Home
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal
from taskcell_api.ssh.config import Fleet, client_config, pin_host_key


def config(arguments: Namespace, terminal: Terminal) -> Exit:
    fleet = _fleet(terminal) if os.environ.get("TASKCELL_URL") else None
    home = Home.from_environment()
    known_hosts = pin_host_key(home, fleet)
    text = client_config(home, known_hosts, fleet)
    terminal.say(text)
    terminal.answer({"config": text + "\n", "known_hosts": str(known_hosts)})
    return Exit.OK


def _fleet(terminal: Terminal) -> Fleet:
    from taskcell_api.cli.server import connect

    with connect(terminal) as client:
        return Fleet(str(client.url), client.ssh_key())
