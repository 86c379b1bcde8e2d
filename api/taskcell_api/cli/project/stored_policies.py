"""`policy store`, `policy list`, `policy get` and `policy rm`."""

from argparse import Namespace

from taskcell.core.documents import read_document
from taskcell.policy.document import Policy
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import moment, print_list, print_one
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.policy_text import write_policy


def store(arguments: Namespace, terminal: Terminal) -> Exit:
    policy = read_document(Policy, arguments.file)
    with connect(terminal) as client:
        stored = client.policies.set(arguments.name, policy, project=arguments.project)
    said = f"Stored in project {stored.project}. A task takes it with `--stored-policy {stored.name}`."
    return print_one(terminal, stored, said)


def list_policies(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        policies = client.policies.list(project=arguments.project)
    return print_list(
        terminal,
        policies,
        ("NAME", "STORED", "BY"),
        lambda stored: (stored.name, moment(stored.stored), stored.stored_by.name),
        "No stored policies yet. See `taskcell policy store --help`.",
    )


def get(arguments: Namespace, terminal: Terminal) -> Exit:
    """Prints a policy file, to be edited and stored again."""
    with connect(terminal) as client:
        stored = client.policies.get(arguments.name, project=arguments.project)
    terminal.say(f"# stored policy {stored.name} of project {stored.project}", "faint")
    return print_one(terminal, stored, write_policy(stored.policy).rstrip())


def remove(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        stored = client.policies.remove(arguments.name, project=arguments.project)
    return print_one(terminal, stored, f"Removed policy {stored.name} from project {stored.project}.")
