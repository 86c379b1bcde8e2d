"""The routes for projects, their secrets and their policies."""

from typing import Annotated

from fastapi import APIRouter, Path

from taskcell.fleet.access.destinations import Binding
from taskcell.fleet.access.policies import StoredPolicies
from taskcell.fleet.access.projects import Projects
from taskcell.fleet.access.secrets import Secrets, StoredSecret
from taskcell.fleet.access.views import NAME, SECRET_NAME
from taskcell.policy.operator import load_config
from taskcell_api.bodies import SecretRequest, StoredPolicyRequest
from taskcell_api.server.backing import Authenticated, Backed
from taskcell_api.server.routes.parameters import InProject, Limit, NameCursor
from taskcell_api.wire import (
    ProjectPage,
    ProjectSettings,
    ProjectView,
    SecretPage,
    SecretView,
    StoredPolicy,
    StoredPolicyPage,
)

router = APIRouter()

Named = Annotated[str, Path(pattern=NAME)]
SecretName = Annotated[str, Path(pattern=SECRET_NAME, description="The variable that it stands in for")]


@router.get("/projects")
def list_projects(
    caller: Authenticated, backing: Backed, cursor: NameCursor = None, limit: Limit = 50
) -> ProjectPage:
    """Every project for an admin, by name. For anyone else, their own."""
    projects = Projects(backing.engine)
    if caller.is_admin:
        return projects.page(cursor, limit)
    return ProjectPage(projects=(projects.get(caller.project),))


@router.get("/projects/{project}")
def get_project(project: Named, caller: Authenticated, backing: Backed) -> ProjectView:
    """Its quotas, and what its members may name."""
    return Projects(backing.engine).get(caller.project_named(project))


@router.put("/projects/{project}")
def put_project(project: Named, settings: ProjectSettings, backing: Backed) -> ProjectView:
    """Make a project, or replace all its settings."""
    return Projects(backing.engine).put(project, settings)


@router.get("/secrets")
def list_secrets(
    project: InProject, backing: Backed, cursor: NameCursor = None, limit: Limit = 50
) -> SecretPage:
    """Their names and hosts. No route gives a value back."""
    return Secrets(backing.engine, backing.vault).page(project, cursor, limit)


@router.put("/secrets/{secret}")
def put_secret(
    secret: SecretName, request: SecretRequest, project: InProject, caller: Authenticated, backing: Backed
) -> SecretView:
    """Store or replace a secret, with the hosts that it may go to."""
    stored = StoredSecret(request.value, Binding(request.hosts, request.plaintext))
    return Secrets(backing.engine, backing.vault).put(project, secret, stored, caller.principal)


@router.delete("/secrets/{secret}")
def remove_secret(secret: SecretName, project: InProject, backing: Backed) -> SecretView:
    """Erase a secret. An unfinished task keeps its copy until it ends."""
    return Secrets(backing.engine, backing.vault).remove(project, secret)


@router.get("/policies")
def list_stored_policies(
    project: InProject, backing: Backed, cursor: NameCursor = None, limit: Limit = 50
) -> StoredPolicyPage:
    """The policies that a submission can name, by name."""
    return StoredPolicies(backing.engine).page(project, cursor, limit)


@router.get("/policies/{policy}")
def get_stored_policy(policy: Named, project: InProject, backing: Backed) -> StoredPolicy:
    """One stored policy."""
    return StoredPolicies(backing.engine).get(project, policy)


@router.put("/policies/{policy}")
def put_stored_policy(
    policy: Named, request: StoredPolicyRequest, project: InProject, caller: Authenticated, backing: Backed
) -> StoredPolicy:
    """Store or replace a policy. It must be within the operator's ceiling."""
    load_config(backing.home).admit(request.policy, None)
    return StoredPolicies(backing.engine).put(project, policy, request.policy, caller.principal)


@router.delete("/policies/{policy}")
def remove_stored_policy(policy: Named, project: InProject, backing: Backed) -> StoredPolicy:
    """Remove a stored policy. Tasks that were submitted with it keep it."""
    return StoredPolicies(backing.engine).remove(project, policy)
