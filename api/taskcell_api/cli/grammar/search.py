"""The command that searches runs."""

from taskcell_api.cli.grammar.shared import Commands
from taskcell_api.cli.parser import text

_EPILOG = """\
examples:
  taskcell search pagination off-by-one
  taskcell search src/pages.py '"list index out of range"'
  taskcell search -- --frozen-lockfile

It looks in prompts, conversations, tool calls, output, changed paths, reports and reasons."""


def add_search(command: Commands) -> None:
    parser = command(
        "search", "watching.search:search", "find finished runs by the words in them, newest first"
    )
    parser.epilog = _EPILOG
    parser.add_argument("words", metavar="WORD", type=text, nargs="+", help="a run must hold every one")
    parser.add_argument("--all", action="store_true", help="not only the newest (always so with --json)")
