"""`console`."""

import os
from argparse import Namespace

from taskcell.core.errors import BadInput
from taskcell.core.providers import PROVIDERS
from taskcell.core.remote import TOKEN_VARIABLES
from taskcell_api.cli.browser import open_in_browser
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.keyboard import is_attended
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.submission import from_environment
from taskcell_api.cli.terminal import Terminal
from taskcell_api.wire import CONSOLE_PORTS


def console(arguments: Namespace, terminal: Terminal) -> Exit:
    if arguments.port is not None and arguments.port not in CONSOLE_PORTS:
        raise BadInput(f"--port takes a number from {CONSOLE_PORTS[0]} to {CONSOLE_PORTS[-1]}")
    names = (*(provider.key_variable for provider in PROVIDERS.values()), *TOKEN_VARIABLES.values())
    with connect(terminal) as client:
        link = client.console_link(
            from_environment(names), os.environ, port=arguments.port, attended=is_attended()
        )
        remote = client.is_remote
    if link.carries:
        terminal.note(f"The session carries your {', '.join(link.carries)}. The browser never gets a key.")
    if link.principal.kind != "person":
        terminal.warn(
            "this session is a machine's, so it cannot accept a change or allow what needs a person; "
            "run the command on a terminal (over SSH, with -t), with no machine's token in TASKCELL_TOKEN"
        )
    terminal.answer(link.model_dump(mode="json"))
    if arguments.print_url or terminal.as_json:
        terminal.say(link.url)
    elif open_in_browser(link.url, secret=remote):
        terminal.say(f"Opened {link.url.partition('enter?')[0]} in your browser.")
    else:
        terminal.note("No browser opened. Open this link yourself; it works once, for a few minutes.")
        terminal.say(link.url)
        if not remote and arguments.port is None and "SSH_CONNECTION" in os.environ:
            terminal.note("For a browser on another machine, see --port in `taskcell console --help`.")
    return Exit.OK
