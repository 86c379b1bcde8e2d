"""What a follow-up takes from its parent's record. Clients import this, so it needs no database."""

from collections.abc import Iterable

from taskcell.core.errors import BadInput, Conflict
from taskcell.core.lineage import Parent
from taskcell.core.remote import is_upload, is_url
from taskcell.fleet.access.views import StoredPolicy
from taskcell.fleet.views import TaskView
from taskcell.policy.document import Policy

_NOT_INHERITED = {"prompt", "attempts", "sandbox", "parent", "target"}
# A replay is a report on its parent. The checks play no part in it, since the prompts are recorded.
_NOT_REPLAYED = {"check", "junit", "known_failure", "reruns", "deliver", "draft"}


def recorded_run(task: TaskView) -> str:
    """The run whose log has the task's conversation. Raises `Conflict` if nothing can follow the task."""
    if task.result is None:
        why = f"is still {task.state}; `taskcell wait {task.id}` waits for its end"
    elif task.spec.reprove:
        why = "only checked a branch, with no agent; name the task that made the branch"
    elif task.spec.is_replay and task.spec.parent:
        why = f"is a replay; name task {task.spec.parent.task}, which it replays"
    elif task.spec.build:
        why = "built an image; to change that, edit its recipe and run `taskcell image build` again"
    elif not task.base.repository:
        why = "was a sandbox with no repository, so there is no base to start from; submit a new task"
    elif task.spec.attempts > 1 and task.result.chosen is None:
        why = "chose none of its attempts, so it has no work to follow; submit it again"
    else:
        return task.result.chosen or task.run
    raise Conflict(f"task {task.id} {why}")


def branch_of(task: TaskView) -> str:
    return task.base.branch_for(task.id)


def delivered_commit(task: TaskView) -> str | None:
    """Where the task left its branch, as far as the records know."""
    if task.result and (task.result.branch or (task.accepted and task.accepted.branch)):
        return task.result.commit
    return task.base.lineage.onto if task.base.lineage else None


def inherited_fields(task: TaskView, parent: Parent, *, report: bool | None = None) -> dict[str, object]:
    """A follow-up's spec, but for its prompt. `report` is for one that differs in that from its parent."""
    recorded_run(task)
    spec, base = task.spec, task.base
    left_out = _NOT_INHERITED | ({"timeout"} if spec.sandbox else set())
    left_out |= {"cache"} if spec.cache == "refresh" else set()
    fields: dict[str, object] = {"parent": parent, "ref": base.commit}
    if is_upload(base.repository) and base.checkout:  # the fleet may have dropped the upload by now
        fields["repo"] = base.checkout
    if parent.kind == "replay":
        fields |= {"prompt": spec.prompt, "report": True, "ignore_project_file": True}
        left_out |= _NOT_REPLAYED
    else:
        fields["report"] = spec.report if report is None else report
        opens_pull = spec.deliver == "pr" or (is_url(spec.repo or "") and spec.deliver is None)
        if opens_pull and (target := base.target or spec.target or base.branch):
            fields["target"] = target
    return spec.model_dump(exclude=left_out, exclude_none=True) | fields


def require_inheritable(task: TaskView, policy: Policy, heir: str) -> None:
    """Of a policy that no admin stored. It would get whatever secrets the heir has, or may borrow."""
    if policy.credentials and heir != task.principal.name:
        raise BadInput(
            f"the policy of task {task.id} is {task.principal.name}'s, and would send your "
            f"{policy.credentials[0]} to hosts of their choosing; read it with `taskcell policy show "
            f"{task.id}`, and give a policy yourself with --policy"
        )


def stored_name(admitted: Policy, stored: Iterable[StoredPolicy]) -> str | None:
    """Of the policy that a task was submitted under. Admission adds the budgets that it does not set."""
    for each in stored:
        limits = admitted.limits.model_copy(update=each.policy.limits.model_dump(exclude_none=True))
        if each.policy.model_copy(update={"limits": limits}) == admitted:
            return each.name
    return None
