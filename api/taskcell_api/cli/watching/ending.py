"""The few lines that say how a task ended, and what to do next."""

from pathlib import Path

from taskcell.core.checks import Examination, Standing
from taskcell.core.events import event_of
from taskcell.core.events.lifecycle import CommandFinished
from taskcell.core.reasons import ReasonCode
from taskcell.core.result import CommandResult, Outcome, Result
from taskcell.core.text import one_line
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal
from taskcell_api.cli.watching.attempts import agents_run, print_attempts
from taskcell_api.cli.watching.before_and_after import examination_of, print_examination
from taskcell_api.cli.watching.next_steps import delivered, next_steps
from taskcell_api.client import Client, TaskView
from taskcell_api.wire import Accepted

_LAST_LINES = 12
_LINE_LIMIT = 240


def exit_code(result: Result) -> Exit:
    return Exit.NEEDS_REVIEW if result.outcome is Outcome.NEEDS_REVIEW else Exit.OK


def print_ending(client: Client, task: TaskView, result: Result, terminal: Terminal) -> None:
    if terminal.as_json:
        return
    _print_denials(result, terminal)
    if task.spec.attempts > 1:
        print_attempts(result, terminal)
    examination = examination_of(result)
    if result.outcome is Outcome.NEEDS_REVIEW:
        for failed in _failed_commands(client, task, result, examination):
            _print_last_lines(client.blob(task.id, failed.output), failed, terminal)
    print_examination(examination, terminal)
    if task.spec.is_replay:
        _print_report(Path(result.bundle, "report.md"), terminal)
    if result.outcome is Outcome.NEEDS_REVIEW:
        terminal.say("Needs review.", "bad")
        terminal.table([(reason.code, reason.message) for reason in result.reasons], "  ")
        terminal.say()
        if task.accepted:
            _print_decision(task.accepted, terminal)
    elif task.spec.is_replay:
        terminal.say("Replay matched. It ran no checks, and delivered nothing.", "good")
    elif build := task.spec.build:
        terminal.say(f"Built image {build.name}. A task uses it with --image {build.name}.", "good")
    elif result.outcome is Outcome.REPORT:
        _print_report(Path(result.bundle, "report.md"), terminal)
        checks = f", and {_checks_passed(result)}" if result.checks else ""
        terminal.say(f"Report done: whatever it links to exists at the base commit{checks}.", "good")
    else:
        terminal.say(f"Proven: {_checks_passed(result)}.", "good")
    terminal.table(next_steps(task, result), "  ")


def print_acceptance(task: TaskView, result: Result, accepted: Accepted, terminal: Terminal) -> None:
    _print_decision(accepted, terminal)
    terminal.table(delivered(task, accepted.branch, accepted.pr_url, Path(result.bundle)), "  ")


def _print_decision(accepted: Accepted, terminal: Terminal) -> None:
    acceptance = accepted.acceptance
    moment = f"{acceptance.time.astimezone():%Y-%m-%d %H:%M}"
    terminal.say(f"Accepted by {acceptance.principal.name} on {moment}, and not proven.", "warning")
    if acceptance.note:
        terminal.say("\n".join(f"  | {line}" for line in acceptance.note.splitlines()))


def _print_denials(result: Result, terminal: Terminal) -> None:
    if not result.denied:
        return
    terminal.say("Denied by the policy:", "warning")
    for denial in result.denied:
        host = f"[{denial.host}]" if ":" in denial.host else denial.host
        times = f", {denial.count} times" if denial.count > 1 else ""
        terminal.say(
            f"  {one_line(host, 260)}:{denial.port} in {denial.phase}{times}: {one_line(denial.why, 300)}"
        )
        advice = (
            f"to allow it: {one_line(denial.suggestion, 4096)}" if denial.suggestion else "no rule allows it"
        )
        terminal.say(f"    {advice}")
    terminal.say()


def _checks_passed(result: Result) -> str:
    count = len(result.checks)
    excused = "" if all(check.passed for check in result.checks) else ", but for the known failures"
    return f"{'the check' if count == 1 else f'all {count} checks'} passed in a fresh VM{excused}"


def _failed_commands(
    client: Client, task: TaskView, result: Result, examination: Examination
) -> list[CommandResult]:
    runs = (
        check.restored if check.standing is Standing.WEAKENED else check.after
        for check in examination.checks
        if not check.standing.counts
    )
    if failed := [run.result for run in runs if run and not run.result.passed]:
        return failed[:3]
    if not {reason.code for reason in result.reasons} & {ReasonCode.SETUP_FAILED, ReasonCode.AGENT_FAILED}:
        return []
    events = map(event_of, client.events(task.id, run=agents_run(task, result)))
    return [e.result for e in events if isinstance(e, CommandFinished) and not e.result.passed][-1:]


def _print_last_lines(output: bytes, command: CommandResult, terminal: Terminal) -> None:
    if lines := output_lines(output)[-_LAST_LINES:]:
        terminal.say(f"Last lines of `{one_line(command.command, 80)}`:", "strong")
        for line in lines:
            terminal.say(f"  | {line[:_LINE_LIMIT]}{'…' * (len(line) > _LINE_LIMIT)}".rstrip())
        terminal.say()


def output_lines(output: bytes) -> list[str]:
    text = output.decode(errors="replace").replace("\r\n", "\n").rstrip()
    return text.split("\n") if text else []


def _print_report(report: Path, terminal: Terminal) -> None:
    """Behind a margin, so that the agent's words cannot pass for taskcell's own."""
    if report.is_file():
        terminal.say("\n".join(f"| {line}".rstrip() for line in output_lines(report.read_bytes())))
        terminal.say()
