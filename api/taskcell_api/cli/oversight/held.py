"""How a held action is put before a person."""

from datetime import UTC, datetime

from taskcell.core.approvals import Approval
from taskcell.core.text import one_line
from taskcell.core.units import format_duration
from taskcell_api.unseen import spelled_out


def seconds_left(approval: Approval) -> float:
    return max(0.0, (approval.expires - datetime.now(UTC)).total_seconds())


def time_left(approval: Approval) -> str:
    return f"{format_duration(int(seconds_left(approval)))} left"


def card(approval: Approval) -> str:
    """The whole action, behind a margin, so that the agent's words cannot pass for taskcell's own."""
    lines = [f"Approval {approval.id} of task {approval.task} holds this action ({time_left(approval)}):"]
    lines += [f"  | {_spelled_out(line)}" for line in approval.action.describe().split("\n")]
    lines.append(f"  Why: {one_line(approval.why, 1000)}")
    if approval.waiting > 1:
        lines.append(
            f"  {approval.waiting} repeats wait; allowing once lets one through, and the rest ask again."
        )
    if approval.approver == "human":
        lines.append("  Only a person can allow it: at a prompt, or with a person's token.")
    return "\n".join(lines)


def commands(approval: Approval) -> str:
    return (
        f"  allow once:           taskcell approve {approval.id}\n"
        f"  allow for this task:  taskcell approve {approval.id} --for-task\n"
        f"  reject:               taskcell reject {approval.id}"
    )


def _spelled_out(line: str) -> str:
    """More than a terminal would obey: also whatever could make two different actions look the same."""
    return "".join(run for run, _ in spelled_out(line))
