"""The commands for a user's own dsh.

taskcell's flags come first. From the first word that is not one of them, everything is dsh's, so a flag that
both have, such as --json or --help, means what its place says.
"""

import argparse
from typing import Any

from taskcell_api.cli.grammar.shared import Commands, add_model
from taskcell_api.cli.grammar.tasks import add_bounds, add_delivery, add_steps, add_verdict
from taskcell_api.cli.parser import Parser, text

_EPILOG = """\
examples:
  taskcell dsh --check "python3 -m pytest -q" headless "fix the failing test"
  taskcell dsh --allow registry:pip web --no-open
  taskcell dsh --profile sdk

taskcell's flags go before the profile's name; everything from there on is dsh's.
stdin and stdout are dsh's, and taskcell writes only to stderr.
exit codes: dsh's own if it failed; else 0 proven or nothing changed; 3 not proven; 2 bad input"""


class _HandOver(argparse.Action):
    """Takes the rest of the line for dsh, with the flag that begins it."""

    def __call__(self, _: object, namespace: argparse.Namespace, words: Any, flag: str | None = None) -> None:
        if flag is None and not namespace.dsh_words and words[:1] == ["--"]:
            words = words[1:]
        namespace.dsh_words = [*(namespace.dsh_words or ()), *([flag] if flag else ()), *words]


def add_dsh(command: Commands) -> None:
    parser = command("dsh", "sandbox.dsh:dsh", "run your own dsh, with all that it executes in a sandbox")
    parser.usage = "%(prog)s [options] PROFILE [dsh arguments]"
    parser.epilog = _EPILOG
    parser.set_defaults(file=None, reprove=None)
    rest: dict[str, Any] = {"nargs": argparse.REMAINDER, "action": _HandOver}
    parser.add_argument(
        "dsh_words", metavar="PROFILE ...", help="headless, web, sdk, acp or your own", **rest
    )
    parser.add_argument("--profile", "--patch", dest="dsh_words", help=argparse.SUPPRESS, **rest)
    _program(parser)

    sandbox = parser.add_argument_group("the sandbox")
    add = sandbox.add_argument
    add("--repo", metavar="PATH|URL", type=text, help="default: the repository that you are in")
    add("--ref", type=text, help="the branch, tag or commit to start from (default: HEAD)")
    add_steps(sandbox)
    add_model(sandbox, "the one model that dsh may use; PROVIDER is deepseek, anthropic or openai")
    add_verdict(parser)
    add_bounds(parser, timeout="12h")
    add_delivery(parser.add_argument_group("the result"))

    plugin = Commands(command("dsh-plugin", None, "tie one of your dsh profiles to sandboxes, or untie it"))
    install = plugin(
        "install", "sandbox.dsh:install", "make a profile execute in the sandbox $TASKCELL_SANDBOX"
    )
    remove = plugin("remove", "sandbox.dsh:remove", "make a profile execute on this machine again")
    for child in (install, remove):
        child.add_argument(
            "profile", metavar="PROFILE", type=text, help="a profile in $DSH_HOME, such as web"
        )
    _program(install)


def _program(parser: Parser) -> None:
    parser.add_argument("--dsh", metavar="PATH", help="default: dsh on the PATH, else taskcell's own copy")
