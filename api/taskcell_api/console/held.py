"""The actions that wait for an answer, as one viewer may see and answer them. `approvals.html` draws them."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from taskcell.core.actions import ConnectAction, EscalateAction, RequestAction, authority
from taskcell.core.approvals import Approval
from taskcell.fleet.access.callers import Caller, Forbidden
from taskcell.fleet.access.clearance import Clearance
from taskcell.fleet.views import TaskView
from taskcell.policy.tools import MAIN_ARGUMENTS
from taskcell_api.server.backing import Backing
from taskcell_api.unseen import spelled_out

MOST_SHOWN = 50  # approvals on a page; each may be 64 KiB

_MAY_NOT_ANSWER = "Answering needs the scope approve, which you lack. Ask an admin for a token that has it."
_NEEDS_A_PERSON = "Only a person can allow this, and you are signed in as a machine. Use a person's token."


@dataclass(frozen=True)
class Part:
    """One named value of an action, whole. An argument's name is the agent's text too."""

    name: tuple[tuple[str, bool], ...]
    value: tuple[tuple[str, bool], ...]
    is_json: bool
    lines: int

    @classmethod
    def of(cls, name: str, value: JsonValue) -> "Part":
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
        lines = text.count("\n") + 1
        return cls(tuple(spelled_out(name)), tuple(spelled_out(text)), not isinstance(value, str), lines)


@dataclass(frozen=True)
class Held:
    approval: Approval
    task: TaskView | None  # None if the viewer may not read it
    may_reject: bool
    obstacle: str | None  # why the viewer may not allow it

    @property
    def parts(self) -> list[Part]:
        """What the host knows of the action, or the harness says of a call apart from its arguments."""
        action = self.approval.action
        if isinstance(action, ConnectAction):
            return [Part.of("Destination", authority(action.host, action.port))]
        if isinstance(action, RequestAction):
            request = f"{action.method} {authority(action.host, action.port)}{action.path}"
            return [Part.of("Request, without its query, headers and body", request)]
        parts = [Part.of("Tool", action.tool)]
        if isinstance(action, EscalateAction):
            parts += [Part.of("File mode", action.mode), Part.of("The agent's reason", action.reason)]
        return parts

    @property
    def arguments(self) -> list[Part]:
        action = self.approval.action
        if isinstance(action, ConnectAction | RequestAction):
            return []
        names = sorted(action.arguments, key=lambda name: (name != self.main_argument, name))
        return [Part.of(name, action.arguments[name]) for name in names]

    @property
    def main_argument(self) -> str | None:
        """The one that a grant would bind, if it would not bind them all."""
        action = self.approval.action
        if isinstance(action, ConnectAction | RequestAction):
            return None
        name = MAIN_ARGUMENTS.get(action.tool, "")
        return name if name and isinstance(action.arguments.get(name), str) else None


async def waiting(caller: Caller, backing: Backing, task: TaskView | None = None) -> list[Held]:
    """The oldest `MOST_SHOWN` of one task, or of the caller's project."""
    return await as_seen_by(caller, backing, await backing.oversight.approvals(caller, task))


async def as_seen_by(caller: Caller, backing: Backing, approvals: Sequence[Approval]) -> list[Held]:
    # Ids begin with their time, so a newcomer goes last.
    shown = sorted(approvals, key=lambda approval: approval.id)[:MOST_SHOWN]
    tasks = {task: await backing.tasks.get(caller, task) for task in {approval.task for approval in shown}}
    clearance, may_answer = Clearance(backing.engine, backing.vault), "approve" in caller.scopes

    def obstacle_in(task: TaskView) -> str | None:
        if not may_answer:
            return _MAY_NOT_ANSWER
        try:
            clearance.approval(caller, task)
        except Forbidden as refusal:
            return f"You can only reject this: {refusal}."
        return None

    obstacles = {name: await asyncio.to_thread(obstacle_in, task) for name, task in tasks.items()}
    as_a_machine = None if caller.principal.kind == "person" else _NEEDS_A_PERSON
    return [
        Held(
            approval,
            task=tasks[approval.task] if "read" in caller.scopes else None,
            may_reject=may_answer,
            obstacle=obstacles[approval.task] or (as_a_machine if approval.approver == "human" else None),
        )
        for approval in shown
    ]
