"""An action that waits for an answer, the answer, and what came of it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from taskcell.core.actions import Action
from taskcell.core.principal import Principal
from taskcell.core.value import Value

ApprovalOutcome = Literal["allowed-once", "rejected", "cancelled", "unavailable"]
Approver = Literal["any", "human"]
Choice = Literal["once", "task", "reject"]  # allow once, allow for this task, or reject
# submit-task's prompt, `taskcell approve`, the web console, or any other client
Channel = Literal["prompt", "cli", "console", "api"]


class Approval(Value):
    """A question. `action.describe()` is the whole of what an answer would allow."""

    id: str
    task: str
    run: str
    action: Action
    why: str  # the policy's reason for asking
    approver: Approver
    expires: datetime
    waiting: int = 1  # repeats of the action that wait on this one question


class Answer(Value):
    choice: Choice
    principal: Principal
    channel: Channel
    evidence: Annotated[str, Field(max_length=500)]  # what the principal's kind rests on, and no more


class Ruling(Value):
    """What an action that waited is told."""

    outcome: ApprovalOutcome
    why: str


class Resolution(Value):
    """How an approval ended. The verdict binds these."""

    approval: str
    summary: str  # the action, cut to a line
    action_sha256: str  # of the whole action, as JSON with sorted keys and no spaces
    outcome: ApprovalOutcome
    why: str
    answer: Answer | None = None  # None if time, the run's end or a policy version settled it
    policy_version: int  # in force when it was settled

    def describe(self) -> str:
        by = ""
        if answer := self.answer:
            by = f" ({answer.principal.name}, a {answer.principal.kind}, via {answer.channel})"
        return f"{self.outcome}, as {self.why}{by}: {self.summary}"
