"""Recognises a browser by its cookie or its link, and refuses what another site's page has it send.

An origin is compared with the one that the session was made for, never with a header that a proxy may have
rewritten. So it works behind one that ends TLS, with nothing to configure.
"""

import asyncio
import hmac

from fastapi import Response
from fastapi.requests import HTTPConnection

from taskcell.fleet.access.browser_sessions import BrowserSessions, Place, Proof
from taskcell.fleet.access.callers import Caller, Forbidden, Unauthenticated
from taskcell_api.server.backing import Backing

CONSOLE = "/console/"
ENTRANCE = "/console/enter"

_COOKIE = "taskcell"
_SECURE_COOKIE = "__Host-taskcell"  # which no other host, and no page over plain http, can set
_FOREIGN = "another site's page made this request, so it is refused"


def loopback_origin(request: HTTPConnection) -> str | None:
    """Of the local server's console port, if the request came through that."""
    return getattr(request.state, "loopback", None)


def presented(request: HTTPConnection) -> tuple[Proof, str] | None:
    """A request with a token is never a session's."""
    if "authorization" in request.headers:
        return None
    if request.scope["path"] == ENTRANCE:
        return "link", request.query_params.get("code", "")
    loopback = loopback_origin(request)
    names = [_cookie_name(Place(loopback, loopback=True))] if loopback else [_SECURE_COOKIE, _COOKIE]
    return next((("cookie", request.cookies[name]) for name in names if name in request.cookies), None)


async def authenticate(backing: Backing, request: HTTPConnection) -> Caller:
    """For a session, it also sets `state.place` and `state.csrf`."""
    if (found := presented(request)) is None:
        if "x-csrf-token" in request.headers and "authorization" not in request.headers:
            raise Unauthenticated("you are signed out; reload the page to sign in again")
        return await backing.authenticate(request)
    proof, secret = found
    sessions = BrowserSessions(backing.engine, backing.vault)
    caller, place = await asyncio.to_thread(sessions.authenticate, proof, secret)
    if loopback_origin(request) != (place.origin if place.loopback else None):
        raise Unauthenticated("this session was made for another address; run `taskcell console` again")
    if proof == "link":
        # Or a page could sign its visitor in as its author, and read whatever they then submit.
        if _is_foreign(request, place):
            raise Forbidden(f"{_FOREIGN}. If the link is your own, paste it into the address bar")
    elif request.cookies.get(_cookie_name(place)) != secret:  # a sibling host can plant the plain name
        raise Unauthenticated("this cookie is not the one that the console set; sign in again")
    else:
        request.state.csrf = hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()
        _require_own_page(request, place)
    request.state.place = place
    return caller


def set_cookie(response: Response, place: Place, secret: str, seconds: int) -> None:
    """With no seconds left, the browser drops it."""
    response.set_cookie(
        _cookie_name(place),
        secret,
        max_age=seconds,
        secure=place.origin.startswith("https:"),
        httponly=True,
        samesite="strict" if place.loopback else "lax",  # a message may link to a fleet's approval
    )


def _cookie_name(place: Place) -> str:
    if place.loopback:  # cookies know no ports, and a user may have several homes
        return f"{_COOKIE}-{place.origin.rpartition(':')[2]}"
    return _SECURE_COOKIE if place.origin.startswith("https:") else _COOKIE


def _require_own_page(request: HTTPConnection, place: Place) -> None:
    if request.scope["type"] == "websocket" and "origin" not in request.headers:
        raise Forbidden(
            "a WebSocket with a cookie must come from the console's own page; send a token instead"
        )
    if _is_foreign(request, place) and not _follows_a_link(request, place):
        raise Forbidden(f"{_FOREIGN}; open {place.origin}{CONSOLE} yourself")
    sent = request.headers.get("x-csrf-token", "").encode()
    if request.scope.get("method", "GET") != "GET" and not hmac.compare_digest(
        sent, request.state.csrf.encode()
    ):
        raise Forbidden("this request lacks its session's X-CSRF-Token; reload the page, and try again")


def _is_foreign(request: HTTPConnection, place: Place) -> bool:
    """Another port of the same host is `same-site`, and is foreign. `none` is the address bar."""
    site = request.headers.get("sec-fetch-site", "none")
    return site not in ("same-origin", "none") or request.headers.get("origin", place.origin) != place.origin


def _follows_a_link(request: HTTPConnection, place: Place) -> bool:
    """To a whole page in its own window, where whoever linked can neither read it nor cover it."""
    return (
        not place.loopback
        and request.scope.get("method") == "GET"
        and request.scope["path"].startswith(CONSOLE)
        and request.headers.get("sec-fetch-dest") == "document"
    )
