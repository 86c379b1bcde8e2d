"""The questions that one run has open, and the actions that wait on them.

Repeats of an action wait on one question. A question is shown once it is in the log, and its waiters move
once its resolution is. Everything that changes a question is one of the switch's `Steps`, so of two answers,
or of an answer and the deadline, the first decides.
"""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from taskcell.core.actions import Action
from taskcell.core.approvals import Answer, Approval, ApprovalOutcome, Choice, Resolution, Ruling
from taskcell.core.errors import BadInput, Conflict, NotFound
from taskcell.core.events.approval import AnswerRefused, ApprovalAsked, ApprovalDecided, ApprovalUnavailable
from taskcell.core.ids import new_id
from taskcell.core.journal import Journal
from taskcell.core.text import one_line
from taskcell.core.units import KIB, format_duration, format_size
from taskcell.policy.rules import Decision
from taskcell.proof.encoding import encode_json
from taskcell.run.oversight.steps import Steps

MAX_PENDING = 32
MAX_SHOWN = 64 * KIB  # of an action's description
MAX_ASKED = 10_000  # in a run
MAX_UNANSWERED = 200  # in a run: these cost a guest nothing, since no answer sets their pace
_LOGGED_REFUSALS = 100  # of each kind

_MEANINGS: Mapping[Choice, tuple[ApprovalOutcome, str]] = {
    "once": ("allowed-once", "the answer was to allow it once"),
    "task": ("allowed-once", "the answer was to allow it for this task"),
    "reject": ("rejected", "the answer was no"),
}


@dataclass(eq=False)
class _Question:
    approval: Approval
    digest: str
    # In order of arrival. None tells a waiter to consult the policy again.
    waiters: list[asyncio.Future[Ruling | None]] = field(default_factory=list)
    deadline: asyncio.TimerHandle | None = None  # set once the question is in the log

    @property
    def waiting(self) -> list[asyncio.Future[Ruling | None]]:
        return [waiter for waiter in self.waiters if not waiter.done()]


