"""A task's policy. Its two changes turn text into a policy, and leave the rest to the API's own route."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, Request, Response

from taskcell.core.errors import BadInput
from taskcell.fleet.access.callers import Caller, Forbidden
from taskcell.fleet.access.clearance import Clearance
from taskcell.fleet.views import PolicyView, State, TaskView
from taskcell.policy.network import MAX_RULES, NetworkRule
from taskcell.proof.summary.network import Denied, Network
from taskcell_api.bodies import PolicyRequest
from taskcell_api.console.pages import needs, render
from taskcell_api.console.run.reading import Read, Readings
from taskcell_api.policy_text import read_policy, suggested_rule, write_policy
from taskcell_api.server.backing import Authenticated, Backed, Backing, NamedTask
from taskcell_api.server.routes.oversight import Cleared, set_policy

_PATIENCE = 0.5  # seconds of reading a log, in one request

router = APIRouter(prefix="/console/tasks/{task}/policy", dependencies=[needs("read")])


@dataclass(frozen=True)
class Refusal:
    denied: Denied
    rule: NetworkRule | None  # that would allow it


@router.get("")
async def policy_page(
    request: Request,
    view: NamedTask,
    caller: Authenticated,
    backing: Backed,
    clearance: Cleared,
    readings: Read,
    editing: int | None = None,
) -> Response:
    """With `editing`, the version in a page's editor, it is only the part of that page that is live."""
    removed = any(run.id == view.run and run.removal for run in await backing.tasks.runs(view))
    current = await (backing.oversight.submitted_policy if removed else backing.oversight.policy)(view)
    page = await asyncio.to_thread(
        render,
        request,
        "policy.html" if editing is None else "policy_news.html",
        task=view,
        current=current,
        removed=removed,
        editing=current.version if editing is None else editing,
        text=await asyncio.to_thread(write_policy, current.policy) if editing is None else None,
        obstacle=await asyncio.to_thread(_obstacle, caller, view, clearance),
        refusals=await _refusals(view, backing, readings),
    )
    if view.state is State.FINISHED:
        page.headers["Live"] = "done"
    elif editing == 0 and view.state is State.RUNNING:  # the page was made while the task was queued
        page.headers["Live"] = "reload"
    return page


@router.post("", dependencies=[needs("approve")])
async def apply_policy(
    view: NamedTask,
    text: Annotated[str, Body()],
    replaces: Annotated[int, Body(ge=1)],
    caller: Authenticated,
    backing: Backed,
    clearance: Cleared,
) -> PolicyView:
    change = PolicyRequest(policy=await asyncio.to_thread(read_policy, text), replaces=replaces)
    return await set_policy(view, change, caller, backing, clearance)


@router.post("/rules", dependencies=[needs("approve")])
async def add_rule(
    view: NamedTask,
    rule: Annotated[NetworkRule, Body(embed=True)],
    caller: Authenticated,
    backing: Backed,
    clearance: Cleared,
) -> PolicyView:
    current = await backing.oversight.policy(view)
    rules = tuple(dict.fromkeys((*current.policy.network.rules, rule)))
    if len(rules) > MAX_RULES:
        raise BadInput(f"A policy has at most {MAX_RULES} network rules. Edit it to join some by a wildcard.")
    network = current.policy.network.model_copy(update={"rules": rules})
    policy = current.policy.model_copy(update={"network": network})
    change = PolicyRequest(policy=policy, replaces=current.version)
    return await set_policy(view, change, caller, backing, clearance)


def _obstacle(caller: Caller, task: TaskView, clearance: Clearance) -> str | None:
    if task.state is State.FINISHED:
        return "The task has finished, so its policy is final."
    if task.state is State.QUEUED:
        return "The task is queued. Its policy can change once it runs."
    if "approve" not in caller.scopes:
        return (
            "Changing a policy needs the scope approve, which you lack. Ask an admin for a token that has it."
        )
    try:
        clearance.approval(caller, task)
    except Forbidden as refusal:
        return f"A change counts as an approval, and {refusal}."
    return None


async def _refusals(task: TaskView, backing: Backing, readings: Readings) -> list[Refusal]:
    """In the order in which they happened, so that a new one moves no button."""
    network = Network()
    network.settle(task.result.denied if task.result else ())
    denied = network.denied
    for run in await backing.tasks.runs(task):
        if run.state is State.RUNNING:
            async with readings.of(run, _PATIENCE) as reading:
                denied |= reading.record.network.denied
    return [Refusal(each, suggested_rule(each.suggestion)) for each in denied.values()]
