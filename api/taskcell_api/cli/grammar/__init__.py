"""Every command and flag. A handler is named as `module:function`, within `taskcell_api.cli`."""

from collections.abc import Sequence

from taskcell_api.cli.grammar.console import add_console
from taskcell_api.cli.grammar.dsh import add_dsh
from taskcell_api.cli.grammar.evidence import add_evidence
from taskcell_api.cli.grammar.follow_ups import add_follow_ups
from taskcell_api.cli.grammar.hosts import add_hosts
from taskcell_api.cli.grammar.images import add_images
from taskcell_api.cli.grammar.init import add_init
from taskcell_api.cli.grammar.nodes import add_nodes
from taskcell_api.cli.grammar.oversight import add_oversight
from taskcell_api.cli.grammar.projects import add_projects
from taskcell_api.cli.grammar.sandboxes import add_sandboxes
from taskcell_api.cli.grammar.search import add_search
from taskcell_api.cli.grammar.shared import EXIT_CODES, RUN, Commands, add_json, add_model, sentence
from taskcell_api.cli.grammar.tasks import add_review, add_submit
from taskcell_api.cli.parser import Parser, Version, text

_SUBMIT = "run a task in its own microVM, and prove the result in a second one"


def submit_task() -> Parser:
    parser = Parser(prog="submit-task", description=sentence(_SUBMIT))
    add_submit(parser)
    add_json(parser)
    _version(parser)
    return parser


def taskcell(argv: Sequence[str] = ()) -> Parser:
    """Given a command line, it stops declaring commands once it has the one that the line names."""
    parser = Parser(
        prog="taskcell",
        description="Run each coding-agent task in its own microVM, and get back a signed proof.",
        epilog=f"New here? Run `taskcell demo`.\n{EXIT_CODES}",
    )
    add_json(parser)
    _version(parser)
    command = Commands(parser)
    for declare in (
        *(_add_demo, add_init, _add_tasks, add_console, add_follow_ups, add_search, add_images),
        *(add_sandboxes, add_dsh, add_review, add_oversight, add_evidence, add_projects, add_nodes),
        *(add_hosts, _add_machine),
    ):
        declare(command)
        if argv and argv[0] in command:
            break
    return parser


def _add_demo(command: Commands) -> None:
    demo = command("demo", "demo:demo", "watch the agent fix a bug in an example repository")
    demo.add_argument("--scripted", action="store_true", help="use the scripted model even if a key is set")
    add_model(demo, "the real model to use (default: one of the provider whose key is set)")


def _add_tasks(command: Commands) -> None:
    add_submit(command("submit", "submitting.submit:submit", "run a task; the same as submit-task"))
    listing = command("list", "watching.overview:list_tasks", "list tasks, newest first")
    listing.add_argument("--all", action="store_true", help="not only the newest (always so with --json)")
    command("show", "watching.tasks:show", "show a task and its result", of_task=True)
    logs = command("logs", "watching.tasks:logs", "print a task's log", of_task=True)
    logs.add_argument("-f", "--follow", action="store_true", help="keep printing until the task ends")
    logs.add_argument("--run", metavar="RUN", type=text, help=RUN)
    command(
        "runs",
        "watching.runs:list_runs",
        "list a task's runs: its attempts, and retries of lost ones",
        of_task=True,
    )
    command(
        "wait", "watching.tasks:wait", "watch a task to its end, and exit as submit-task would", of_task=True
    )
    command("cancel", "watching.tasks:cancel", "stop a task, and wait for its bundle", of_task=True)


def _add_machine(command: Commands) -> None:
    command("doctor", "doctor:doctor", "say what this machine can run, and what it lacks")
    command("down", "server:down", "stop the local server")


def _version(parser: Parser) -> None:
    parser.add_argument("--version", action=Version, nargs=0, help="print the version")
