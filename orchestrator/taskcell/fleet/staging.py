"""Brings to a worker what a run needs from the database and the bucket, for as long as the run lasts."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from taskcell.fleet.database import OUTAGES
from taskcell.fleet.entrants import with_entrants
from taskcell.fleet.records import Records
from taskcell.fleet.station import Station
from taskcell.run.order import Order

_PATIENCE = 300.0  # seconds for which a run waits for the database or the bucket


async def stage(station: Station, order: Order, stack: AsyncExitStack, *, cancelled: bool) -> Order:
    """A cancelled run starts no VM, so it needs only the attempts that it must account for."""

    async def once() -> Order:
        return await stack.enter_async_context(_staged(station, order, cancelled))

    outage = retry_if_exception_type(OUTAGES)
    patiently = AsyncRetrying(
        retry=outage, wait=wait_fixed(1), stop=stop_after_delay(_PATIENCE), reraise=True
    )
    return await patiently(once)


@asynccontextmanager
async def _staged(station: Station, order: Order, cancelled: bool) -> AsyncIterator[Order]:
    async with AsyncExitStack() as stack:
        keep = stack.enter_async_context
        order = await keep(with_entrants(order, Records(station.sessions.engine), station.sealed_runs))
        if not cancelled:
            upload = await keep(station.uploads.staged(order.project, order.base.repository))
            order = replace(order, upload=upload)
            if lineage := order.base.lineage:
                parent = station.sealed_runs.staged(
                    order.project, lineage.parent.run, lineage.parent.seal_sha256
                )
                order = replace(order, parent=await keep(parent))
        yield order
