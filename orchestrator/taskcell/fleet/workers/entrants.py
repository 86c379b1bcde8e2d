"""Brings a task's ended attempts to the worker that decides among them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from taskcell.core.errors import TaskcellError
from taskcell.fleet.database import OUTAGES
from taskcell.fleet.records import Records
from taskcell.fleet.storage.sealed_runs import SealedRuns
from taskcell.run.attempts.entrant import Entrant
from taskcell.run.order import Order


@asynccontextmanager
async def with_entrants(order: Order, records: Records, sealed_runs: SealedRuns) -> AsyncIterator[Order]:
    """Any order but a deciding run's stays as it is. One bad bundle costs only its own attempt."""
    deciding = order.spec.attempts > 1 and order.slot is None
    runs = await asyncio.to_thread(records.history, order.task) if deciding else ()
    async with AsyncExitStack() as stack:
        entrants = []
        latest = {run.slot: run.id for run in runs if run.slot}  # a retry takes a lost run's place
        for slot, run in sorted(latest.items()):
            try:
                sealed = await stack.enter_async_context(sealed_runs.staged(order.project, run))
            except OUTAGES:
                raise
            except TaskcellError as error:
                entrants.append(Entrant.unreadable(slot, run, str(error)))
            else:
                entrants.append(await asyncio.to_thread(Entrant.of, slot, sealed))
        yield replace(order, entrants=tuple(entrants))
