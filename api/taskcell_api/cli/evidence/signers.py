"""Whose keys `verify` trusts when it is given none."""

import os
from collections.abc import Iterator
from typing import Literal

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.proof.keyring import Keyring
from taskcell.proof.keys import parse_keys
from taskcell_api.cli.terminal import Terminal

KeySource = Literal["home", "fleet", "--key", "--expect"]

_PATIENCE = 2.0  # seconds; verifying must work offline


def usual_keys(terminal: Terminal) -> Iterator[tuple[KeySource, bytes]]:
    """The home's own, then those of the fleet that the user has chosen, which is asked only if need be."""
    try:
        if own := b"".join(key.pem for key in Keyring(Home.from_environment().keys).public_keys()):
            yield "home", own
    except TaskcellError as error:
        terminal.warn(str(error))
    if not os.environ.get("TASKCELL_URL"):
        return
    try:
        yield "fleet", _published()
    except TaskcellError as error:
        terminal.warn(f"the fleet's keys were not used: {error}")


def _published() -> bytes:
    from taskcell_api.client import Client

    with Client.from_environment(patience=_PATIENCE) as client:
        if os.environ.get("TASKCELL_INSECURE_HTTP") == "1" and not str(client.url).startswith("https:"):
            raise TaskcellError("over plain http anyone on the way could supply them; give --key")
        return b"".join(key.pem for key in parse_keys(client.keys().encode()))
