"""Every error leaves as an RFC 9457 problem, and none quotes the request's body, which holds keys."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from fastapi.requests import HTTPConnection
from sqlalchemy import exc as database
from starlette.exceptions import HTTPException

from taskcell.core.errors import BadInput, Conflict, NotFound, TaskcellError
from taskcell.core.text import one_line
from taskcell.core.upload import TooLarge
from taskcell.fleet.access.callers import Forbidden, Unauthenticated
from taskcell.fleet.errors import QueueFull, Unavailable, Undelivered
from taskcell_api.console.refusals import as_shown
from taskcell_api.server.guards.headers import secure
from taskcell_api.server.guards.rates import TooFast
from taskcell_api.wire import Problem

MEDIA_TYPE = "application/problem+json"

_DATABASE_AWAY = (database.OperationalError, database.InterfaceError, database.TimeoutError)
_INVALID = (RequestValidationError, WebSocketRequestValidationError)
_STATUSES: dict[type, int] = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    BadInput: 422,
    Undelivered: 424,
    QueueFull: 429,
    Unavailable: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_FAULTS_SHOWN = 5

logger = logging.getLogger(__name__)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    detail = detail.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return Response(body.model_dump_json(), status, headers or _HEADERS.get(status), MEDIA_TYPE)


def problem_of(error: Exception) -> Response | None:
    """None for an error that only a bug explains."""
    if isinstance(error, TooFast):
        return problem(429, str(error), {"Retry-After": str(error.retry_after)})
    if isinstance(error, TaskcellError):
        status = next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 500)
        return problem(status, str(error))
    if isinstance(error, _INVALID):
        return problem(422, "; ".join(_describe(fault) for fault in error.errors()[:_FAULTS_SHOWN]))
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if _is_database_away(error):
        logger.warning("the database failed a request: %s", one_line(str(getattr(error, "orig", error)), 300))
        return problem(503, "the server cannot use its database for now; try again shortly")
    return None


def _is_database_away(error: Exception) -> bool:
    dropped = isinstance(error, database.DBAPIError) and error.connection_invalidated
    return dropped or isinstance(error, _DATABASE_AWAY)


def answer_errors_with_problems(app: FastAPI) -> None:
    async def expected(request: HTTPConnection, error: Exception) -> Response:
        if (answer := problem_of(error)) is None:
            raise error
        return as_shown(request, answer)

    for kind in (TaskcellError, HTTPException, database.SQLAlchemyError, *_INVALID):
        app.add_exception_handler(kind, expected)

    @app.exception_handler(Exception)
    async def unexpected(request: HTTPConnection, error: Exception) -> Response:
        detail = f"the server failed with {type(error).__name__}; its log has the details"
        answer = as_shown(request, problem(500, detail))
        secure(answer.headers, request.scope)  # this one is sent from outside all middleware
        return answer


def _describe(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return f"the body is not JSON: {fault['ctx']['error']} at character {fault['loc'][-1]}"
    place = [str(part) for part in fault["loc"][1:] or fault["loc"]]
    if place[0] == "credentials":
        place = place[:1]  # a key may have been sent where its name belongs
    message = "there is no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
    return f"{one_line('.'.join(place), 80)}: {one_line(message.removeprefix('Value error, '), 300)}"
