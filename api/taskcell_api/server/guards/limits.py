"""Refuses a large body before it is in memory."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taskcell.core.units import MIB, format_size

MAX_BODY = 4 * MIB

_STREAMED = ("/v1/uploads", "/v1/image-uploads")  # these go to the disk as they come, under their own limits


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            _check(int(Headers(scope=scope).get("content-length", 0)))
            message = await receive()
            received += len(message.get("body", b""))  # a chunked body declares no length
            _check(received)
            return message

        limited = scope["type"] == "http" and scope["path"] not in _STREAMED
        await self._app(scope, receive_within_limit if limited else receive, send)


def _check(size: int) -> None:
    if size > MAX_BODY:
        raise HTTPException(413, f"the request is larger than {format_size(MAX_BODY)}; shorten the task")
