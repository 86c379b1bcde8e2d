"""What taskcell tells the agent besides the user's own words."""

from collections.abc import Iterator, Sequence

from taskcell.core.lineage import Lineage
from taskcell.core.services import introduction
from taskcell.core.task import TaskSpec
from taskcell.core.text import HeadAndTail, one_line, printable
from taskcell.core.units import KIB
from taskcell.delivery.markup import defused

_UNATTENDED = "You are working unattended in a disposable VM, so nobody can answer questions."
_CHANGE = (
    "Leave your change in the work tree; it is committed for you, without ignored files. "
    "End with a short summary for the reviewer."
)
_REPORT = (
    "Your last message is the report, and file changes are not delivered. Support its claims with "
    "Markdown links to the repository, like [name](path/to/file.py#L12); each link is checked."
)
_FOOTING = (
    "They must also pass with the existing tests, their configuration and the build files as they were "
    "before you began, and no test may vanish or be newly skipped. You may add tests and dependencies."
)
_FEEDBACK_LIMIT = 16 * KIB  # of output, shared by the commands that failed


def opening_prompt(spec: TaskSpec, remarks: Sequence[str]) -> str:
    """`remarks` are about the work tree."""
    notes = [_UNATTENDED, _REPORT if spec.report else _CHANGE, *remarks]
    notes += map(introduction, spec.services)
    if spec.check and not spec.report:
        notes.append("These checks will then run on your change in a fresh VM, and all must pass:")
        notes += [f"    {command}" for command in spec.check]
        notes.append(_FOOTING)
        if spec.may_change:
            notes.append(f"These paths are excepted, and yours to change: {', '.join(spec.may_change)}")
        if spec.known_failure:
            notes.append(f"These tests may go on failing: {', '.join(spec.known_failure)}")
    return "\n".join([spec.prompt or "", "", "---", *notes])


def follow_up_remarks(asked: Sequence[str], *, remembered: bool, changed: bool) -> Iterator[str]:
    """`asked` are the earlier prompts, which an agent that has `remembered` the conversation knows."""
    if asked and remembered:
        yield "This is a new VM: your processes, subagents, and files that were not committed are gone."
    elif asked:
        yield "This follows earlier work, for which the requests were:"
        yield from (f"    {one_line(each, 1000)}" for each in asked)
    if changed:
        yield "The earlier change is committed as HEAD. It is delivered with yours, so summarise them both."


def broken_setup_remark(command: str, output: bytes) -> str:
    shown = _cut(output, _FEEDBACK_LIMIT)
    return f"The setup, `{one_line(command, 400)}`, fails on the earlier change. Its output:\n{shown}"


def further_prompt(failures: Sequence[tuple[str, bytes]], tries_left: int) -> str:
    """Each failure is a sentence and the command's output."""
    parts = ["Your change was checked in a fresh VM, which has only the files that were committed."]
    for sentence, output in failures:
        parts.append(f"{sentence} Its output:\n{_cut(output, _FEEDBACK_LIMIT // len(failures))}")
    last = "This is your last try." if tries_left == 1 else f"You have {tries_left} more tries."
    parts.append(
        f"Fix the cause, or change nothing if you cannot. {last} End with a summary of all your work."
    )
    return "\n\n".join(parts)


def whole_task(spec: TaskSpec, lineage: Lineage | None) -> TaskSpec:
    """For describing a follow-up's change, which answers the earlier prompts too."""
    if lineage is None:
        return spec
    return spec.model_copy(update={"prompt": lineage.story(spec.prompt or spec.command or spec.title)})


def commit_message(spec: TaskSpec, task: str, lineage: Lineage | None = None) -> str:
    if lineage and lineage.onto is None:  # else the earlier work has commits of its own
        spec = whole_task(spec, lineage)
    asked = defused((spec.prompt or (f"Run {spec.command}" if spec.command else spec.title)).strip())
    first = asked.splitlines()[0]
    subject = first if len(first) <= 72 else first[:69].rstrip() + "..."
    return "\n\n".join([subject, *([asked] if asked != subject else []), f"Taskcell-Task: {task}\n"])


def _cut(output: bytes, limit: int) -> str:
    kept = HeadAndTail(limit)
    kept.add(output)
    return printable(bytes(kept).decode(errors="replace"))
