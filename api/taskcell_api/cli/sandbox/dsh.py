"""`dsh`, which runs the user's own dsh against a new sandbox, and `dsh-plugin`."""

import os
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from taskcell.core.errors import BadInput, Conflict, TaskcellError
from taskcell.core.reasons import ReasonCode
from taskcell.core.remote import is_url
from taskcell.core.result import Result
from taskcell.fleet.operations.acceptable import obstacle
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.submission import credentials_for, read_submission
from taskcell_api.cli.terminal import Terminal
from taskcell_api.cli.watching.ending import exit_code, print_ending
from taskcell_api.cli.watching.next_steps import clone_of
from taskcell_api.cli.watching.progress import announce, follow
from taskcell_api.client import Client, TaskView
from taskcell_api.dsh import checkout, installation
from taskcell_api.dsh.invocation import Invocation
from taskcell_api.dsh.launch import Launch
from taskcell_api.dsh.process import Streams, on_stop
from taskcell_api.dsh.program import Dsh
from taskcell_api.sandboxes import NeverReady
from taskcell_api.spelling import as_text

_LAST_LINES_SECONDS = 5.0


def dsh(arguments: Namespace, terminal: Terminal) -> int:
    terminal.as_json = False  # a --json among dsh's arguments is dsh's
    if arguments.json:
        raise BadInput("stdout is dsh's; `taskcell show ID --json` gives the result afterwards")
    invocation = Invocation.parse(arguments.dsh_words)
    program = Dsh.find(arguments.dsh, terminal.note)
    if invocation.only_help:
        terminal.say(program.ask(*invocation.launcher(), *invocation.app).rstrip())
        return Exit.OK
    here = {} if arguments.repo else {"repo": as_text(checkout.current_repository())}
    submission = read_submission(arguments, {**here, "sandbox": {"model": True}})
    spec, policy = submission.spec, submission.policy
    credentials = credentials_for(spec, policy)  # a stored policy must not choose which variables leave
    if submission.stored_policy:
        with connect(terminal) as client:
            policy = client.policies.get(submission.stored_policy).policy
    launch = Launch.prepare(program, invocation, spec, policy)

    streams = Streams.set_aside(stdin=not invocation.leaves_keyboard)
    with connect(terminal) as client:
        task = client.submit(spec, submission.sent_policy, credentials, os.environ)
        watcher = threading.Thread(target=_show_progress, args=(task, terminal), daemon=True)
        with _cancelled_on_failure(client, task), on_stop(_interrupt, _interrupt):
            announce(task, terminal)
            if not task.spec.check:
                terminal.warn("With no --check nothing can prove the change, so it will come back unproven.")
            watcher.start()
            ready = _becomes_ready(client, task)
        with on_stop(lambda _: terminal.note("\nClosing the sandbox. Ctrl-C again leaves now."), _interrupt):
            code = 0
            if ready:
                with _cancelled_on_failure(client, task):
                    code = launch.run(client, task.id, streams)
                _close(client, task, code, terminal)
            result = _await_result(client, task)
            watcher.join(_LAST_LINES_SECONDS)
            terminal.note()
            verdict = _conclude(client, client.collect(task.id), result, terminal)
    return code or verdict


def install(arguments: Namespace, terminal: Terminal) -> Exit:
    file = installation.install(Dsh.find(arguments.dsh, terminal.note), arguments.profile)
    terminal.say(
        f"Added taskcell's rows to {file}.\n"
        f"The profile now starts only when {installation.SANDBOX_VARIABLE} names an open sandbox. "
        "Its model traffic does not pass the gateway, and the sandbox's bundle will say so."
    )
    terminal.answer({"profile": arguments.profile, "file": str(file), "installed": True})
    return Exit.OK


def remove(arguments: Namespace, terminal: Terminal) -> Exit:
    file = installation.remove(arguments.profile)
    terminal.say(f"Removed taskcell's rows from {file}. The profile executes on this machine again.")
    terminal.answer({"profile": arguments.profile, "file": str(file), "installed": False})
    return Exit.OK


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


@contextmanager
def _cancelled_on_failure(client: Client, task: TaskView) -> Iterator[None]:
    try:
        yield
    except BaseException:
        client.cancel(task.id)
        raise


def _becomes_ready(client: Client, task: TaskView) -> bool:
    try:
        client.sandboxes.get(task.id).wait_until_ready()
    except NeverReady:  # the ending says why
        return False
    return True


def _show_progress(task: TaskView, terminal: Terminal) -> None:
    try:
        with connect(terminal) as client:
            follow(client, task, terminal)
    except TaskcellError as error:
        terminal.warn(f"progress is no longer shown: {error}")


def _close(client: Client, task: TaskView, code: int, terminal: Terminal) -> None:
    if code not in (0, 128 + signal.SIGINT):
        terminal.warn(f"dsh ended with exit code {code}. What it had done is brought back all the same.")
    with suppress(Conflict):  # it has ended by itself
        client.sandboxes.get(task.id).begin_closing(deliver=True)


def _await_result(client: Client, task: TaskView) -> Result:
    try:
        result = client.wait(task.id).result
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Left early. `taskcell wait {task.id}` shows where the work is.") from None
    assert result is not None, "a finished task has a result"
    return result


def _conclude(client: Client, task: TaskView, result: Result, terminal: Terminal) -> Exit:
    if [reason.code for reason in result.reasons] == [ReasonCode.NO_CHANGE]:
        terminal.say(f"Nothing was changed, so there is no branch. The bundle is {result.bundle}.")
        return Exit.OK
    print_ending(client, task, result, terminal)
    if (clone := clone_of(task)) and not (result.branch or obstacle(task) or is_url(task.base.repository)):
        branch = checkout.fetch_unproven(clone, result)
        terminal.say(f"\nNot proven. The work is on the branch {branch}.", "warning")
    return exit_code(result)
