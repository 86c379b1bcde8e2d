"""The fleet's page. Hosts are an admin's, as in the API; a member's plots are of its own project's runs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from taskcell.fleet.access.callers import Caller
from taskcell.fleet.monitoring.trends import MOST_RUNS, trends
from taskcell_api.console import plots
from taskcell_api.console.pages import needs, render
from taskcell_api.server.backing import Authenticated, Backed, Backing
from taskcell_api.server.routes.parameters import NameCursor

_HOSTS = 100  # on a page

router = APIRouter(prefix="/console/fleet", dependencies=[needs("read")])

Span = Annotated[Literal["1h", "24h", "7d"], Query()]


@router.get("")
def fleet_page(
    request: Request, caller: Authenticated, backing: Backed, span: Span = "24h", cursor: NameCursor = None
) -> Response:
    hosts = backing.hosts.page(cursor, _HOSTS) if caller.is_admin else None
    return render(request, "fleet.html", hosts=hosts, cursor=cursor or "", **_plotted(caller, backing, span))


@router.get("/hosts", dependencies=[needs("admin")])
def fleet_hosts(request: Request, backing: Backed, cursor: NameCursor = None) -> Response:
    return render(request, "fleet_hosts.html", hosts=backing.hosts.page(cursor, _HOSTS))


@router.get("/plots")
def fleet_plots(request: Request, caller: Authenticated, backing: Backed, span: Span = "24h") -> Response:
    return render(request, "fleet_plots.html", **_plotted(caller, backing, span))


def _plotted(caller: Caller, backing: Backing, span: str) -> dict[str, object]:
    window = plots.WINDOWS[span]
    found = trends(backing.engine, None if caller.is_admin else caller.project, window.step, window.count)
    return {
        "span": span,
        "windows": plots.WINDOWS,
        "window": window,
        "trends": found,
        "most_runs": MOST_RUNS,
        "depths": plots.counts(max(period.depth for period in found.periods)),
        "waits": plots.seconds(max(period.wait(0.95) or 0 for period in found.periods)),
        "endings": plots.counts(max(period.outcomes.total() for period in found.periods)),
    }
