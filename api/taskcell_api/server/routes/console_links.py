"""The route that makes a link to the console."""

import asyncio
from datetime import UTC, datetime, timedelta

from fastapi import APIRouter, Request

from taskcell.core.errors import BadInput
from taskcell.fleet.access.browser_sessions import LINK_SECONDS, BrowserSessions, Place
from taskcell.fleet.access.naming import require_no_settings
from taskcell_api.bodies import ConsoleLinkRequest
from taskcell_api.server.backing import Authenticated, Backed
from taskcell_api.server.guards.browsers import ENTRANCE
from taskcell_api.wire import ConsoleLink

router = APIRouter()


@router.post("/console-links", status_code=201)
async def create_console_link(
    wanted: ConsoleLinkRequest, request: Request, caller: Authenticated, backing: Backed
) -> ConsoleLink:
    """A link that signs one browser in as the caller. The session's requests get these credentials."""
    if not caller.is_admin:
        require_no_settings(wanted.settings)
    if wanted.origin is None:
        if backing.open_console_port is None or not hasattr(request.state, "peer_uid"):
            raise BadInput("origin: give the address at which a browser reaches this server")
        place = Place(await backing.open_console_port(request.app, wanted.port), loopback=True)
    elif caller.token is None or wanted.port is not None:
        raise BadInput("a link with an origin needs a token, and takes no port; leave the origin out")
    else:
        place = Place(wanted.origin, loopback=False)
    if wanted.attended:
        caller = caller.at_prompt("a person was at its terminal")
    credentials = wanted.credentials if {"submit", "approve"} & set(caller.scopes) else {}
    expires = datetime.now(UTC) + timedelta(seconds=LINK_SECONDS)
    sessions = BrowserSessions(backing.engine, backing.vault)
    code = await asyncio.to_thread(sessions.invite, caller, place, credentials, wanted.settings)
    return ConsoleLink(
        url=f"{place.origin}{ENTRANCE}?code={code}",
        expires=expires,
        principal=caller.principal,
        carries=tuple(credentials),
    )
