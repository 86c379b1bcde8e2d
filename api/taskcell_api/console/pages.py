"""What every page is made with: its scope, its templates and its response."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from fastapi import Depends
from fastapi.requests import HTTPConnection
from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader

from taskcell.fleet.access.callers import Forbidden, Scope
from taskcell.proof.summary import templates
from taskcell_api.console.assets import asset_url
from taskcell_api.server.backing import Authenticated


def needs(*scopes: Scope) -> Any:
    """A route's or router's dependency. Any one of the scopes will do."""

    async def require(caller: Authenticated) -> None:
        if not set(scopes) & set(caller.scopes):
            raise Forbidden(
                f"this page needs the scope {' or '.join(scopes)}, and you have only "
                f"{', '.join(caller.scopes)}; ask an admin for a token that has it"
            )

    return Depends(require)


def render(request: HTTPConnection, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    """Blocks for as long as the page is large. `viewer` is the caller, or None before a sign-in."""
    page = (
        environment()
        .get_template(template)
        .render(
            viewer=getattr(request.state, "caller", None),
            csrf=getattr(request.state, "csrf", ""),
            path=request.url.path,
            now=datetime.now(UTC),
            **values,
        )
    )
    return HTMLResponse(page.encode(errors="replace"), status)


@cache
def environment() -> Environment:
    shared = templates()
    assert shared.loader
    console = shared.overlay(loader=ChoiceLoader([PackageLoader(__package__), shared.loader]))
    filters: dict[str, Callable[..., object]] = {"asset": asset_url, "web_url": _web_url}
    console.filters = shared.filters | filters
    return console


def _web_url(url: str) -> str:
    """For a link's target, where escaping does not stop `javascript:`."""
    try:
        return url if urlsplit(url).scheme in ("http", "https") else "#"
    except ValueError:
        return "#"
