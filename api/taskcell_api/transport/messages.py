"""A client's requests, and the reading of their answers. It does no I/O."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import httpx

from taskcell.core.errors import BadInput, Conflict, NotFound, TaskcellError
from taskcell.core.ids import ID, RUN_ID
from taskcell.core.text import one_line
from taskcell_api.transport.patience import Interrupted, Throttled, Unavailable

if TYPE_CHECKING:
    from pydantic import BaseModel

_V = TypeVar("_V", bound="BaseModel")

UNREADABLE = (
    "the server's answer is not one that this version of taskcell can read; install the server's "
    "version, or for a local server run `taskcell down`, and the next command starts a matching one"
)

_ERRORS = {
    400: BadInput,
    404: NotFound,
    409: Conflict,
    413: BadInput,
    422: BadInput,
    502: Interrupted,
    504: Interrupted,
}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str | int | None] = field(default_factory=dict)  # None is left out
    fields: Mapping[str, object] | None = field(default=None, repr=False)  # the body, as JSON
    file: Path | None = None  # or the body, as it is
    headers: Mapping[str, str] = field(default_factory=dict)
    # Given for a request that is not safe to repeat: the command that shows whether it took effect.
    shown_by: str | None = None
    also_answers: int | None = None  # a status that is no error here
    silence: float | None = None  # seconds that the server may take, if not the connection's usual


def error_of(status: int, body: bytes, retry_after: str | None = None) -> TaskcellError:
    if (detail := _detail_of(body)) is None:
        detail = f"the server answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
    pause = int(retry_after) if retry_after and re.fullmatch(r"[0-9]{1,9}", retry_after) else None
    if status == httpx.codes.SERVICE_UNAVAILABLE:
        return Unavailable(detail, pause or 0)
    if status == httpx.codes.TOO_MANY_REQUESTS and pause is not None:
        return Throttled(detail, pause)
    return _ERRORS.get(status, TaskcellError)(detail)


def _detail_of(problem: bytes) -> str | None:
    with suppress(ValueError, RecursionError):
        match json.loads(problem):
            case {"title": str(), "status": int(), "detail": str(detail)}:
                return detail
    return None


def path_of(name: str, noun: str = "task", listed_by: str = "list", plural: str | None = None) -> str:
    if not re.fullmatch(ID, name):
        raise NotFound(f"there is no {noun} {one_line(name, 40)!r}; `taskcell {listed_by}` shows the ids")
    return f"/{plural or noun + 's'}/{name}"


def checked_run(run: str | None) -> str | None:
    if run is not None and not re.fullmatch(RUN_ID, run):
        raise NotFound(f"there is no run {one_line(run, 40)!r}; `taskcell runs ID` shows their whole ids")
    return run


def named(collection: str, name: str, pattern: str, rule: str) -> str:
    """The path of something whose name its user chooses."""
    if not re.fullmatch(pattern, name):
        raise BadInput(f"{one_line(name, 40)!r} will not do as a name; {rule}")
    return f"/{collection}/{name}"


def parse(kind: type[_V], body: bytes) -> _V:
    try:
        try:
            return kind.model_validate_json(body)
        except ValueError:
            return kind.model_validate_json(body, extra="ignore")  # a fleet is upgraded before its clients
    except ValueError:
        raise TaskcellError(UNREADABLE) from None
