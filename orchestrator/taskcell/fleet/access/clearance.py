"""Whether a project lets a caller do this, beyond having the scope for it. Each method blocks."""

from collections.abc import Collection, Mapping

from pydantic import SecretStr
from sqlalchemy import Engine

from taskcell.core.remote import TOKEN_VARIABLES, Remote
from taskcell.core.task import TaskSpec
from taskcell.fleet.access.callers import Caller, Forbidden
from taskcell.fleet.access.destinations import of_forge, of_policy
from taskcell.fleet.access.lending import OWN_OR_STORED
from taskcell.fleet.access.naming import (
    require_listed_services,
    require_listed_task,
    require_no_settings,
    require_no_wider,
    unlisted_services,
)
from taskcell.fleet.access.projects import Projects
from taskcell.fleet.access.secrets import Secrets
from taskcell.fleet.access.tokens import Tokens
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.access.views import ProjectView
from taskcell.fleet.views import TaskView
from taskcell.policy.document import Policy


def clear_submission(
    project: ProjectView | None, spec: TaskSpec, own_policy: Policy | None, settings: Mapping[str, str] | None
) -> None:
    """`project` is None for an admin. `own_policy` is None where the task names one that an admin stored."""
    if project is None:
        return
    require_no_settings(settings)
    require_listed_task(project, spec)
    if own_policy is None:
        return
    if project.settings.stored_policies_only:
        raise Forbidden(
            f"project {project.name} runs tasks only under its stored policies; "
            "name one of those that `taskcell policy list` shows"
        )
    require_listed_services(project, own_policy)


class Clearance:
    def __init__(self, engine: Engine, vault: Vault) -> None:
        self._projects = Projects(engine)
        self._secrets = Secrets(engine, vault)
        self._tokens = Tokens(engine)

    def approval(self, caller: Caller, task: TaskView) -> None:
        """Binds admins too. Tokens are followed both ways, so it matters not which one made the other."""
        if not self._projects.get(task.project).settings.separate_approver:
            return
        submitters = self._tokens.members_behind(task.project, task.principal.name)
        if both := sorted(submitters & {caller.principal.name, *caller.makers}):
            raise Forbidden(
                f"project {task.project} keeps submitters from approving their own tasks, and {both[0]} is "
                f"behind both task {task.id} and this request; ask someone whose token {both[0]} did not make"
            )

    def policy_change(self, caller: Caller, task: TaskView, submitted: Policy, new: Policy) -> None:
        """Any change is an approval: whether it only narrows depends on a version that may be stale."""
        self.approval(caller, task)
        project, loans = self._projects.get(task.project), self._secrets.loans(task.id)
        if not caller.is_admin:
            require_listed_services(project, new, submitted.network.rules)
        for name, binding in loans.items():
            if why := binding.refusal(name, of_policy(new, name)):
                raise Forbidden(f"{why}; keep its hosts within those")
        if caller.is_admin:
            return
        for name in new.credentials:
            if name in loans and name in TOKEN_VARIABLES.values():
                require_no_wider(submitted, new, f"the stored {name}")
            moved = set(of_policy(new, name)) - set(of_policy(submitted, name))
            if moved and name not in loans and caller.principal.name != task.principal.name:
                raise Forbidden(
                    f"{name} is {task.principal.name}'s own, so only they can give it other hosts"
                )
        for service in unlisted_services(project, new):
            require_no_wider(submitted, new, f"the service {service}")

    def acceptance(
        self,
        caller: Caller,
        task: TaskView,
        credentials: Mapping[str, SecretStr],
        settings: Mapping[str, str] | None,
    ) -> Mapping[str, SecretStr]:
        """The credentials to deliver with: the caller's own, or else the stored token of the task's forge."""
        self.approval(caller, task)
        if not caller.is_admin:
            require_no_settings(settings)
        if task.base.forge is None:
            return credentials
        wanted = lacking([TOKEN_VARIABLES[task.base.forge.kind]], credentials)
        for name, secret in self._secrets.open(task.project, wanted).items():
            if why := secret.binding.refusal(name, of_forge(Remote.parse(task.base.repository))):
                raise Forbidden(f"{why}; {OWN_OR_STORED}")
            credentials = {**credentials, name: secret.value}
        return credentials


def lacking(names: Collection[str], credentials: Mapping[str, SecretStr]) -> list[str]:
    """An empty value counts as none."""
    return [name for name in names if name not in credentials or not credentials[name].get_secret_value()]
