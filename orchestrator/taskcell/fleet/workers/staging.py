"""Brings to a worker what a run needs from the database and the bucket, for as long as the run lasts."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from taskcell.fleet.database import patiently
from taskcell.fleet.images.for_runs import RunImages
from taskcell.fleet.records import Records
from taskcell.fleet.workers.entrants import with_entrants
from taskcell.fleet.workers.station import Station
from taskcell.run.order import Order


async def stage(station: Station, order: Order, stack: AsyncExitStack, *, cancelled: bool) -> Order:
    """A cancelled run starts no VM, so it needs only the attempts that it must account for."""
    return await patiently(lambda: stack.enter_async_context(_staged(station, order, cancelled)))


@asynccontextmanager
async def _staged(station: Station, order: Order, cancelled: bool) -> AsyncIterator[Order]:
    async with AsyncExitStack() as stack:
        keep = stack.enter_async_context
        order = await keep(with_entrants(order, Records(station.sessions.engine), station.sealed_runs))
        if not cancelled:
            images = RunImages(station.images, order.project, order.run, station.sessions.host)
            order = replace(order, image_store=images)
            upload = await keep(station.uploads.staged(order.project, order.base.repository))
            order = replace(order, upload=upload)
            if lineage := order.base.lineage:
                parent = station.sealed_runs.staged(
                    order.project, lineage.parent.run, lineage.parent.seal_sha256
                )
                order = replace(order, parent=await keep(parent))
        yield order
