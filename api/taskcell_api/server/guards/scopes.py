"""Which scope each route needs. A route that is not named here is an admin's."""

from fastapi.requests import HTTPConnection

from taskcell.fleet.access.callers import SCOPES, Forbidden, Scope
from taskcell_api.server.backing import Authenticated

PREFIX = "/v1"

_ANY: tuple[Scope, ...] = ("submit", "approve", "read")
# Any one of a key's scopes will do.
_ROUTES: dict[tuple[Scope, ...], tuple[str, ...]] = {
    _ANY: (
        "GET /openapi.json",
        "GET /server",
        "GET /caller",
        "GET /projects",
        "GET /projects/{project}",
        "POST /tokens",  # never more than its maker
        "POST /console-links",
        "DELETE /tokens/{token}",  # itself, or one that descends from it
    ),
    ("read",): (
        "GET /tasks",
        "GET /tasks/{task}",
        "GET /runs",
        "GET /tasks/{task}/runs",
        "GET /tasks/{task}/events",
        "GET /tasks/{task}/blobs/{digest}",
        "GET /tasks/{task}/bundle",
        "GET /tasks/{task}/acceptance",
        "GET /tasks/{task}/policy",
        "GET /search",
        "GET /images",
        "GET /images/{image}",
        "GET /sandboxes",
        "GET /sandboxes/{task}",
        "GET /key",
        "GET /keys",
        "GET /ssh-key",
        "GET /tokens",
        "GET /secrets",
        "GET /policies",
        "GET /policies/{policy}",
        "GET /metrics",
    ),
    ("read", "approve"): (
        "GET /approvals",
        "GET /approvals/{approval}",
        "GET /tasks/{task}/approvals",
    ),
    ("submit",): (
        "POST /tasks",
        "POST /batches",
        "POST /tasks/{task}/cancel",
        "POST /image-uploads",
        "GET /image-uploads/{digest}",
        "DELETE /images/{image}",  # its owner's, or any for an admin
        "POST /uploads",
        "GET /uploads",
        "GET /uploads/{digest}",
        "POST /sandboxes/{task}/pause",
        "POST /sandboxes/{task}/resume",
        "POST /sandboxes/{task}/close",
        "WEBSOCKET /tasks/{task}/visit",  # a visitor runs code in a guest, as a submitter does
        "WEBSOCKET /tasks/{task}/ssh",
    ),
    ("approve",): (
        "POST /approvals/{approval}/answer",
        "PUT /tasks/{task}/policy",
        "PUT /tasks/{task}/acceptance",
    ),
}
_OUTLASTING = ("POST /tokens", "POST /console-links")  # what a browser session could outlive itself by
_NEEDED = {route: scopes for scopes, routes in _ROUTES.items() for route in routes}


def scopes_for(method: str, path: str) -> tuple[Scope, ...]:
    return _NEEDED.get(f"{method.upper()} {path.removeprefix(PREFIX)}", SCOPES[-1:])


async def require_scope(request: HTTPConnection, caller: Authenticated) -> None:
    method, path = request.scope.get("method", "WEBSOCKET"), request.scope["route"].path.removeprefix(PREFIX)
    if caller.session and f"{method} {path}" in _OUTLASTING:
        raise Forbidden("a browser session makes no tokens or links; use the command line")
    needed = scopes_for(method, path)
    if not set(needed) & set(caller.scopes):
        raise Forbidden(
            f"this needs the scope {' or '.join(needed)}, and token {caller.token} has only "
            f"{', '.join(caller.scopes)}; ask an admin for one that has it"
        )
