"""The routes for approvals and for a task's policy."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Path

from taskcell.core.approvals import Approval, Resolution
from taskcell.fleet.access.clearance import Clearance
from taskcell_api.bodies import AnswerRequest, PolicyRequest
from taskcell_api.server.backing import ID, Authenticated, Backed, NamedTask
from taskcell_api.wire import ApprovalList, PolicyView

router = APIRouter()

ApprovalId = Annotated[str, Path(pattern=ID, description="A whole id")]


async def _clearance_of(backing: Backed) -> Clearance:
    return Clearance(backing.engine, backing.vault)


Cleared = Annotated[Clearance, Depends(_clearance_of)]


@router.get("/approvals")
async def list_approvals(caller: Authenticated, backing: Backed) -> ApprovalList:
    """The actions that wait for an answer, in all of the project's tasks."""
    return ApprovalList(approvals=tuple(await backing.oversight.approvals(caller)))


@router.get("/tasks/{task}/approvals")
async def list_task_approvals(view: NamedTask, caller: Authenticated, backing: Backed) -> ApprovalList:
    """The actions that wait for an answer in one task."""
    return ApprovalList(approvals=tuple(await backing.oversight.approvals(caller, view)))


@router.get("/approvals/{approval}")
async def get_approval(approval: ApprovalId, caller: Authenticated, backing: Backed) -> Approval:
    """One action, for as long as it waits."""
    return await backing.oversight.approval(caller, approval)


@router.post("/approvals/{approval}/answer")
async def answer_approval(
    approval: ApprovalId, answer: AnswerRequest, caller: Authenticated, backing: Backed, clearance: Cleared
) -> Resolution:
    """Allow the action once or for its task, or reject it. Returns when the decision is in the log."""
    pending = await backing.oversight.approval(caller, approval)
    if answer.choice != "reject":
        await asyncio.to_thread(clearance.approval, caller, await backing.tasks.get(caller, pending.task))
    return await backing.oversight.answer(answer.claimed_by(caller), pending, answer.choice, answer.channel)


@router.get("/tasks/{task}/policy")
async def get_policy(view: NamedTask, backing: Backed, submitted: bool = False) -> PolicyView:
    """The policy in force, or a finished task's last one. With `submitted`, version 1."""
    if submitted:
        return await backing.oversight.submitted_policy(view)
    return await backing.oversight.policy(view)


@router.put("/tasks/{task}/policy")
async def set_policy(
    view: NamedTask, change: PolicyRequest, caller: Authenticated, backing: Backed, clearance: Cleared
) -> PolicyView:
    """Replace a running task's policy. Returns when the new version is in the log and in force."""
    submitted = await backing.oversight.submitted_policy(view)
    await asyncio.to_thread(clearance.policy_change, caller, view, submitted.policy, change.policy)
    return await backing.oversight.set_policy(change.claimed_by(caller), view, change.policy, change.replaces)
