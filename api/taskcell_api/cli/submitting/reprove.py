"""`reprove`."""

from argparse import Namespace
from contextlib import suppress

from taskcell.core.errors import BadInput, Conflict, NotFound
from taskcell.core.remote import is_upload
from taskcell_api.cli.evidence.bundles import collected_if_possible
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.submission import Submission, read_submission
from taskcell_api.cli.submitting.submit import carry_out
from taskcell_api.cli.terminal import Terminal
from taskcell_api.client import Client, TaskView

_INHERITED = {
    *("prompt", "repo", "forge", "deliver", "prepare", "setup", "check"),
    *("image", "env", "services", "ignore_project_file", "allow_project_hosts"),
    *("may_change", "known_failure", "junit", "reruns", "timeout"),
}


def reprove(arguments: Namespace, terminal: Terminal) -> Exit:
    return carry_out(_submission(arguments, terminal), terminal)


def _submission(arguments: Namespace, terminal: Terminal) -> Submission:
    if arguments.task is None:
        if arguments.repo is None:
            raise BadInput("name an earlier TASK, or give --repo, --ref, --target and --check")
        return read_submission(arguments)
    with connect(terminal) as client:
        earlier = collected_if_possible(client, client.get(arguments.task), terminal)
        # Not its last version: what a person allowed for that task was allowed for that task alone.
        policy = client.policy(earlier.id, submitted=True).policy
        # The new merge base's project file speaks for itself, and only a flag wins over it.
        described = set() if getattr(arguments, "ignore_project_file", None) else _described(client, earlier)
    for key, flag in (("env", "--env"), ("services", "--service")):
        if key in described:
            terminal.note(f"`{key}` is read from the project file again; repeat any {flag} that you gave.")
    inherited = earlier.spec.model_dump(include=_INHERITED - described, exclude_none=True) | {
        "policy": policy,
        "ref": arguments.ref or _branch_of(earlier),
        "target": earlier.spec.target or earlier.base.branch,
    }
    if arguments.stored_policy:
        del inherited["policy"]
    if is_upload(earlier.base.repository):
        if not (arguments.repo or earlier.base.checkout):
            raise BadInput(
                f"task {earlier.id} was not sent from this home; give --repo the path of your clone"
            )
        inherited["repo"] = earlier.base.checkout
    return read_submission(arguments, inherited)


def _described(client: Client, task: TaskView) -> set[str]:
    """The keys that a project file gave the task, or gave an ancestor that passed them on unchanged."""
    keys: set[str] = set()
    unchanged = set(_INHERITED)
    with suppress(NotFound):
        while True:
            keys |= unchanged & {key for each in task.base.described.values() for key in each}
            if task.spec.parent is None:
                break
            child, task = task, client.get(task.spec.parent.task)
            unchanged = {key for key in unchanged if getattr(child.spec, key) == getattr(task.spec, key)}
    return keys


def _branch_of(task: TaskView) -> str:
    if task.base.tip:
        return task.base.tip.branch
    if task.result is None:
        raise Conflict(f"task {task.id} is still {task.state}; `taskcell wait {task.id}` waits for its end")
    return task.base.branch_for(task.id)
