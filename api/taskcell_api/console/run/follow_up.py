"""Resumes or forks a task from its page. The browser has only the prompt, so the spec is made here."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import ConfigDict, Field, SecretStr

from taskcell.core.documents import from_flags
from taskcell.core.lineage import Parent
from taskcell.core.providers import Model
from taskcell.core.task import Prompt, TaskSpec
from taskcell.core.value import Value
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.access.policies import MAX_POLICIES, StoredPolicies
from taskcell.fleet.operations.parentage import inherited_fields, require_inheritable, stored_name
from taskcell.fleet.views import TaskView
from taskcell_api.bodies import Submission
from taskcell_api.console.pages import needs
from taskcell_api.server.backing import Authenticated, Backed, Backing, NamedTask
from taskcell_api.server.routes.submissions import submit_task

router = APIRouter(dependencies=[needs("submit"), needs("read")])


class FollowUpForm(Value):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=False)

    kind: Literal["resume", "fork"]
    prompt: Prompt
    key: SecretStr = SecretStr("")  # the model's, if the session has none
    once: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]  # the idempotency key


def key_to_type(caller: Caller, task: TaskView) -> str | None:
    """The name of the model key that a follow-up needs and the session lacks."""
    needed = task.spec.needs_key or task.spec.sandbox  # a sandbox is followed by an agent
    name = Model.parse(task.spec.model).provider.key_variable
    return name if needed and name not in caller.carried else None


@router.post("/console/tasks/{task}/follow-up", status_code=201)
async def follow_up(view: NamedTask, form: FollowUpForm, caller: Authenticated, backing: Backed) -> TaskView:
    inherited = inherited_fields(view, Parent(kind=form.kind, task=view.id))
    # An upload stays the repository: the path of the submitter's clone means nothing to this server.
    spec = from_flags(TaskSpec, {**inherited, "repo": view.spec.repo, "prompt": form.prompt})
    typed = dict.fromkeys(spec.model_keys if form.key else (), form.key)
    fields = {"spec": spec, "credentials": typed, **await _policy_of(view, caller, backing)}
    return await submit_task(from_flags(Submission, fields), caller, backing, form.once)


async def _policy_of(task: TaskView, caller: Caller, backing: Backing) -> Mapping[str, object]:
    """As it was submitted: what a person allowed for that task was allowed for that task alone."""
    policy = (await backing.oversight.submitted_policy(task)).policy
    stored = await asyncio.to_thread(StoredPolicies(backing.engine).page, task.project, None, MAX_POLICIES)
    if name := stored_name(policy, stored.policies):
        return {"stored_policy": name}
    require_inheritable(task, policy, caller.principal.name)
    return {"policy": policy}
