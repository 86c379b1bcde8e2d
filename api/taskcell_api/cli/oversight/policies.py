"""`policy show` and `policy set`."""

from argparse import Namespace

from taskcell.core.documents import read_document
from taskcell.policy.document import Policy
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.oversight.confirmation import confirmed
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.policy_text import write_policy


def show(arguments: Namespace, terminal: Terminal) -> Exit:
    """Prints a policy file, to be edited and given to `policy set`."""
    with connect(terminal) as client:
        current = client.policy(arguments.id)
    terminal.say(f"# task {current.task}, policy version {current.version}", "faint")
    terminal.say(write_policy(current.policy).rstrip())
    terminal.answer(current.model_dump(mode="json"))
    return Exit.OK


def set_policy(arguments: Namespace, terminal: Terminal) -> Exit:
    policy = read_document(Policy, arguments.file)
    with connect(terminal) as client:
        task = client.get(arguments.id).id
        prompted = confirmed(arguments, terminal, f"Replace the whole policy of task {task}?")
        current = client.set_policy(task, policy, prompted=prompted)
    terminal.say(f"Task {task} now runs under policy version {current.version}.")
    terminal.answer(current.model_dump(mode="json"))
    return Exit.OK
