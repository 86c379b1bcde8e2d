"""The question by which a command's request comes to count as a person's."""

from argparse import Namespace

from taskcell.core.errors import TaskcellError
from taskcell_api.cli import keyboard
from taskcell_api.cli.terminal import Terminal


def confirmed(arguments: Namespace, terminal: Terminal, question: str) -> bool:
    """True after a yes, and False where nobody was asked. A no ends the command."""
    if arguments.yes or not keyboard.is_attended():
        return False
    if not keyboard.confirm(terminal, question):
        raise TaskcellError("not confirmed, so nothing was done")
    return True
