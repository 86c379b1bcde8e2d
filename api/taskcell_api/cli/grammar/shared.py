"""What the commands' declarations share."""

import argparse
from typing import Any

from taskcell_api.cli.parser import Parser, text

TASK = "a task, as `taskcell list` names it"
RUN = "as `taskcell runs` names it (default: the latest)"
EXIT_CODES = (
    "exit codes: 0 proven, verified, accepted or detached; 3 needs review; 2 bad input; 1 anything else"
)


class Commands:
    """Declares a parser's commands. One with no handler has commands of its own."""

    def __init__(self, parser: Parser) -> None:
        self._commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def __contains__(self, name: str) -> bool:
        return name in self._commands.choices

    def __call__(
        self, name: str, handler: str | None, summary: str, *, of_task: bool = False, hidden: bool = False
    ) -> Parser:
        listing: dict[str, Any] = {} if hidden else {"help": summary}
        child: Parser = self._commands.add_parser(name, **listing, description=sentence(summary))
        if handler:
            child.set_defaults(handler=handler)
        if of_task:
            child.add_argument("id", metavar="ID", type=text, help=TASK)
        add_json(child)
        return child


def add_model(parser: argparse._ActionsContainer, meaning: str) -> None:
    parser.add_argument("--model", metavar="PROVIDER/NAME", type=text, help=meaning)
    parser.add_argument("--model-url", metavar="URL", type=text, help="replaces the provider's base URL")


def add_yes(parser: Parser) -> None:
    meaning = "ask for no confirmation; without a person's token, you then count as a machine"
    parser.add_argument("-y", "--yes", action="store_true", help=meaning)


def add_project(*parsers: Parser) -> None:
    for parser in parsers:
        parser.add_argument("--project", metavar="NAME", type=text, help="for an admin (default: your own)")


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", default=None, help="print one JSON value on stdout")


def sentence(summary: str) -> str:
    return f"{summary[0].upper()}{summary[1:]}."
