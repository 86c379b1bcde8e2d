"""The routes for tokens."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from taskcell.core.principal import Principal
from taskcell_api.bodies import TokenRequest
from taskcell_api.server.backing import ID, Authenticated, Backed
from taskcell_api.server.routes.parameters import CURSOR, InProject, Limit
from taskcell_api.wire import CallerView, IssuedToken, TokenList, TokenView

router = APIRouter()


@router.get("/caller")
async def describe_caller(caller: Authenticated) -> CallerView:
    """Whom the server takes this request to be from, and what they may do."""
    return CallerView(
        principal=caller.principal, project=caller.project, scopes=caller.scopes, token=caller.token
    )


@router.post("/tokens", status_code=201)
def create_token(
    wanted: TokenRequest, caller: Authenticated, backing: Backed, response: Response
) -> IssuedToken:
    """This answer is the only place where the token itself appears. It is never more than its maker."""
    response.headers["Cache-Control"] = "no-store"
    principal = Principal(name=wanted.name, kind=wanted.kind)
    return backing.tokens.create(
        wanted.claimed_by(caller), principal, wanted.expires, wanted.scopes, wanted.project
    )


@router.get("/tokens")
def list_tokens(
    project: InProject,
    backing: Backed,
    cursor: Annotated[str | None, Query(pattern=ID, description=CURSOR)] = None,
    limit: Limit = 50,
) -> TokenList:
    """The project's tokens, newest first, and how each was made."""
    return backing.tokens.page(project, cursor, limit)


@router.delete("/tokens/{token}")
def revoke_token(
    token: Annotated[str, Path(pattern=ID)], caller: Authenticated, backing: Backed
) -> TokenView:
    """Refuse the token from now on, and every token that was made with it. Their records stay."""
    return backing.tokens.revoke(caller, token)
