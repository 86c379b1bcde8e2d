"""The query parameters that several lists and routes share."""

from typing import Annotated

from fastapi import Depends, Query

from taskcell.fleet.access.views import NAME
from taskcell_api.server.backing import Authenticated

CURSOR = "The `next` of the page before"

Limit = Annotated[int, Query(ge=1, le=200)]
NameCursor = Annotated[str | None, Query(pattern=r"^[A-Za-z0-9_-]{1,128}$", description=CURSOR)]


async def _project_of(
    caller: Authenticated,
    project: Annotated[str | None, Query(pattern=NAME, description="For an admin: another project")] = None,
) -> str:
    return caller.project_named(project)


InProject = Annotated[str, Depends(_project_of)]
