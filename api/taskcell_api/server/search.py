"""The route that searches a project's runs. Its docstring is the OpenAPI text."""

from typing import Annotated

from fastapi import APIRouter, Query

from taskcell.fleet.search.finding import search
from taskcell.fleet.search.views import SearchPage
from taskcell_api.server.parameters import CURSOR, Limit
from taskcell_api.server.routes import Authenticated, Backed

router = APIRouter()


@router.get("/search")
def search_runs(
    caller: Authenticated,
    backing: Backed,
    q: Annotated[str, Query(description='Words, and "phrases in quotes". Nothing else is syntax')] = "",
    cursor: Annotated[str | None, Query(pattern=r"^[0-9a-z]{1,64}-[0-9]{1,4}$", description=CURSOR)] = None,
    limit: Limit = 50,
) -> SearchPage:
    """The project's finished runs that hold every term, newest first, each with a snippet."""
    return search(backing.engine, backing.bundles, caller.project, q, cursor, limit)
