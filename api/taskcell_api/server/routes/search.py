"""The route that searches a project's runs."""

from typing import Annotated

from fastapi import APIRouter, Query

from taskcell.core.ids import RUN_ID
from taskcell.fleet.search.finding import search
from taskcell.fleet.search.views import SearchPage
from taskcell_api.server.backing import Authenticated, Backed
from taskcell_api.server.routes.parameters import CURSOR, Limit

router = APIRouter()


@router.get("/search")
def search_runs(
    caller: Authenticated,
    backing: Backed,
    q: Annotated[str, Query(description='Words, and "phrases in quotes". Nothing else is syntax')] = "",
    cursor: Annotated[str | None, Query(pattern=f"^{RUN_ID}$", description=CURSOR)] = None,
    limit: Limit = 50,
) -> SearchPage:
    """The project's finished runs that hold every term, newest first, each with a snippet."""
    return search(backing.engine, backing.bundles, caller.project, q, cursor, limit)
