"""Completes the OpenAPI document with what FastAPI cannot see: tokens, scopes, problems and WebSockets."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIWebSocketRoute, iter_route_contexts

from taskcell_api.server.guards.scopes import PREFIX, scopes_for
from taskcell_api.server.problems import MEDIA_TYPE
from taskcell_api.wire import Problem

Json = dict[str, Any]

_SCHEME = "token"
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait", "schema": {"type": "integer"}}}
_REFUSALS: Json = {
    "401": {"description": "The token is missing, unknown, expired or revoked"},
    "403": {"description": "The token lacks the scope, or the project does not allow this"},
    "429": {"description": "Over a limit on requests, failures or queued tasks", "headers": _RETRY_AFTER},
    "503": {
        "description": "Something that the server needs is away. Safe to repeat",
        "headers": _RETRY_AFTER,
    },
    "default": {"description": "Any other problem. `detail` names the cause and the fix"},
}
_PROBLEM = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
_NOT_MODELS = {  # what each GET answers with, if not with a model
    "/key": "application/x-pem-file",
    "/keys": "application/x-pem-file",
    "/ssh-key": "text/plain",
    "/tasks/{task}/events": "text/event-stream",
    "/tasks/{task}/blobs/{digest}": "application/octet-stream",
    "/tasks/{task}/bundle": "application/octet-stream",
    "/tasks/{task}/acceptance": "application/json",
}


def describe(app: FastAPI, open_paths: frozenset[str]) -> Json:
    document = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    components = document["components"]
    components["securitySchemes"] = {
        _SCHEME: {"type": "http", "scheme": "bearer", "description": "From `taskcell token create`"}
    }
    components["responses"] = {status: refusal | _PROBLEM for status, refusal in _REFUSALS.items()}
    components["schemas"]["Problem"] = Problem.model_json_schema()
    for unused in ("HTTPValidationError", "ValidationError"):  # FastAPI's own errors, which never leave
        components["schemas"].pop(unused, None)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            operation["responses"].pop("422", None)
            if method == "get" and (media_type := _NOT_MODELS.get(path.removeprefix(PREFIX))):
                operation["responses"]["200"]["content"] = {media_type: {}}
            operation["security"] = [] if path in open_paths else _security(method, path)
            for status in ("default",) if path in open_paths else _REFUSALS:
                operation["responses"].setdefault(status, {"$ref": f"#/components/responses/{status}"})
    # OpenAPI has no words for these.
    document["x-websockets"] = {
        route.path: {"security": _security("WEBSOCKET", route.path)}
        for route in iter_route_contexts(app.routes)
        if route.path
        and route.path.startswith(PREFIX)
        and isinstance(route.original_route, APIWebSocketRoute)
    }
    return document


def _security(method: str, path: str) -> list[Json]:
    return [{_SCHEME: [scope]} for scope in scopes_for(method, path)]
