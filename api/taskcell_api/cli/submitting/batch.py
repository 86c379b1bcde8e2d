"""`submit-task -f` with a list of tasks: one call, one table."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from taskcell.core.errors import TaskcellError
from taskcell.core.result import Outcome, Result
from taskcell.core.text import one_line
from taskcell.fleet.views import State
from taskcell_api.calls.batches import BatchTask
from taskcell_api.cli.evidence.bundles import require_room
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import counted
from taskcell_api.cli.oversight.prompt import Prompt
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.copying import copy_bundle
from taskcell_api.cli.submitting.interrupt import CancelOnInterrupt
from taskcell_api.cli.submitting.project_files import announce_project_files
from taskcell_api.cli.submitting.submission import credentials_for
from taskcell_api.cli.submitting.task_files import TaskList
from taskcell_api.cli.terminal import Terminal, aligned
from taskcell_api.cli.watching.many_runs import Crowd, Headline
from taskcell_api.cli.watching.progress import starting_point
from taskcell_api.cli.watching.scoreboard import HEADINGS, Scoreboard, status_of
from taskcell_api.cli.watching.tasks import as_json
from taskcell_api.client import Client, TaskView


def carry_out_all(listed: TaskList, terminal: Terminal) -> Exit:
    shared = listed.submissions[0]
    terminal.as_json = shared.as_json
    if shared.out:
        require_room(shared.out)
    batch = [
        BatchTask(s.spec, s.sent_policy, credentials_for(s.spec, s.policy), s.idempotency_key, s.priority)
        for s in listed.submissions
    ]
    with connect(terminal) as client:
        with CancelOnInterrupt(terminal) as interrupt:
            with listed.naming_lines():
                tasks = client.submit_many(batch, os.environ)
            interrupt.submitted(*(task.id for task in tasks))
            _announce(tasks, terminal)
            if shared.detach and not interrupt.pressed:
                terminal.note("They run in the background; `taskcell list` shows how they stand.")
                terminal.say("\n".join(task.id for task in tasks))
                terminal.answer([as_json(task) for task in tasks])
                return Exit.OK
            try:
                _watch(client, tasks, terminal)
            except KeyboardInterrupt:
                raise KeyboardInterrupt("Left early. `taskcell list` shows which have ended.") from None
        endings = [_collect(client, task, shared.out, terminal) for task in tasks]
    results = [result for result, _ in endings]
    _print_results(tasks, results, terminal)
    terminal.answer([result.model_dump(mode="json") for result in results])
    if not all(whole for _, whole in endings):
        return Exit.ERROR
    return Exit.NEEDS_REVIEW if any(each.outcome is Outcome.NEEDS_REVIEW for each in results) else Exit.OK


def _announce(tasks: Sequence[TaskView], terminal: Terminal) -> None:
    starts = [starting_point(task) for task in tasks]
    for start in dict.fromkeys(starts):
        terminal.note(f"{counted(starts.count(start), 'task')} from {start}")
        announce_project_files(tasks[starts.index(start)], terminal)
    for notice in dict.fromkeys(notice for task in tasks for notice in task.base.notices):
        terminal.warn(notice)
    if unchecked := sum(not (task.spec.check or task.spec.report) for task in tasks):
        terminal.warn(f"With no check, nothing can prove the change of {counted(unchecked, 'task')}.")


def _watch(client: Client, tasks: Sequence[TaskView], terminal: Terminal) -> None:
    board, said = Scoreboard(tasks), dict.fromkeys((task.id for task in tasks), "")
    with Prompt(terminal) as prompt, terminal.board() as draw:
        for news in Crowd(client, list(board.standings), terminal).news():
            if isinstance(news, Headline):
                board.see(news.run.id, news.event)
                prompt.see(news.event)
            else:
                board.update(news)
            now = datetime.now(UTC)
            if draw:
                draw([*aligned([HEADINGS, *board.rows(now, terminal.board_height - 2)]), board.tally])
                continue
            for task, standing in board.standings.items():
                if said[task] != (status := standing.status):
                    said[task] = status
                    _, time, _, title = standing.row(now)
                    at_rest = standing.state is not State.RUNNING
                    terminal.note(f"{task}  {time:5}  {status}{f'  {title}' * at_rest}")


def _collect(client: Client, task: TaskView, out: Path | None, terminal: Terminal) -> tuple[Result, bool]:
    """With whether its bundle and branch are where they should be. One failure holds up no other task."""
    task = client.wait(task.id, collect=False)
    assert task.result, "a finished task has a result"
    result = task.result
    try:
        result = client.collect(task).result or result
        return (copy_bundle(client, result, out / task.id) if out else result), True
    except TaskcellError as error:
        terminal.warn(str(error))
        return result, False


def _print_results(tasks: Sequence[TaskView], results: Sequence[Result], terminal: Terminal) -> None:
    rows = [
        (task.id, status_of(result), result.pr_url or result.branch or "-", one_line(task.spec.title, 60))
        for task, result in zip(tasks, results, strict=True)
    ]
    terminal.note()
    terminal.table([("ID", "STATUS", "DELIVERED", "TASK"), *rows])
    terminal.say()
    unproven = sum(result.outcome is Outcome.NEEDS_REVIEW for result in results)
    terminal.say(f"Done: {len(results) - unproven}. To review: {unproven}.", "bad" if unproven else "good")
    if tokens := sum(result.tokens.total for result in results):
        terminal.say(f"Tokens in all: {tokens:,}.")
    terminal.say("`taskcell show ID` has a task's checks, reasons and bundle.")
