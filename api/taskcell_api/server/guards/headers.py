"""The headers by which every answer tells a browser what it may not do with it."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_NOTHING = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'"
_PAGES = (
    f"{_NOTHING}; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'"
)
_DATA = f"{_NOTHING}; sandbox"  # a guest may have written it
_ALWAYS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, a browser sends `Origin: null` to its own site
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def in_console(scope: Scope) -> bool:
    path: str = scope["path"]
    return path.startswith("/console/")


def secure(headers: MutableHeaders, scope: Scope) -> None:
    headers["Content-Security-Policy"] = _PAGES if in_console(scope) else _DATA
    for name, value in _ALWAYS.items():
        headers.setdefault(name, value)


class SecurityHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                secure(MutableHeaders(scope=message), scope)
            await send(message)

        await self._app(scope, receive, send_secured)
