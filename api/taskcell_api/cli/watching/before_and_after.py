"""Each check on the base and on the change, as the run's verdict has them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from taskcell.core.checks import CheckOutcome, CheckRun, Examination, Standing
from taskcell.core.errors import TaskcellError
from taskcell.core.result import Result
from taskcell.core.text import one_line
from taskcell_api.cli.terminal import Terminal


def examination_of(result: Result) -> Examination:
    """Empty if the bundle is gone or damaged, since the rest of an ending is still worth showing."""
    from taskcell.proof import read_verdict  # loads cryptography, which most commands can do without

    with suppress(TaskcellError, OSError):
        if verdict := read_verdict(Path(result.bundle)):
            return verdict.examination
    return Examination()


def print_examination(examination: Examination, terminal: Terminal) -> None:
    checks = [check for check in examination.checks if check.before or check.after]
    if not checks:
        return
    rows = [
        (
            _cell(check.before),
            _cell(check.after),
            "\n  ".join([one_line(check.command, 80), *_remarks(check)]),
        )
        for check in checks
    ]
    terminal.table([("BEFORE", "AFTER", "CHECK"), *rows])
    if examination.on_purpose:
        terminal.say(f"Changed on purpose (--may-change): {examination.on_purpose.phrase()}")
    terminal.say()


def _cell(run: CheckRun | None) -> str:
    if run is None:
        return "-"
    result = run.result
    ending = "passed" if result.passed else "timed out" if result.timed_out else "failed"
    return f"{ending} ({run.tally.phrase()})" if run.tally else ending


def _remarks(check: CheckOutcome) -> Iterator[str]:
    if check.standing in (Standing.FLAKY, Standing.EXCUSED, Standing.WEAKENED):
        yield f"{check.standing}: {one_line(check.why, 300)}"
    if moved := check.movement:
        lists = {"broken": moved.broken, "vanished": moved.vanished, "newly skipped": moved.newly_skipped}
        if check.standing is not Standing.WEAKENED:  # a test that was loosened is not fixed
            lists["fixed"] = moved.fixed
        yield from (f"{label}: {tests.phrase(3)}" for label, tests in lists.items() if tests)
