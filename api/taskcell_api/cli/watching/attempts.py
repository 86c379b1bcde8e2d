"""How a task's attempts fared, as its deciding run signed it."""

from contextlib import suppress
from pathlib import Path

from taskcell.core.attempts import HEADINGS
from taskcell.core.errors import TaskcellError
from taskcell.core.ids import run_id
from taskcell.core.result import Result
from taskcell_api.cli.terminal import Terminal
from taskcell_api.client import TaskView


def agents_run(task: TaskView, result: Result) -> str | None:
    """The run whose log tells what the agent did, unless that is the task's own."""
    return (result.chosen or run_id(task.id, 1)) if task.spec.attempts > 1 else None


def print_attempts(result: Result, terminal: Terminal) -> None:
    from taskcell.proof import read_verdict  # loads cryptography, which most commands can do without

    with suppress(TaskcellError, OSError):
        if (verdict := read_verdict(Path(result.bundle))) and verdict.attempts:
            terminal.table([[name.upper() for name in HEADINGS], *(each.row for each in verdict.attempts)])
    terminal.say(f"Each one's work and log: taskcell bundle {result.task} --run RUN --out DIR\n")
