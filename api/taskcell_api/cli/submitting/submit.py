"""`submit-task`."""

import os
from argparse import Namespace
from collections.abc import Mapping

from pydantic import SecretStr

from taskcell.core.errors import TaskcellError
from taskcell.core.result import Result
from taskcell_api.cli.evidence.bundles import require_room
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.batch import carry_out_all
from taskcell_api.cli.submitting.copying import copy_bundle
from taskcell_api.cli.submitting.interrupt import CancelOnInterrupt
from taskcell_api.cli.submitting.submission import Submission, credentials_for, read_submission
from taskcell_api.cli.submitting.task_files import TaskList, read_task_file
from taskcell_api.cli.terminal import Terminal
from taskcell_api.cli.watching.ending import exit_code, print_ending
from taskcell_api.cli.watching.progress import announce, watch
from taskcell_api.cli.watching.tasks import as_json
from taskcell_api.client import Client


def submit(arguments: Namespace, terminal: Terminal) -> Exit:
    asked = read_task_file(arguments.file, arguments) if arguments.file else read_submission(arguments)
    return carry_out_all(asked, terminal) if isinstance(asked, TaskList) else carry_out(asked, terminal)


def carry_out(submission: Submission, terminal: Terminal) -> Exit:
    terminal.as_json = submission.as_json
    if submission.out:
        require_room(submission.out)
    with connect(terminal) as client:
        result = run_task(client, submission, credentials_for(submission.spec, submission.policy), terminal)
    if result is None:
        return Exit.OK
    terminal.answer(result.model_dump(mode="json"))
    return exit_code(result)


def run_task(
    client: Client, submission: Submission, credentials: Mapping[str, SecretStr], terminal: Terminal
) -> Result | None:
    """Submits, shows progress and prints the ending. A task that is left to run has no result yet."""
    with CancelOnInterrupt(terminal) as interrupt:
        task = client.submit(
            submission.spec,
            submission.sent_policy,
            credentials,
            os.environ,
            idempotency_key=submission.idempotency_key,
            priority=submission.priority,
        )
        interrupt.submitted(task.id)
        announce(task, terminal)
        if not (task.spec.check or task.spec.report):
            terminal.warn("With no --check nothing can prove the change, so it will need review.")
        if submission.detach and not interrupt.pressed:
            terminal.note(f"It runs in the background; `taskcell wait {task.id}` watches it.")
            terminal.say(task.id)
            terminal.answer(as_json(task))
            return None
        try:
            result = watch(client, task, terminal)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Left early. `taskcell cancel {task.id}` waits for its end.") from None

    if submission.out:
        try:
            result = copy_bundle(client, result, submission.out)
        except TaskcellError:
            print_ending(client, task, result, terminal)
            raise
    terminal.note()
    print_ending(client, task, result, terminal)
    return result
