"""`accept`."""

import os
from argparse import Namespace

from taskcell.core.documents import from_flags
from taskcell.core.result import Result
from taskcell.fleet.operations.acceptable import acceptable_result
from taskcell_api.bodies import AcceptRequest
from taskcell_api.cli.evidence.bundles import collected_if_possible
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.oversight.confirmation import confirmed
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.submission import forge_credentials
from taskcell_api.cli.terminal import Terminal, hanging
from taskcell_api.cli.watching.ending import print_acceptance
from taskcell_api.client import TaskView


def accept(arguments: Namespace, terminal: Terminal) -> Exit:
    note = from_flags(AcceptRequest, {"note": arguments.note}).note
    with connect(terminal) as client:
        task = collected_if_possible(client, client.get(arguments.id), terminal)
        result = acceptable_result(task)
        _show_what_is_overridden(task, result, terminal)
        question = "Deliver it as it was accepted?" if task.accepted else "Accept it, without a proof?"
        prompted = confirmed(arguments, terminal, question)
        accepted = client.accept(task.id, note, forge_credentials(task.spec), os.environ, prompted=prompted)
    if task.accepted:
        terminal.note("It had been accepted before. That decision stands, with its note.")
    print_acceptance(task, result, accepted, terminal)
    terminal.answer(accepted.model_dump(mode="json"))
    return Exit.OK


def _show_what_is_overridden(task: TaskView, result: Result, terminal: Terminal) -> None:
    terminal.note(f"Commit {result.commit} of task {task.id} is not proven:", "warning")
    for reason in result.reasons:
        terminal.note(hanging(f"  {reason.code}: ", reason.message))
    terminal.note(f"The change and its checks are in {result.bundle}/summary.html")
