"""`secret set`, `secret list` and `secret rm`."""

import getpass
import os
import sys
from argparse import Namespace

from taskcell.core.documents import from_flags
from taskcell.core.errors import BadInput
from taskcell_api.bodies import SecretRequest
from taskcell_api.calls.projects import secret_path
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import moment, print_list, print_one
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.wire import SecretView

_LONGEST = 8192
_HOW = "pipe it to this command, or run the command on a terminal, which asks for it"


def set_secret(arguments: Namespace, terminal: Terminal) -> Exit:
    if arguments.strays:
        raise BadInput(
            "`secret set` takes only NAME, --host, --plaintext and --project. Other users can see a "
            f"command's arguments, so the value is never one: {_HOW}"
        )
    secret_path(arguments.name)  # a mistake should come out before the value is typed
    _request("a stand-in", arguments)
    wanted = _request(_read_value(arguments.name), arguments)
    with connect(terminal) as client:
        secret = client.secrets.set(
            arguments.name,
            wanted.value,
            wanted.hosts,
            plaintext=arguments.plaintext,
            project=arguments.project,
        )
    return print_one(
        terminal, secret, f"Stored {secret.name} in project {secret.project}, for {_hosts(secret)}."
    )


def list_secrets(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        secrets = client.secrets.list(project=arguments.project)
    return print_list(
        terminal,
        secrets,
        ("NAME", "STORED", "BY", "HOSTS"),
        lambda secret: (secret.name, moment(secret.stored), secret.stored_by.name, _hosts(secret)),
        "No secrets yet. See `taskcell secret set --help`.",
    )


def remove(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        secret = client.secrets.remove(arguments.name, project=arguments.project)
    said = f"Erased {secret.name} from project {secret.project}. Unfinished tasks keep their copies."
    return print_one(terminal, secret, said)


def _request(value: str, arguments: Namespace) -> SecretRequest:
    try:
        return from_flags(SecretRequest, {"value": value, "hosts": arguments.host})
    except BadInput as error:
        raise BadInput(str(error).replace("--hosts", "--host").splitlines()[0]) from None


def _read_value(name: str) -> str:
    """Checked here, so that no message of a parser's can quote it."""
    try:
        if os.isatty(0):
            value = getpass.getpass(f"Value of {name} (hidden): ")
        else:
            content = sys.stdin.buffer.read(4 * _LONGEST) if sys.stdin else b""
            value = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except EOFError:
        value = ""
    except UnicodeError:
        value = "\N{REPLACEMENT CHARACTER}"
    if not (value := value.strip()):
        raise BadInput(f"the value of {name} is empty; {_HOW}")
    if len(value) > _LONGEST or not (value.isascii() and value.isprintable()):
        raise BadInput(
            f"a secret travels in an HTTP header, so it is one line of at most {_LONGEST} ASCII characters"
        )
    return value


def _hosts(secret: SecretView) -> str:
    return ", ".join(secret.hosts) + (" (over http too)" if secret.plaintext else "")
