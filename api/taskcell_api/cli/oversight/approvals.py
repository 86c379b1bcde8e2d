"""`approvals`, `approve` and `reject`."""

from argparse import Namespace

from taskcell.core.approvals import Choice
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.oversight import held
from taskcell_api.cli.oversight.confirmation import confirmed
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal

_QUESTIONS: dict[Choice, str] = {
    "once": "Allow it once?",
    "task": "Allow it for the rest of this task?",
    "reject": "Reject it?",
}


def list_approvals(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        pending = client.approvals(arguments.task)
    terminal.answer([approval.model_dump(mode="json") for approval in pending])
    if pending:
        terminal.say("\n\n".join(f"{held.card(each)}\n{held.commands(each)}" for each in pending))
    elif not terminal.as_json:
        terminal.note("Nothing waits for an answer.")
    return Exit.OK


def approve(arguments: Namespace, terminal: Terminal) -> Exit:
    return _answer(arguments, "task" if arguments.for_task else "once", terminal)


def reject(arguments: Namespace, terminal: Terminal) -> Exit:
    return _answer(arguments, "reject", terminal)


def _answer(arguments: Namespace, choice: Choice, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        approval = client.approval(arguments.id)
        terminal.note(held.card(approval))
        prompted = confirmed(arguments, terminal, _QUESTIONS[choice])
        resolution = client.answer(approval.id, choice, channel="cli", prompted=prompted)
    terminal.say(resolution.describe())
    terminal.answer(resolution.model_dump(mode="json"))
    return Exit.OK
