"""A running task's headlines, live on stderr."""

import threading
from collections.abc import Generator, Iterable
from contextlib import closing
from datetime import datetime
from itertools import takewhile

from taskcell.core.events import event_of
from taskcell.core.events.base import Entry, Event
from taskcell.core.events.lifecycle import CommandFinished, Notice, PhaseStarted
from taskcell.core.remote import is_upload
from taskcell.core.result import Result
from taskcell.core.text import one_line
from taskcell_api.cli.oversight.prompt import Prompt
from taskcell_api.cli.submitting.project_files import announce_project_files
from taskcell_api.cli.terminal import Terminal, Tone
from taskcell_api.cli.watching.many_runs import Crowd, Headline
from taskcell_api.cli.watching.scoreboard import clock
from taskcell_api.client import Client, TaskView

_QUIET_START = 5.0  # seconds


def announce(task: TaskView, terminal: Terminal) -> None:
    terminal.note(
        f"{'sandbox' if task.spec.sandbox else 'task'} {task.id} starts from {starting_point(task)}"
    )
    if tip := task.base.tip:
        terminal.note(f"it checks {tip.commit[:12]} ({tip.branch}), with no agent")
    announce_project_files(task, terminal)
    if (lineage := task.base.lineage) and lineage.onto and not task.spec.report:
        terminal.note(f"it adds to {lineage.onto[:12]} ({lineage.branch})")
    for notice in task.base.notices:
        terminal.warn(notice)


def starting_point(task: TaskView) -> str:
    if not task.base.repository:
        return (task.spec.image or "the default image") if task.spec.build else "an empty workspace"
    branch = f" ({task.base.branch})" if task.base.branch else ""
    return one_line(f"{task.base.commit[:12]}{branch} of {repository_of(task)}", 4096)


def repository_of(task: TaskView) -> str:
    base = task.base
    return base.checkout or "an uploaded repository" if is_upload(base.repository) else base.repository


def watch(client: Client, task: TaskView, terminal: Terminal, start: int = 0) -> Result:
    """Follows an announced task from entry `start` to its result, and asks about what it holds."""
    if task.spec.attempts > 1:
        _follow_attempts(client, task, terminal)
    follow(client, task, terminal, start)
    result = client.wait(task.id).result
    assert result is not None, "a finished task has a result"
    return result


def follow(
    client: Client, task: TaskView, terminal: Terminal, start: int = 0, until: type[Event] | None = None
) -> None:
    """To the log's end, or to the first event of the kind `until`."""
    with Prompt(terminal) as prompt, closing(_entries(client, task, terminal, start)) as entries:
        shown = takewhile(lambda entry: until is None or entry.type != until.type, entries)
        _show(shown, task, terminal, prompt)


def _follow_attempts(client: Client, task: TaskView, terminal: Terminal) -> None:
    """Their headlines as they come, each under its attempt's number, and timed from the submission."""
    terminal.note(f"{task.spec.attempts} attempts run side by side, as far as there is room")
    with Prompt(terminal) as prompt:
        for news in Crowd(client, [task.id], terminal, attempts_only=True).news():
            if not isinstance(news, Headline) or (event := news.event).describe() in task.base.notices:
                continue
            time = clock((datetime.fromisoformat(news.entry.time) - task.created).total_seconds())
            indent = "" if isinstance(event, PhaseStarted) else "  "
            terminal.note(f"{time}  #{news.run.slot}  {indent}{_line(event)}", _tone(event))
            prompt.see(event)
    terminal.note("deciding among the attempts", "strong")


def _line(event: Event) -> str:
    return one_line(event.describe(), 1000 if isinstance(event, Notice) else 160)


def _show(entries: Iterable[Entry], task: TaskView, terminal: Terminal, prompt: Prompt) -> None:
    began, indent = None, ""
    for entry in entries:
        moment = datetime.fromisoformat(entry.time)
        if began and entry.seq == 0:  # the task was retried, which the client has said
            began, indent = None, ""
        began = began or moment
        event = event_of(entry)
        if event is None or not event.headline or event.describe() in task.base.notices:
            continue
        line = _line(event)
        if isinstance(event, PhaseStarted):
            indent = "  "
        else:
            line = indent + line
        terminal.note(f"{clock((moment - began).total_seconds())}  {line}", _tone(event))
        prompt.see(event)


def _entries(client: Client, task: TaskView, terminal: Terminal, start: int) -> Generator[Entry, None, None]:
    """A queued task has no log yet, so a long silence before the first entry gets a word."""
    message = "The task is still queued; `taskcell list` shows what is ahead of it."
    reminder = threading.Timer(_QUIET_START, terminal.note, [message])
    reminder.daemon = True
    if start == 0:
        reminder.start()
    try:
        for entry in client.events(task.id, start, follow=True):
            reminder.cancel()
            yield entry
    finally:
        reminder.cancel()


def _tone(event: Event) -> Tone:
    if isinstance(event, PhaseStarted):
        return "strong"
    if isinstance(event, CommandFinished) and not event.result.passed:
        return "bad"
    return "plain"
