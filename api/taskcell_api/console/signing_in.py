"""Into the console and out of it. The gate has checked the link, the token or the cookie by now."""

import re
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import RedirectResponse

from taskcell.core.errors import BadInput
from taskcell.fleet.access.browser_sessions import KEYLESS_SECONDS, SESSION_SECONDS, BrowserSessions, Place
from taskcell_api.bodies import ORIGIN
from taskcell_api.server.backing import Authenticated, Backed
from taskcell_api.server.guards.browsers import CONSOLE, ENTRANCE, loopback_origin, set_cookie

SIGNPOSTS = ("/", "/console")  # they need no sign-in

router = APIRouter()


async def lead_to_console() -> Response:
    return RedirectResponse(CONSOLE, 303)


for path in SIGNPOSTS:
    router.get(path)(lead_to_console)


@router.get(ENTRANCE)
def enter(code: str, request: Request, caller: Authenticated, backing: Backed) -> Response:
    if caller.session is None:
        raise BadInput("a link is opened without a token; leave out the Authorization header")
    secret = BrowserSessions(backing.engine, backing.vault).redeem(code, SESSION_SECONDS)
    response = RedirectResponse(CONSOLE, 303)
    set_cookie(response, request.state.place, secret, SESSION_SECONDS)
    return response


@router.post("/console/sign-in")
def sign_in(
    request: Request, caller: Authenticated, backing: Backed, origin: Annotated[str, Header()] = ""
) -> Response:
    """The token comes as any other does, in a header that no other site's page can send."""
    if caller.token is None or caller.session or loopback_origin(request) or not re.match(ORIGIN, origin):
        raise BadInput("only a fleet's sign-in page takes a token; run `taskcell console` instead")
    sessions, place = BrowserSessions(backing.engine, backing.vault), Place(origin, loopback=False)
    secret = sessions.redeem(sessions.invite(caller, place, {}, None), KEYLESS_SECONDS)
    response = Response(status_code=204)
    set_cookie(response, place, secret, KEYLESS_SECONDS)
    return response


@router.post("/console/sign-out")
def sign_out(request: Request, caller: Authenticated, backing: Backed) -> Response:
    response = Response(status_code=204)
    if caller.session is not None:
        BrowserSessions(backing.engine, backing.vault).end(caller.session)
        set_cookie(response, request.state.place, "", 0)
    return response
