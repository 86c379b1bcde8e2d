"""`taskcell key`: a fleet's keys, or this home's. The home's need no server, and no restart of one."""

import os
from argparse import Namespace
from collections.abc import Sequence

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.home import Home
from taskcell.proof.keyring import Keyring
from taskcell.proof.keys import PublicKey, parse_keys
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal


def key(arguments: Namespace, terminal: Terminal) -> Exit:
    keys = _of_the_fleet(arguments, terminal) if os.environ.get("TASKCELL_URL") else _own(arguments, terminal)
    pem = b"".join(each.pem for each in keys).decode()
    terminal.say(pem.rstrip())
    terminal.answer({"public_key": pem, "key_ids": [each.id for each in keys]})
    return Exit.OK


def _of_the_fleet(arguments: Namespace, terminal: Terminal) -> Sequence[PublicKey]:
    """All of them, since each host signs with its own."""
    from taskcell_api.cli.server import connect

    if arguments.action == "rotate":
        raise BadInput("each host of a fleet has its own key; rotate it there, with TASKCELL_URL unset")
    with connect(terminal) as client:
        pem = client.keys()
    if not pem:
        raise TaskcellError("the fleet trusts no key yet; each worker adds its own when it first starts")
    return parse_keys(pem.encode())


def _own(arguments: Namespace, terminal: Terminal) -> Sequence[PublicKey]:
    keyring = Keyring(Home.from_environment().keys)
    if arguments.action == "rotate":
        current = keyring.rotate().public_key
        terminal.note(
            f"New runs are signed by key {current.id[:16]}; those under way keep their own. "
            "Give verifiers the output of `taskcell key --all`."
        )
    else:
        current = keyring.current().public_key
    return keyring.public_keys() if arguments.all else (current,)
