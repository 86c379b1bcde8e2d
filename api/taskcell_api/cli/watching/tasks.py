"""The commands that look at a submitted task, and `cancel`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from taskcell.core.events import event_of
from taskcell.core.events.base import Entry
from taskcell.core.events.lifecycle import CommandFinished
from taskcell.core.ids import run_id
from taskcell.core.text import one_line
from taskcell.core.units import format_duration
from taskcell_api.cli.evidence.bundles import collected_if_possible
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.cli.watching.ending import exit_code, output_lines, print_ending
from taskcell_api.cli.watching.overview import status_of
from taskcell_api.cli.watching.progress import announce, starting_point, watch
from taskcell_api.client import Client, TaskView


def as_json(task: TaskView) -> dict[str, object]:
    """With the id under `task` too, where a result has it."""
    return {"task": task.id, **task.model_dump(mode="json")}


def show(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        task = collected_if_possible(client, client.get(arguments.id), terminal)
        terminal.answer(as_json(task))
        terminal.table(_facts(task))
        if task.result:
            terminal.say()
            print_ending(client, task, task.result, terminal)
    return Exit.OK


def logs(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client, _only_watching(arguments.id):
        entries = client.events(arguments.id, follow=arguments.follow, run=arguments.run)
        if terminal.as_json:
            terminal.answer([entry.model_dump(mode="json") for entry in entries])
        else:
            for entry in entries:
                _print_entry(client, arguments.id, arguments.run, entry, terminal)
    return Exit.OK


def wait(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        task = client.collect(arguments.id)
        if (result := task.result) is None:
            with _only_watching(task.id):
                announce(task, terminal)
                result = watch(client, task, terminal)
            terminal.note()
        print_ending(client, task, result, terminal)
    terminal.answer(result.model_dump(mode="json"))
    return exit_code(result)


def cancel(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        task = client.get(arguments.id)
        ended = "had ended already" if task.result else "has ended"
        client.cancel(task.id)
        task = collected_if_possible(client, client.wait(task.id, collect=False), terminal)
    terminal.say(f"Task {task.id} {ended}: {_status(task)}. `taskcell show {task.id}` has the rest.")
    terminal.answer(as_json(task))
    return Exit.OK


@contextmanager
def _only_watching(task: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Stopped watching. `taskcell cancel {task}` stops the task.") from None


def _status(task: TaskView) -> str:
    return status_of(task.model_dump(mode="json"))


def _facts(task: TaskView) -> Iterator[tuple[str, str]]:
    spec = task.spec
    yield "task", task.id
    yield "status", _status(task)
    if spec.attempts > 1:
        yield "attempts", f"{spec.attempts}; `taskcell runs {task.id}` lists them"
    elif task.run != run_id(task.id, 1):
        yield "run", f"{task.run}, since an earlier one's host was lost"
    yield "submitted", f"{task.created.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    if task.finished:
        yield "took", format_duration((task.finished - task.created).total_seconds())
    yield "base", starting_point(task)
    if lineage := task.base.lineage:
        yield "parent", f"it {lineage.parent.describe()}"
    yield from (("warning", notice) for notice in task.base.notices)
    if spec.prompt:
        yield "prompt", spec.prompt.strip()
    if tip := task.base.tip:
        yield "reproves", f"{tip.commit[:12]} ({tip.branch})"
    elif spec.build:
        yield "builds", spec.build.name
        yield from [("packages", " ".join(spec.build.packages))] if spec.build.packages else []
        yield from (("command", command.strip()) for command in spec.build.commands)
    elif spec.sandbox:
        yield "sandbox", f"ends after {format_duration(spec.sandbox.idle_timeout)} with no visitor"
    else:
        yield ("command", spec.command.strip()) if spec.command else ("model", spec.model)
    if spec.image:
        yield "image", spec.image
    yield from (("env", f"{name}={text}") for name, text in spec.env.items())
    yield from (("service", service.name) for service in spec.services)
    if spec.prepare:
        yield "prepare", spec.prepare.strip()
    if spec.setup:
        yield "setup", spec.setup.strip()
    yield from (("check", check.strip()) for check in spec.check)


def _print_entry(client: Client, task: str, run: str | None, entry: Entry, terminal: Terminal) -> None:
    event = event_of(entry)
    moment = datetime.fromisoformat(entry.time).astimezone()
    description = one_line(event.describe(), 1000) if event else ""
    terminal.say(
        f"{entry.seq:4}  {moment:%H:%M:%S}  {entry.source:8}  {entry.type:16}  {description}".rstrip(),
        "plain" if event and event.headline else "faint",
    )
    if isinstance(event, CommandFinished):
        for line in output_lines(client.blob(task, event.result.output, run=run)):
            terminal.say(f"      | {line}".rstrip())
