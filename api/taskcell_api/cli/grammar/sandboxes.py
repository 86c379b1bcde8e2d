"""The commands for sandboxes."""

from taskcell_api.cli.grammar.shared import Commands
from taskcell_api.cli.grammar.tasks import add_bounds, add_delivery, add_repository, add_steps, add_verdict
from taskcell_api.cli.parser import Parser, text

_CREATE_EPILOG = """\
examples:
  taskcell sandbox create
  taskcell sandbox create --repo . --setup "pip install -e ." --check "python3 -m pytest -q"

It prints the sandbox's id once it is ready. The checks run when it is closed."""
_EXEC_EPILOG = """\
examples:
  taskcell sandbox exec ID -- python3 -m pytest -q
  taskcell sandbox exec ID "make 2>&1 | tail"
  taskcell sandbox exec ID -t

It exits with the command's code. With no command, it runs a shell."""
_CP_EPILOG = """\
examples:
  taskcell sandbox cp data.csv ID:
  taskcell sandbox cp ID:build/report ./report

A path after ID: starts from the workspace. Folders are copied whole."""


def add_sandboxes(command: Commands) -> None:
    _sandbox(Commands(command("sandbox", None, "keep a microVM open, and work in it by hand")))
    summary = "print an OpenSSH configuration that reaches sandboxes and running tasks as ID.taskcell"
    command("ssh-config", "sandbox.ssh:config", summary)


def add_sandbox_flags(parser: Parser) -> None:
    parser.set_defaults(file=None)
    group = parser.add_argument_group("the sandbox")
    add = group.add_argument
    add_repository(group)
    add("--ref", type=text, help="the branch, tag or commit to start from (default: HEAD)")
    add_steps(group)
    meaning = "end it, and deliver nothing, after this long with no visitor (default: 30m)"
    add("--idle", "--idle-timeout", metavar="30m", type=text, help=meaning)
    add_verdict(parser)
    add_bounds(parser, timeout="12h")
    add_delivery(parser.add_argument_group("the result"))


def _sandbox(command: Commands) -> None:
    def of_sandbox(name: str, handler: str, summary: str, *, hidden: bool = False) -> Parser:
        parser = command(name, handler, summary, hidden=hidden)
        parser.add_argument("id", metavar="ID", type=text, help="as `taskcell sandbox list` names it")
        return parser

    create = command("create", "sandbox.sandboxes:create", "start a sandbox, from a repository or empty")
    create.usage, create.epilog = "%(prog)s [--repo PATH|URL] [options]", _CREATE_EPILOG
    add_sandbox_flags(create)
    command("list", "sandbox.sandboxes:list_sandboxes", "list the open sandboxes")
    _exec(of_sandbox("exec", "sandbox.execution:execute", "run a command in a sandbox"))

    copy = command("cp", "sandbox.visits:copy", "copy a file or a folder into or out of a sandbox")
    copy.epilog = _CP_EPILOG
    copy.add_argument("source", metavar="SOURCE", help="a path on this machine, or ID:PATH")
    copy.add_argument("destination", metavar="DESTINATION", help="the other kind")
    forward = of_sandbox(
        "forward", "sandbox.visits:forward", "reach a sandbox's port on 127.0.0.1, until Ctrl-C"
    )
    forward.add_argument("ports", metavar="[LOCAL:]PORT", type=text, help="a LOCAL of 0 picks a free port")

    of_sandbox("pause", "sandbox.sandboxes:pause", "stop a sandbox's processors, and keep its memory")
    of_sandbox("resume", "sandbox.sandboxes:resume", "let a paused sandbox go on")
    of_sandbox("close", "sandbox.sandboxes:close", "check a sandbox's work, deliver it, and seal the bundle")
    of_sandbox("rm", "sandbox.sandboxes:remove", "end a sandbox and seal the bundle, and deliver nothing")
    pipe = of_sandbox("pipe", "sandbox.visits:pipe", "join stdin and stdout to a visit", hidden=True)
    pipe.add_argument("kind", choices=("provider", "bridge", "model", "ssh"))


def _exec(parser: Parser) -> None:
    parser.usage = '%(prog)s ID [-t] [options] ("SHELL LINE" | -- PROGRAM [ARGUMENT]...)'
    parser.epilog = _EXEC_EPILOG
    parser.passes_through = "words"
    add = parser.add_argument
    add("-t", "--tty", action="store_true", help="give it a terminal, and let it control this one")
    add("--cwd", metavar="DIR", type=text, help="where it runs (default: the workspace)")
    add("-e", "--env", metavar="NAME=VALUE", type=text, action="append", default=[], help="repeatable")
