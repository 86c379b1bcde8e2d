"""Assembles the application. A request meets `gate`, `limits` and `scopes`, in that order, then its route."""

from functools import cache, partial
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI
from fastapi.responses import JSONResponse

from taskcell_api.console import assets, signing_in
from taskcell_api.console import routes as console
from taskcell_api.server.backing import Backing
from taskcell_api.server.description import Json, describe
from taskcell_api.server.guards import browsers
from taskcell_api.server.guards.gate import Gate
from taskcell_api.server.guards.headers import SecurityHeaders
from taskcell_api.server.guards.limits import BodyLimit
from taskcell_api.server.guards.scopes import PREFIX, require_scope
from taskcell_api.server.problems import answer_errors_with_problems
from taskcell_api.server.routes import (
    acceptances,
    batches,
    console_links,
    health,
    hosts,
    images,
    metrics,
    oversight,
    projects,
    runs,
    sandboxes,
    search,
    submissions,
    tasks,
    tokens,
    uploads,
    webhooks,
)
from taskcell_api.server.traffic import watch_traffic
from taskcell_api.ssh import routes as ssh

_GUARDED = (
    *(submissions, batches, tasks, runs, uploads, sandboxes, ssh, oversight, acceptances),
    *(projects, tokens, hosts, webhooks, images, search, metrics, console_links),
)
_OPEN_PATHS = frozenset({f"{PREFIX}/health", f"{PREFIX}/health/ready"})


def create_app(backing: Backing, *more_routes: APIRouter) -> FastAPI:
    app = FastAPI(
        title="taskcell",
        summary="Runs each coding-agent task in its own microVM, and hands back a proven change or report.",
        version=version("taskcell"),
        openapi_url=None,  # served below, to callers who are known
        docs_url=None,  # both pages load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,  # behind a proxy that ends TLS, a redirect would lead a token to plain http
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.backing = backing
    app.add_middleware(BodyLimit)
    app.add_middleware(Gate, authenticate=partial(browsers.authenticate, backing), is_open=_is_open)
    app.add_middleware(SecurityHeaders)
    watch_traffic(app)
    answer_errors_with_problems(app)
    app.include_router(health.router, prefix=PREFIX)
    for router in (*(module.router for module in _GUARDED), *more_routes, _self_description(app)):
        app.include_router(router, prefix=PREFIX, dependencies=[Depends(require_scope)])
    for router in (signing_in.router, console.router):
        app.include_router(router, include_in_schema=False)
    return app


def _is_open(path: str) -> bool:
    return path in _OPEN_PATHS or path in signing_in.SIGNPOSTS or path.startswith(f"{assets.PREFIX}/")


def _self_description(app: FastAPI) -> APIRouter:
    router = APIRouter()

    @cache
    def document() -> Json:
        return describe(app, _OPEN_PATHS)

    @router.get("/openapi.json")
    def describe_api() -> JSONResponse:
        """This document."""
        return JSONResponse(document())

    return router
