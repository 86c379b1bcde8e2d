"""What `taskcell worker` runs: a worker, its lease, its queue and its end of the links."""

import asyncio
import logging
import shutil
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial

from taskcell.core.home import Home
from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.database import OUTAGES, persist
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.link.server import answering
from taskcell.fleet.link.tls import listening_context
from taskcell.fleet.nodes.membership import Member, engine_of
from taskcell.fleet.scheduling.capacity import vms_fit
from taskcell.fleet.scheduling.hosts import Hosts
from taskcell.fleet.scheduling.leases import Host, Leases
from taskcell.fleet.scheduling.placement import Room
from taskcell.fleet.scheduling.queue import consuming
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.storage.sealed_runs import SealedRuns
from taskcell.fleet.storage.uploads import Uploads
from taskcell.fleet.workers.custody import BucketCustody
from taskcell.fleet.workers.housekeeping import tidy
from taskcell.fleet.workers.sessions import Sessions
from taskcell.fleet.workers.station import Station
from taskcell.fleet.workers.worker import Worker
from taskcell.proof.anchor import anchoring
from taskcell.proof.keyring import Keyring
from taskcell.run.order import Site
from taskcell.vm.driver import Driver
from taskcell.vm.pool import PooledLauncher

_ROUND = 5.0  # seconds between looks for a cancellation that no link brought, and for a drain
_TIDYING = 60.0

logger = logging.getLogger(__name__)


class WorkerNode:
    def __init__(self, home: Home, member: Member, host: Host, driver: Driver, pool: int) -> None:
        self._home = home
        self._member = member
        self._host = host
        fit = partial(vms_fit, Room(memory=host.memory, disk=host.disk))
        self._launcher = PooledLauncher(home, driver, size=pool, fit=fit)
        self._stopping, self._hurrying = asyncio.Event(), asyncio.Event()

    def _stop(self) -> None:
        """The first signal lets its runs end. The second hands them back, to be retried elsewhere."""
        (self._hurrying if self._stopping.is_set() else self._stopping).set()

    async def work(self, listener: socket.socket) -> None:
        home, member, host = self._home, self._member, self._host
        signer, trusted = Keyring(home.keys).current(), TrustedKeys(member.engine)
        await asyncio.to_thread(trusted.add, host.id, signer.public_key)
        await asyncio.to_thread(member.sender.declare, host.id)
        await asyncio.to_thread(shutil.rmtree, home.work, ignore_errors=True)
        await self._launcher.images(logger.info)  # before it enrols, so that no task waits for a build
        async with AsyncExitStack() as stack:
            lease_engine = engine_of(member.settings)  # a lease is never kept waiting for a connection
            stack.callback(lease_engine.dispose)
            sessions = Sessions(member.engine, host.id, member.settings.attempts)
            station = Station(
                Site(home, signer, self._launcher),
                sessions,
                stack.enter_context(Leases(lease_engine, host, member.settings.lease)),
                member.vault,
                trusted,
                Uploads(member.engine, member.objects, home),
                SealedRuns(member.engine, member.objects, home),
                StoredImages(member.engine, member.objects, home),
                BucketCustody(home, member.objects, sessions, trusted),
            )
            worker = Worker(station, Bundles(home))
            await stack.enter_async_context(anchoring(home))
            await worker.recover()
            await stack.enter_async_context(consuming(member.engine, host.id, worker.carry_out))
            await stack.enter_async_context(
                answering(worker, listener, listening_context(member.key, host.id))
            )
            for chore, seconds in ((_pass_on_cancellations, _ROUND), (_tidy, _TIDYING)):
                stack.callback(asyncio.create_task(_every(seconds, partial(chore, station, worker))).cancel)
            if self._launcher.size:
                stack.push_async_callback(self._launcher.empty)
                stack.callback(asyncio.create_task(_every(_ROUND, self._pool_unless_drained)).cancel)
            await persist(station.leases.take_work)
            # Until now a signal simply ends the process, which is no worse than a crash.
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self._stop)
            logger.info("working as host %s at %s, with %s", host.id, host.address, host.isolation)
            await self._stopping.wait()
            await self._finish(station, worker)

    async def _pool_unless_drained(self) -> None:
        hosts = Hosts(self._member.engine, self._member.sender)
        state = (await asyncio.to_thread(hosts.get, self._host.id)).state
        if state in ("draining", "drained", "removed") or self._stopping.is_set():
            await self._launcher.empty()
        else:
            self._launcher.fill()

    async def _finish(self, station: Station, worker: Worker) -> None:
        logger.info("taking no more runs, and waiting for those under way; a second signal hands them back")
        await self._launcher.empty()
        while not self._hurrying.is_set():
            held = []
            with suppress(*OUTAGES):
                await asyncio.to_thread(station.leases.take_no_more)
                held = await asyncio.to_thread(station.sessions.held)
            if worker.idle and not held:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurrying.wait(), 0.5)
        await worker.drain()


async def _pass_on_cancellations(station: Station, worker: Worker) -> None:
    if not worker.idle:
        for run, by in (await persist(station.sessions.cancellations)).items():
            await worker.cancel(run, by)


async def _tidy(station: Station, worker: Worker) -> None:
    await tidy(station, worker.is_live)


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception as error:
            logger.warning("a chore failed, and will be tried again: %s", error)
        await asyncio.sleep(seconds)
