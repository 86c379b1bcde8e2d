"""The form for a new task. What it sends goes through the API's own route once it has been parsed."""

import asyncio
import secrets
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from taskcell.core.errors import TaskcellError
from taskcell.core.providers import DEFAULT_MODEL, PROVIDERS
from taskcell.core.remote import TOKEN_VARIABLES, is_upload
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.access.policies import MAX_POLICIES, StoredPolicies
from taskcell.fleet.access.secrets import MAX_SECRETS, Secrets
from taskcell.fleet.images.names import MAX_NAMES, ImageNames
from taskcell.fleet.operations.listing import Listing
from taskcell_api.console.pages import needs, render
from taskcell_api.console.task_form import LABELS, TaskForm, in_the_forms_words
from taskcell_api.server.backing import Authenticated, Backed, Backing
from taskcell_api.server.routes.submissions import submit_task

router = APIRouter(dependencies=[needs("submit")])

_MOST_REPOSITORIES = 20


@dataclass(frozen=True)
class Offer:
    """What the project has, by name. The API shows these only to someone who may read."""

    repositories: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    policies: tuple[str, ...] = ()
    stored: tuple[str, ...] = ()  # secrets


@router.get("/console/new")
async def new_task_page(request: Request, caller: Authenticated, backing: Backed) -> Response:
    may_read = "read" in caller.scopes
    return render(
        request,
        "new_task.html",
        offer=await asyncio.to_thread(_offer, backing, caller.project) if may_read else Offer(),
        carried=tuple(caller.carried),
        own_machine=_is_owner(caller, backing),
        nonce=secrets.token_hex(16),
        labels=LABELS,
        providers=tuple(PROVIDERS.values()),
        default_model=DEFAULT_MODEL,
        forge_tokens=list(TOKEN_VARIABLES.values()),
    )


@router.post("/console/new", status_code=201)
async def submit_form(form: TaskForm, caller: Authenticated, backing: Backed) -> dict[str, str]:
    try:
        submission = form.submission(own_machine=_is_owner(caller, backing))
        task = await submit_task(submission, caller, backing, form.idempotency_key)
    except TaskcellError as error:
        error.args = (in_the_forms_words(str(error)),)
        raise
    return {"id": task.id}


def _is_owner(caller: Caller, backing: Backing) -> bool:
    return backing.alone and caller.token is None


def _offer(backing: Backing, project: str) -> Offer:
    engine = backing.engine
    repositories = [each for each in Listing(engine).recent(project).repositories if not is_upload(each)]
    return Offer(
        repositories=tuple(repositories[:_MOST_REPOSITORIES]),
        images=tuple(each.name for each in ImageNames(engine).page(project, None, MAX_NAMES).images),
        policies=tuple(
            each.name for each in StoredPolicies(engine).page(project, None, MAX_POLICIES).policies
        ),
        stored=tuple(
            each.name for each in Secrets(engine, backing.vault).page(project, None, MAX_SECRETS).secrets
        ),
    )
