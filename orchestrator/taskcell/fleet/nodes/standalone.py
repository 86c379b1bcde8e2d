"""A fleet of one: the records, the scheduler and a worker in this process, on SQLite."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

from taskcell.core.home import Home
from taskcell.core.principal import Principal
from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.database import migrate, sqlite_engine
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.nodes.node import Node, assemble
from taskcell.fleet.operations.tasks import Tasks
from taskcell.fleet.scheduling.capacity import max_runs, max_sandboxes, pool_size, vms_fit, worker_room
from taskcell.fleet.scheduling.leases import TERM, Host, Leases
from taskcell.fleet.scheduling.placement import Room
from taskcell.fleet.scheduling.queue import Sender, consuming, migrate_queue
from taskcell.fleet.scheduling.scheduler import Scheduler
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.storage.objects import FolderObjects
from taskcell.fleet.storage.sealed_runs import SealedRuns
from taskcell.fleet.storage.uploads import Uploads
from taskcell.fleet.webhooks.sender import sending
from taskcell.fleet.workers.sessions import Sessions
from taskcell.fleet.workers.station import Station
from taskcell.fleet.workers.worker import Worker
from taskcell.proof.anchor import anchoring
from taskcell.proof.keyring import Keyring
from taskcell.run.order import Site
from taskcell.vm.driver import Driver
from taskcell.vm.pool import PooledLauncher

_HOST = "local"
_TICK = 2.0  # seconds; this process tells its scheduler of every change
_GRACE = 60.0  # seconds for cancelled tasks to end


@dataclass(frozen=True)
class Standalone:
    node: Node
    worker: Worker
    host: Host
    launcher: PooledLauncher

    async def close(self, by: Principal) -> None:
        """Take no more tasks, and end the unfinished ones."""
        await self.node.tasks.close(by)
        await self.launcher.empty()
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                for run in await self.node.tasks.unfinished():
                    await self.worker.wait(run)
        await self.worker.drain()


@asynccontextmanager
async def standalone(home: Home, driver: Driver) -> AsyncIterator[Standalone]:
    """Only one process may do this for a home at a time. Close it before leaving."""
    full = driver.isolation.enforcement == "full"
    host = Host(_HOST, driver.isolation.name, max_runs(), _HOST, version=version("taskcell"), full=full)
    async with AsyncExitStack() as stack:
        # Two files, so that the queue's polling and the leases never wait for one another's lock.
        engine = sqlite_engine(home.root / "records" / "tasks.db")
        stack.callback(engine.dispose)
        queue_engine = sqlite_engine(home.root / "records" / "queue.db")
        stack.callback(queue_engine.dispose)
        migrate(engine)
        await asyncio.to_thread(migrate_queue, queue_engine)
        sender = stack.enter_context(closing(await asyncio.to_thread(Sender, queue_engine)))
        await asyncio.to_thread(sender.declare, _HOST)

        bundles, vault = Bundles(home), Vault.load_or_create(home.keys)
        objects, scheduler = FolderObjects(home.root / "objects"), Scheduler(engine, sender, TERM, _TICK)
        room = worker_room(home)
        fit = partial(vms_fit, Room(memory=room.memory, disk=room.disk))
        launcher = PooledLauncher(home, driver, size=pool_size(), fit=fit)
        station = Station(
            Site(home, Keyring(home.keys).current(), launcher),
            Sessions(engine, _HOST),
            stack.enter_context(Leases(engine, host, alone=True)),
            vault,
            TrustedKeys(engine),
            Uploads(engine, objects, home),
            SealedRuns(engine, objects, home),
            StoredImages(engine, objects, home),
        )
        worker = Worker(station, bundles, scheduler.ask)
        tasks = Tasks(home, engine, worker, bundles, scheduler.ask, max_sandboxes())
        node = assemble(_HOST, home, engine, objects, vault, sender, worker, bundles, tasks)
        await stack.enter_async_context(anchoring(home))
        await worker.recover()
        stack.push_async_callback(launcher.empty)
        launcher.fill()

        await stack.enter_async_context(consuming(queue_engine, _HOST, worker.carry_out))
        await stack.enter_async_context(sending(engine, vault))
        await stack.enter_async_context(scheduler.running(worker.expect))
        await stack.enter_async_context(node.collector.running())
        yield Standalone(node, worker, host, launcher)
