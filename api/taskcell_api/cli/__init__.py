"""The `taskcell` and `submit-task` commands.

`grammar` declares every command and flag with the standard library alone, and names each command's
handler as text. Only the chosen handler's module is imported, so help is instant and `verify` loads
no server code. A handler takes the parsed arguments and a `Terminal`, prints through that terminal
only, and returns an exit code. It reports trouble by raising `TaskcellError`, which `dispatch` turns
into a message, a JSON error and an exit code.

To add a command, declare it in `grammar` and write its handler in the folder for its subject.
"""

import sys
from collections.abc import Sequence

from taskcell_api.cli import grammar
from taskcell_api.cli.dispatch import dispatch
from taskcell_api.startup import start_quickly

__all__ = ["main", "submit_task"]


def main(argv: Sequence[str] | None = None) -> int:
    start_quickly()
    argv = sys.argv[1:] if argv is None else argv
    return dispatch(grammar.taskcell(argv), argv)


def submit_task(argv: Sequence[str] | None = None) -> int:
    start_quickly()
    return dispatch(grammar.submit_task(), sys.argv[1:] if argv is None else argv)