class Approvals:
    """`check`, `settle`, `answering` and `withdraw_unasked` are for use inside a step."""

    def __init__(
        self, task: str, run: str, journal: Journal, steps: Steps, version: Callable[[], int]
    ) -> None:
        self.resolutions: dict[str, Resolution] = {}
        self._task, self._run = task, run
        self._journal = journal
        self._steps = steps
        self._version = version
        self._open: dict[str, _Question] = {}  # by the action's digest
        self._unanswered = 0
        self._refused_answers = 0
        self._unavailable: set[ApprovalUnavailable] = set()

    @property
    def pending(self) -> tuple[Approval, ...]:
        return tuple(
            question.approval.model_copy(update={"waiting": len(question.waiting)})
            for question in self._open.values()
            if question.deadline
        )

    async def wait(self, action: Action, decision: Decision, seconds: float) -> Ruling | None:
        """None if the question ended with nothing for this waiter, as when another was allowed once."""
        digest = _digest(action)
        if (question := self._open.get(digest)) is None:
            approval = self._approval(action, decision, seconds)
            if why := self._why_full() or _why_not_whole(approval):
                return await self.decline(action, why)
            question = self._open[digest] = _Question(approval, digest)
            self._steps.start(lambda: self._ask(question, seconds))
        waiter: asyncio.Future[Ruling | None] = asyncio.get_running_loop().create_future()
        question.waiters.append(waiter)
        try:
            return await waiter
        finally:
            question.waiters.remove(waiter)
            if self._is_open(question) and not question.waiting:
                self._steps.start(lambda: self._abandon(question))

    async def decline(self, action: Action, why: str) -> Ruling:
        """Ask nobody."""
        event = ApprovalUnavailable(summary=_summary(action), why=why, policy_version=self._version())
        if event not in self._unavailable and len(self._unavailable) < _LOGGED_REFUSALS:
            self._unavailable.add(event)
            await self._journal.append(event)
        return Ruling(outcome="unavailable", why=why)

    async def check(self, approval_id: str, answer: Answer) -> Approval:
        """The pending approval, if this answer may decide it."""
        if resolution := self.resolutions.get(approval_id):
            raise Conflict(f"Approval {approval_id} is settled already: {resolution.describe()}")
        approval = next((approval for approval in self.pending if approval.id == approval_id), None)
        if approval is None:
            raise NotFound(f"There is no approval {one_line(approval_id, 40)}. See `taskcell approvals`.")
        if approval.approver == "human" and answer.principal.kind != "person" and answer.choice != "reject":
            self._refused_answers += 1
            if self._refused_answers <= _LOGGED_REFUSALS:
                await self._journal.append(AnswerRefused(approval=approval_id, answer=answer))
            raise BadInput(
                f"Only a person may allow approval {approval_id}, and this answer counts as a machine's. "
                "It still waits: answer at an interactive prompt, or with a person's token."
            )
        return approval

    async def settle(
        self, approval: Approval, outcome: ApprovalOutcome, why: str, *, again: bool = False
    ) -> None:
        """With no answer. `again` sends the waiters back to the policy, and not away."""
        async with self._settling(approval, outcome, why, None) as question:
            _release(question, None if again else Ruling(outcome=outcome, why=why))

    @asynccontextmanager
    async def answering(self, approval: Approval, answer: Answer) -> AsyncIterator[None]:
        """The body runs when the answer is durable, and before any waiter moves."""
        outcome, why = _MEANINGS[answer.choice]
        async with self._settling(approval, outcome, why, answer) as question:
            yield
            ruling = Ruling(outcome=outcome, why=why)
            if answer.choice != "once":
                _release(question, ruling)
            elif question.waiting:
                question.waiting[0].set_result(ruling)

    def withdraw_unasked(self) -> None:
        """Send the waiters of questions that are not in the log yet back to the policy."""
        for question in list(self._open.values()):
            if question.deadline is None:
                del self._open[question.digest]
                _release(question, None)

    async def _ask(self, question: _Question, seconds: float) -> None:
        if not self._is_open(question):
            return
        try:
            if question.waiting:
                await self._journal.append(
                    ApprovalAsked(approval=question.approval, policy_version=self._version())
                )
                question.deadline = asyncio.get_running_loop().call_later(
                    seconds, self._steps.start, lambda: self._expire(question, seconds)
                )
        finally:
            if question.deadline is None:
                del self._open[question.digest]
                _release(question, None)

    async def _expire(self, question: _Question, seconds: float) -> None:
        if self._is_open(question):
            self._unanswered += 1
            await self.settle(
                question.approval, "unavailable", f"nobody answered within {format_duration(seconds)}"
            )

    async def _abandon(self, question: _Question) -> None:
        if self._is_open(question) and not question.waiting:
            self._unanswered += 1
            await self.settle(question.approval, "cancelled", "nothing waits for it any more")

    @asynccontextmanager
    async def _settling(
        self, approval: Approval, outcome: ApprovalOutcome, why: str, answer: Answer | None
    ) -> AsyncIterator[_Question]:
        """Waiters that the body leaves, or all if the log fails, go back to the policy."""
        question = self._open.pop(_digest(approval.action))
        assert question.deadline is not None, "only a question that is in the log can be settled"
        question.deadline.cancel()
        resolution = Resolution(
            approval=approval.id,
            summary=_summary(approval.action),
            action_sha256=question.digest,
            outcome=outcome,
            why=why,
            answer=answer,
            policy_version=self._version(),
        )
        try:
            await self._journal.append(ApprovalDecided(resolution=resolution))
            self.resolutions[approval.id] = resolution
            yield question
        finally:
            _release(question, None)

    def _approval(self, action: Action, decision: Decision, seconds: float) -> Approval:
        return Approval(
            id=new_id(),
            task=self._task,
            run=self._run,
            action=action,
            why=decision.why,
            approver=decision.approver,
            expires=datetime.now(UTC) + timedelta(seconds=seconds),
        )

    def _why_full(self) -> str | None:
        if len(self._open) >= MAX_PENDING:
            return f"{MAX_PENDING} other approvals are waiting"
        if self._unanswered >= MAX_UNANSWERED:
            return f"{MAX_UNANSWERED} approvals of this run have gone unanswered"
        if len(self.resolutions) + len(self._open) >= MAX_ASKED:
            return f"this run has asked for {MAX_ASKED} approvals"
        return None

    def _is_open(self, question: _Question) -> bool:
        return self._open.get(question.digest) is question


def _why_not_whole(approval: Approval) -> str | None:
    """Nobody is asked about an action that they could not be shown exactly."""
    if len(approval.action.describe()) > MAX_SHOWN:
        return f"it is over {format_size(MAX_SHOWN)}, too large to show whole"
    logged = json.loads(encode_json(ApprovalAsked(approval=approval, policy_version=0)))
    if logged["approval"]["action"] != dict(approval.action):
        return "it holds text, numbers or nesting that the log cannot keep exactly"
    return None


def _release(question: _Question, ruling: Ruling | None) -> None:
    for waiter in question.waiting:
        waiter.set_result(ruling)


def _digest(action: Action) -> str:
    canonical = json.dumps(dict(action), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def _summary(action: Action) -> str:
    return one_line(action.describe())
