"""`token create`, `token list`, `token revoke` and `whoami`."""

from argparse import Namespace

from taskcell.core.documents import from_flags
from taskcell.core.errors import BadInput
from taskcell_api.bodies import TokenRequest
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import moment, print_list, print_one
from taskcell_api.cli.oversight.confirmation import confirmed
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.wire import TokenView


def create(arguments: Namespace, terminal: Terminal) -> Exit:
    flags = {key: getattr(arguments, key) for key in ("name", "kind", "expires", "project")}
    if arguments.scope:
        flags["scopes"] = [*dict.fromkeys(word.strip() for word in ",".join(arguments.scope).split(","))]
    try:
        wanted = from_flags(TokenRequest, {key: value for key, value in flags.items() if value is not None})
    except BadInput as error:
        raise BadInput(str(error).replace("--name", "NAME").replace("--scopes", "--scope")) from None
    question = f"Whatever holds this token answers as the person {wanted.name}. Make it?"
    prompted = wanted.kind == "person" and confirmed(arguments, terminal, question)
    with connect(terminal) as client:
        issued = client.create_token(
            wanted.name,
            wanted.kind,
            wanted.expires,
            scopes=wanted.scopes,
            project=wanted.project,
            prompted=prompted,
        )
    terminal.note(
        f"Token {issued.id}, a {wanted.kind}'s, lasts until {moment(issued.expires)}. "
        f"In project {issued.project} it has: {', '.join(issued.scopes)}.\n"
        "It is shown only now; pass it in TASKCELL_TOKEN."
    )
    return print_one(terminal, issued, issued.token)


def list_tokens(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        tokens = client.tokens(project=arguments.project)
    headings = ("ID", "NAME", "KIND", "SCOPES", "STATE", "EXPIRES", "MADE BY")
    return print_list(terminal, tokens, headings, _row, "No tokens yet. See `taskcell token create --help`.")


def revoke(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        token = client.revoke_token(arguments.id)
    said = f"Token {token.id} of {token.principal.name} is revoked, and so is any that was made with it."
    return print_one(terminal, token, said)


def whoami(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        caller = client.caller()
        server = client.url or "the local one"
    terminal.table(
        [
            ("server", server),
            ("name", f"{caller.principal.name}, a {caller.principal.kind}"),
            ("project", caller.project),
            ("scopes", ", ".join(caller.scopes)),
            ("token", caller.token or "none"),
        ]
    )
    terminal.answer(caller.model_dump(mode="json"))
    return Exit.OK


def _row(token: TokenView) -> tuple[str, ...]:
    owner, maker = token.principal, token.made_by
    made = f"{maker.principal.name}, a {maker.principal.kind}, with {maker.evidence}"
    return token.id, owner.name, owner.kind, ",".join(token.scopes), token.state, moment(token.expires), made
