"""Ends an event stream, a download, a visit or an SSH connection whose token has expired or been revoked."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taskcell.core.visits import Error, Frame
from taskcell.fleet.access.callers import Unauthenticated
from taskcell.fleet.errors import Unavailable
from taskcell_api.server.problems import problem

RECHECK_SECONDS = 5.0

_FAREWELL_SECONDS = 5.0  # for a client that has stopped reading
_POLICY_VIOLATION = 1008


async def while_authenticated(
    app: ASGIApp, scope: Scope, receive: Receive, send: Send, authenticate: Callable[[], Awaitable[object]]
) -> None:
    last_sent = ""
    refusal: Unauthenticated | None = None

    async def noting(message: Message) -> None:
        nonlocal last_sent
        last_sent = message["type"]
        await send(message)

    async def watch(deadline: asyncio.Timeout) -> None:
        nonlocal refusal
        refusal = await _until_refused(authenticate)
        deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            watching = asyncio.create_task(watch(deadline))
            try:
                await app(scope, receive, noting)
            finally:
                watching.cancel()
    except TimeoutError:
        if refusal is None:
            raise
        # An HTTP answer that has begun is left unfinished, so that no client takes it for whole.
        with suppress(OSError, RuntimeError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                if not last_sent:
                    await problem(401, str(refusal))(scope, receive, send)
                elif last_sent in ("websocket.accept", "websocket.send"):
                    await send(
                        {"type": "websocket.send", "bytes": Frame.of(Error(message=str(refusal))).encode()}
                    )
                    await send({"type": "websocket.close", "code": _POLICY_VIOLATION})


async def _until_refused(authenticate: Callable[[], Awaitable[object]]) -> Unauthenticated:
    while True:
        await asyncio.sleep(RECHECK_SECONDS)
        try:
            await authenticate()
        except Unauthenticated as refusal:
            return refusal
        except (SQLAlchemyError, Unavailable):
            continue  # nobody can revoke a token while the database is away
