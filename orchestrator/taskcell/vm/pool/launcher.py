"""A launcher that keeps some VMs ready."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from taskcell.core.errors import VmFailure
from taskcell.core.home import Home
from taskcell.policy.document import Limits
from taskcell.vm.driver import Driver, VmSize
from taskcell.vm.launcher import Launched, Launcher, LaunchRequest
from taskcell.vm.pool.demand import Demand, Kind
from taskcell.vm.pool.spare import Spare
from taskcell.vm.pool.starts import Starts
from taskcell_images import Images

_AFTERMATH = 0.25  # seconds at native speed, from a launch until its guest has run a first command

logger = logging.getLogger(__name__)


class PooledLauncher(Launcher):
    def __init__(
        self,
        home: Home,
        driver: Driver,
        images: Images | None = None,
        *,
        size: int,
        fit: Callable[[Sequence[Kind]], bool],
    ) -> None:
        """`fit` says whether the host has room for all of those VMs at once."""
        super().__init__(home, driver, images)
        self.size = size
        self._fit = fit
        self._demand = Demand(size)
        self._starts = Starts(_AFTERMATH * driver.patience)
        self._spares: list[Spare] = []  # the oldest first. Whoever removes one must end it
        self._in_use: list[Kind] = []
        self._news = asyncio.Event()
        self._tending: asyncio.Task[None] | None = None

    @property
    def ready(self) -> int:
        return sum(not spare.lost.done() for spare in self._spares)

    def fill(self) -> None:
        """Keep the pool full from now on."""
        if self.size and (self._tending is None or self._tending.done()):
            self._tending = asyncio.create_task(self._tend())

    async def empty(self) -> None:
        """End the VMs that wait, and start no more. Those in use are not touched."""
        if self._tending:
            if not self._tending.cancelling():
                self._tending.cancel()
            await asyncio.wait([self._tending])

    @asynccontextmanager
    async def launch(self, request: LaunchRequest) -> AsyncIterator[Launched]:
        kind = Kind.of(request)
        async with AsyncExitStack() as undo:
            self._in_use.append(kind)
            undo.callback(self._release, kind)
            with self._starts.one():
                # A seed has a project's files on it, which no waiting VM may hold.
                launched = None if request.seed else await self._take(kind, request, undo)
                await self._make_room()
                launched = launched or await undo.enter_async_context(super().launch(request))
            yield launched

    async def _take(self, kind: Kind, request: LaunchRequest, undo: AsyncExitStack) -> Launched | None:
        self._demand.note(kind)
        self._news.set()
        alike = [spare for spare in self._spares if spare.kind == kind and not spare.lost.done()]
        if not alike:
            return None
        self._spares.remove(spare := alike.pop(0))
        undo.push_async_callback(spare.end)
        try:
            launched = await spare.hand_over(request, await self.snapshot_key(request))
        except (OSError, VmFailure) as error:
            self._back_off(kind, f"a pooled VM was passed over: {error}")
            await asyncio.gather(spare.discard(), self._discard(alike))  # they are likely to share its fault
            return None
        self._demand.served(kind)
        return launched

    async def _discard(self, spares: Sequence[Spare]) -> None:
        """Those of them that nobody has taken meanwhile."""
        ours = [spare for spare in self._spares if spare in spares]
        self._spares = [spare for spare in self._spares if spare not in ours]
        ending = asyncio.gather(*(spare.discard() for spare in ours))
        try:
            await asyncio.shield(ending)
        except asyncio.CancelledError:
            await ending  # nobody else knows of them any more
            raise

    async def _make_room(self) -> None:
        while self._spares and not self._has_room():
            await self._discard(self._spares[-1:])

    @asynccontextmanager
    async def _room_for(self, request: LaunchRequest) -> AsyncIterator[None]:
        self._in_use.append(kind := Kind.of(request))
        try:
            await self._make_room()
            yield
        finally:
            self._release(kind)

    def _release(self, kind: Kind) -> None:
        self._in_use.remove(kind)
        self._news.set()

    def _has_room(self, *more: Kind) -> bool:
        return self._fit([*self._in_use, *(spare.kind for spare in self._spares), *more])

    async def _tend(self) -> None:
        try:
            await self._expect_default()
            while True:
                await self._starts.lull()
                self._news.clear()
                if spare := self._unwanted():
                    await self._discard([spare])
                else:
                    await self._refill_or_wait()
        finally:
            await self._discard(self._spares)

    async def _expect_default(self) -> None:
        """Until launches say otherwise: a sandbox's VM, or a check's, under the default policy."""
        with suppress(VmFailure):  # the first run reports it
            limits, root = Limits(), (await self.images(logger.info)).root
            kind = Kind.of(LaunchRequest("", VmSize(limits.cpus, limits.memory), limits.disk, root))
            self._demand.note(kind)
            if not self._fit([kind] * self.size):
                logger.warning("this host lacks the memory or disk for a pool of %d default VMs", self.size)

    def _held(self) -> Counter[Kind]:
        return Counter(spare.kind for spare in self._spares)

    def _unwanted(self) -> Spare | None:
        surplus = self._held() - self._demand.wanted()
        return next((spare for spare in self._spares if spare.lost.done() or surplus[spare.kind]), None)

    async def _refill_or_wait(self) -> None:
        held, due, now = self._held(), self._demand.due, time.monotonic()
        lacking = filter(self._has_room, self._demand.wanted() - held)
        kind = min(lacking, key=lambda kind: (max(due(kind), now), held[kind]), default=None)
        if kind and due(kind) <= now:
            await self._refill(kind)
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(due(kind) - now if kind else None):
                await self._news.wait()

    async def _refill(self, kind: Kind) -> None:
        try:
            # A start that comes meanwhile is likely to need the same snapshot, so this does not give way.
            await self.prepare(kind.size, kind.request.warmup, logger.info)
            if self._has_room(kind):
                await self._starts.giving_way(self._add(kind))
        except Exception as error:
            self._back_off(kind, f"a VM could not be started for the pool: {error}")

    async def _add(self, kind: Kind) -> None:
        spare = await Spare.start(self, kind)
        spare.lost.add_done_callback(lambda _: self._note_death(spare))
        self._spares.append(spare)
        logger.info("the pool has %d of %d VMs ready", self.ready, self.size)

    def _note_death(self, spare: Spare) -> None:
        if spare in self._spares:
            self._back_off(spare.kind, f"a pooled VM died: {spare.lost.result()}")
            self._news.set()

    def _back_off(self, kind: Kind, why: str) -> None:
        delay = self._demand.failed(kind, time.monotonic())
        logger.warning("%s The next of its kind starts in %ds.", why, delay)
