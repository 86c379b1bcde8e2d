"""How a task's attempts fared, as its deciding run signed it."""

from contextlib import suppress
from pathlib import Path

from taskcell.core.attempts import HEADINGS
from taskcell.core.errors import TaskcellError
from taskcell.core.result import Result
from taskcell_api.cli.terminal import Terminal


def print_attempts(result: Result, terminal: Terminal) -> None:
    from taskcell.proof import read_verdict  # loads cryptography, which most commands can do without

    with suppress(TaskcellError, OSError):
        if (verdict := read_verdict(Path(result.bundle))) and verdict.attempts:
            terminal.table([[name.upper() for name in HEADINGS], *(each.row for each in verdict.attempts)])
    terminal.say(
        f"For an attempt's log or work: taskcell logs {result.task} --run RUN, "
        f"or taskcell bundle {result.task} --run RUN --out DIR\n"
    )
