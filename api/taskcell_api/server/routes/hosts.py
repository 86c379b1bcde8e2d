"""The routes for hosts, trusted keys and gc."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from taskcell.fleet.views import GcReport, GcRequest, HostPage, HostView
from taskcell_api.server.backing import HOST, Authenticated, Backed
from taskcell_api.server.routes.parameters import Limit, NameCursor

router = APIRouter()

HostName = Annotated[str, Path(pattern=HOST, description="An id, or a name that only one host has")]


@router.get("/hosts")
def list_hosts(backing: Backed, cursor: NameCursor = None, limit: Limit = 50) -> HostPage:
    """The hosts that have not been removed, by id."""
    return backing.hosts.page(cursor, limit)


@router.get("/hosts/{host}")
def get_host(host: HostName, backing: Backed) -> HostView:
    """One host, with its capacity and what is reserved of it."""
    return backing.hosts.get(host)


@router.post("/hosts/{host}/drain")
def drain_host(host: HostName, backing: Backed) -> HostView:
    """Give the host no more work, even after it restarts. What it has goes on to its end."""
    return backing.hosts.set_draining(host, True)


@router.post("/hosts/{host}/resume")
def resume_host(host: HostName, backing: Backed) -> HostView:
    """Let a drained host take work again."""
    return backing.hosts.set_draining(host, False)


@router.delete("/hosts/{host}")
def remove_host(
    host: HostName,
    backing: Backed,
    distrust: Annotated[bool, Query(description="Withdraw its keys too, even if it is alive")] = False,
) -> HostView:
    """Forget a host that has stopped. Its bundles go on verifying, unless it is distrusted."""
    return backing.hosts.remove(host, distrust=distrust)


@router.get("/keys", response_class=Response)
def get_keys(backing: Backed) -> Response:
    """Every public key whose signature this server stands by, as PEM."""
    return Response(backing.trusted_pem(), media_type="application/x-pem-file")


@router.post("/gc")
def collect(request: GcRequest, caller: Authenticated, backing: Backed) -> GcReport:
    """Remove what nothing needs, and bundles past the age that is given. The answer names each."""
    return backing.collector.collect(
        caller.principal.name, request.bundles_older_than, dry_run=request.dry_run
    )
