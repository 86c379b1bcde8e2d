"""The commands that open, list, pause and end sandboxes."""

import os
from argparse import Namespace

from taskcell.core.documents import from_flags
from taskcell.core.events.visits import SandboxReady
from taskcell.core.reasons import ReasonCode
from taskcell.core.task import SandboxOptions
from taskcell.core.text import one_line
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.interrupt import CancelOnInterrupt
from taskcell_api.cli.submitting.submission import Submission, credentials_for, read_submission
from taskcell_api.cli.terminal import Terminal
from taskcell_api.cli.watching.ending import exit_code, print_ending
from taskcell_api.cli.watching.next_steps import next_steps
from taskcell_api.cli.watching.overview import age
from taskcell_api.cli.watching.progress import announce, follow, repository_of, watch
from taskcell_api.client import Client
from taskcell_api.sandboxes import NeverReady, Sandbox
from taskcell_api.wire import SandboxView


def create(arguments: Namespace, terminal: Terminal) -> Exit:
    submission = read_sandbox(arguments)
    with connect(terminal) as client:
        try:
            view = open_sandbox(client, submission, terminal).view()
        except NeverReady as error:
            print_ending(client, client.collect(error.result.task), error.result, terminal)
            raise
    terminal.note(
        f"`taskcell sandbox exec {view.id} -t` opens a shell. `close` delivers its work, and `rm` does not."
    )
    terminal.say(view.id)
    terminal.answer(view.model_dump(mode="json"))
    return Exit.OK


def read_sandbox(arguments: Namespace, *, model: bool = False) -> Submission:
    idle = {} if arguments.idle is None else {"idle_timeout": arguments.idle}
    return read_submission(arguments, {"sandbox": from_flags(SandboxOptions, {"model": model, **idle})})


def open_sandbox(client: Client, submission: Submission, terminal: Terminal) -> Sandbox:
    """Shows progress until it is ready, or raises `NeverReady`. Ctrl-C meanwhile cancels it."""
    spec, policy = submission.spec, submission.policy
    with CancelOnInterrupt(terminal) as interrupt:
        task = client.submit(spec, submission.sent_policy, credentials_for(spec, policy), os.environ)
        interrupt.submitted(task.id)
        announce(task, terminal)
        follow(client, task, terminal, until=SandboxReady)
        if interrupt.pressed:
            client.wait(task.id)
        sandbox = client.sandboxes.get(task.id)
        sandbox.wait_until_ready()
    return sandbox


def list_sandboxes(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        views = client.sandboxes.list()
    terminal.answer([view.model_dump(mode="json") for view in views])
    if views:
        rows = [
            (v.id, age(v.task.created), v.state, one_line(repository_of(v.task) or "(empty)")) for v in views
        ]
        terminal.table([("ID", "AGE", "STATE", "REPOSITORY"), *rows])
    elif not terminal.as_json:
        terminal.note("No sandbox is open. `taskcell sandbox create` starts one.")
    return Exit.OK


def pause(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        return _report(client.sandboxes.get(arguments.id).pause(), terminal)


def resume(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        return _report(client.sandboxes.get(arguments.id).resume(), terminal)


def close(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        return close_sandbox(client, client.sandboxes.get(arguments.id), terminal)


def close_sandbox(client: Client, sandbox: Sandbox, terminal: Terminal) -> Exit:
    """Shows the checks and the ending, as `submit-task` does."""
    before = sandbox.view()
    task = client.collect(before.task)
    if (result := task.result) is None:
        sandbox.begin_closing(deliver=True)
        try:
            result = watch(client, task, terminal, start=before.logged)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"It goes on closing. `taskcell wait {task.id}` watches it.") from None
        terminal.note()
    else:
        terminal.warn(f"sandbox {task.id} had ended already")
    print_ending(client, task, result, terminal)
    terminal.answer(result.model_dump(mode="json"))
    return exit_code(result)


def remove(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        result = client.sandboxes.get(arguments.id).remove()
        task = client.collect(result.task)
    if result.branch:
        terminal.warn("it had been closed already, so its work was delivered")
    terminal.say(f"Sandbox {task.id} has ended.")
    others = [(r.code, r.message) for r in result.reasons if r.code is not ReasonCode.CANCELLED]
    terminal.table([*others, *next_steps(task, result)], "  ")
    terminal.answer(result.model_dump(mode="json"))
    return Exit.OK


def _report(view: SandboxView, terminal: Terminal) -> Exit:
    terminal.say(f"Sandbox {view.id} is {view.state}.")
    terminal.answer(view.model_dump(mode="json"))
    return Exit.OK
