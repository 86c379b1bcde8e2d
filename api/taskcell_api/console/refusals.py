"""An error as a page. For someone who is not signed in, that is the way to sign in."""

from fastapi import Response
from fastapi.requests import HTTPConnection

from taskcell_api.console.pages import render
from taskcell_api.server.guards.browsers import ENTRANCE, loopback_origin, presented
from taskcell_api.server.guards.headers import in_console
from taskcell_api.wire import Problem

_TITLES = {
    403: "Not allowed",
    404: "Not found",
    409: "Not possible now",
    422: "That address is not right",
    429: "Too many requests",
    503: "Not available for now",
}


def as_shown(request: HTTPConnection, answer: Response) -> Response:
    """`answer` is a problem. It stays one unless a page of the console was asked for."""
    if request.scope.get("method") != "GET" or not in_console(request.scope):
        return answer
    status, detail = answer.status_code, Problem.model_validate_json(bytes(answer.body)).detail
    if status == 401:
        page = render(
            request,
            "sign_in.html",
            status,
            why=detail if presented(request) else None,
            local=loopback_origin(request) is not None,
            from_link=request.scope["path"] == ENTRANCE,
        )
    else:
        if status == 404 and "route" not in request.scope:
            detail = "the console has no page at this address; check it, or start from the inbox"
        title = _TITLES.get(status, "Something went wrong")
        page = render(request, "refusal.html", status, title=title, detail=detail)
    page.headers.update({name: value for name, value in answer.headers.items() if "content" not in name})
    return page
