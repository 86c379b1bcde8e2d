"""What the API can do about a task while it runs: answer its approvals, and read or change its policy."""

import asyncio
from collections.abc import Sequence

from taskcell.core.approvals import Answer, Approval, Channel, Choice, Resolution
from taskcell.core.errors import Conflict, NotFound
from taskcell.core.events import event_of
from taskcell.core.events.approval import ApprovalDecided, PolicyChanged
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.control import Control
from taskcell.fleet.errors import Unavailable
from taskcell.fleet.operations.tasks import Tasks
from taskcell.fleet.records import Records
from taskcell.fleet.views import PolicyView, State, TaskView
from taskcell.policy.document import Policy
from taskcell.run.oversight.amendments import require_version

_AT_ONCE = 32  # runs that one request asks


class Oversight:
    def __init__(self, records: Records, tasks: Tasks, control: Control) -> None:
        self._records = records
        self._tasks = tasks
        self._control = control

    async def approvals(self, caller: Caller, task: TaskView | None = None) -> list[Approval]:
        """Those that wait for an answer, in one task or in the caller's whole project. Oldest first."""
        if task is not None:
            answers = await asyncio.gather(*map(self._control.approvals, await self._tasks.under_way(task)))
            return [approval for answer in answers for approval in answer]
        return (await self.survey(caller.project))[0]

    async def approval(self, caller: Caller, approval: str) -> Approval:
        """By its whole id only: a prefix could come to fit an action that nobody has read."""
        waiting, trouble = await self.survey(caller.project)
        if pending := next((pending for pending in waiting if pending.id == approval), None):
            return pending
        if trouble:
            raise trouble  # it may be waiting there
        raise NotFound(
            f"no approval {approval} is waiting: it was answered, it ran out of time, or that is not its id; "
            "`taskcell approvals` shows those that are"
        )

    async def answer(self, caller: Caller, pending: Approval, choice: Choice, channel: Channel) -> Resolution:
        answer = Answer(choice=choice, principal=caller.principal, channel=channel, evidence=caller.evidence)
        return await self._control.answer(pending.run, pending.id, answer)

    async def resolution(self, task: TaskView, approval: str) -> Resolution | None:
        """How an approval ended, if a log that the task still has says so. It may read them all."""
        for run in await self._tasks.runs(task):
            if run.removal or run.state is State.QUEUED:
                continue
            async for batch in self._tasks.entries_of(run.id, run.state, 0, follow=False):
                for event in (event_of(entry) for entry in batch if entry.type == ApprovalDecided.type):
                    if isinstance(event, ApprovalDecided) and event.resolution.approval == approval:
                        return event.resolution
        return None

    async def policy(self, task: TaskView) -> PolicyView:
        """The version in force, or the last one of a run that has ended."""
        for run in await self._tasks.under_way(task):
            if live := await self._control.policy(run):
                return live
        version, policy = 1, await asyncio.to_thread(self._records.policy, task.id)
        async for batch in self._tasks.entries(task, 0, follow=False):
            for entry in batch:
                if entry.type == PolicyChanged.type and isinstance(change := event_of(entry), PolicyChanged):
                    version, policy = change.version, Policy.model_validate(change.policy)
        return PolicyView(task=task.id, version=version, policy=policy)

    async def submitted_policy(self, task: TaskView) -> PolicyView:
        policy = await asyncio.to_thread(self._records.policy, task.id)
        return PolicyView(task=task.id, version=1, policy=policy)

    async def set_policy(
        self, caller: Caller, task: TaskView, policy: Policy, replaces: int | None = None
    ) -> PolicyView:
        """Each version is an entry in a run's log, so only a task that has an open log can take one."""
        if task.state is State.FINISHED:
            raise Conflict(f"task {task.id} has finished, so its policy is final; submit it again")
        policy = self._tasks.admitted(policy, task.spec)
        if task.spec.attempts == 1:
            return await self._control.set_policy(task.run, policy, caller.principal, replaces)
        if replaces is not None:  # each attempt counts its own versions, so ask the one that was read
            require_version((await self.policy(task)).version, replaces)
        # Once one run has it, so do the records, and an attempt that starts after that starts with it.
        answers: dict[str, PolicyView | BaseException] = {}
        while due := [run for run in await self._tasks.under_way(task) if run not in answers]:
            changes = (self._control.set_policy(run, policy, caller.principal) for run in due)
            answers |= zip(due, await asyncio.gather(*changes, return_exceptions=True), strict=True)
            if not any(isinstance(answer, PolicyView) for answer in answers.values()):
                break
        # A conflict is an attempt that has just ended, which matters only if no other took the change.
        first = min(answers.values(), key=lambda it: (isinstance(it, Conflict), isinstance(it, PolicyView)))
        if isinstance(first, BaseException):
            raise first
        return first

    async def survey(self, project: str) -> tuple[list[Approval], Unavailable | None]:
        """What waits on the hosts that answer, and why one did not. A silent host hides no other's."""
        turns, trouble = asyncio.Semaphore(_AT_ONCE), None

        async def ask(run: str) -> Sequence[Approval]:
            nonlocal trouble
            try:
                async with turns:
                    return await self._control.approvals(run)
            except Unavailable as error:
                trouble = error
                return ()

        runs = await asyncio.to_thread(self._records.runs, State.RUNNING, project=project)
        answers = await asyncio.gather(*map(ask, runs))
        return [approval for answer in answers for approval in answer], trouble
