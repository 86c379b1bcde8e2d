"""Counts and logs each request by its route's template. No path, query, header or body is ever kept."""

import logging
import time
from http import HTTPMethod

from fastapi import FastAPI
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taskcell.fleet.access.callers import Caller
from taskcell.fleet.monitoring.json_logs import REQUESTS

_SECONDS = (0.01, 0.05, 0.25, 1, 5, 30)
_WEBSOCKET_STATUSES = {"websocket.accept": 101, "websocket.close": 403}
_ABANDONED = 499  # the usual stand-in for a request that ended with no answer

logger = logging.getLogger(REQUESTS)


def watch_traffic(app: FastAPI) -> None:
    """Call it after adding all other middleware, so that it sees their refusals."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    app.state.node_metrics = registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    app.add_middleware(_Traffic, registry=registry)


class _Traffic:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter(
            "taskcell_http_requests",
            "Requests that this node has answered.",
            ("method", "route", "status"),
            registry=registry,
        )
        self._seconds = Histogram(
            "taskcell_http_response_seconds",
            "Time until this node began its answer.",
            ("method", "route"),
            buckets=_SECONDS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        state = scope.setdefault("state", {})
        began, status = time.monotonic(), 0

        def answered(code: int) -> None:
            """At the answer's start, since a stream may last for hours."""
            nonlocal status
            if not status:
                status = code
                self._requests.labels(*_name(scope), code).inc()
                self._seconds.labels(*_name(scope)).observe(time.monotonic() - began)

        async def send_watched(message: Message) -> None:
            if code := message.get("status") or _WEBSOCKET_STATUSES.get(message["type"]):
                answered(code)
            await send(message)

        try:
            await self._app(scope, receive, send_watched)
        except Exception:
            answered(500)
            raise
        finally:
            answered(_ABANDONED)
            _log(scope, state.get("caller"), status, time.monotonic() - began)


def _name(scope: Scope) -> tuple[str, str]:
    """The method and the route, each from a fixed set, whatever a caller sends."""
    method = scope.get("method", "GET")
    # Whether a route's path has its router's prefix depends on FastAPI's version.
    prefix = "/v1" if scope["path"].startswith("/v1/") else ""
    route = prefix + scope["route"].path.removeprefix(prefix) if "route" in scope else "unmatched"
    return method if method in HTTPMethod.__members__ else "other", route


def _log(scope: Scope, caller: Caller | None, status: int, seconds: float) -> None:
    method, route = _name(scope)
    if route.startswith("/v1/health"):  # probes would drown the rest, and readiness logs its own changes
        return
    fields = {
        "method": method,
        "route": route,
        "status": status,
        "seconds": round(seconds, 4),
        "token_id": caller.token if caller else None,
        "project": caller.project if caller else None,
        "peer": scope["client"][0] if scope.get("client") else None,
    }
    logger.info("%s %s %d", method, route, status, extra={"fields": fields})
