"""Carries out the runs that the queue hands to this host, and answers for them through `Control`."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from taskcell.core.approvals import Answer, Approval, Resolution
from taskcell.core.errors import Conflict
from taskcell.core.events.base import Entry
from taskcell.core.ids import task_of
from taskcell.core.principal import Principal
from taskcell.core.visits import Pipe, Via, Visit
from taskcell.fleet.database import persist
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling import queue
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.storage.scratch import sweep_scratch
from taskcell.fleet.views import DoorView, PolicyView
from taskcell.fleet.workers.hosted_run import HostedRun
from taskcell.fleet.workers.station import Station
from taskcell.policy.document import Policy
from taskcell.proof import Log
from taskcell.run.oversight.switch import Switch
from taskcell.run.sandbox.door import Door

_HEARTBEAT = 15.0  # seconds between batches when a followed log is silent
_LOG_OPENING = 0.02  # seconds between looks at a run that has not opened its log yet
_TURN = 2.0  # seconds in which a task that has only just been submitted starts, if there is room for it
_ARRIVAL = 10.0  # seconds that a visitor waits for a queued run, which may be about to start
_GRACE = 60.0  # seconds for an aborted run to end

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Live:
    hosted: HostedRun
    task: asyncio.Task[None]


class Worker:
    def __init__(
        self, station: Station, bundles: Bundles, on_room: Callable[[], None] = lambda: None
    ) -> None:
        """`on_room` is called whenever a run has ended."""
        self._station = station
        self._on_room = on_room
        self._records = Records(station.sessions.engine)
        self._bundles = bundles
        self._live: dict[str, _Live] = {}
        self._news = asyncio.Event()  # set and replaced whenever a run begins or ends

    @property
    def idle(self) -> bool:
        return not self._live

    def is_live(self, run: str) -> bool:
        return run in self._live

    async def recover(self) -> None:
        """Clear up after this host's last worker. Call it before taking any run."""
        try:
            await self._station.site.launcher.sweep()
            await sweep_scratch(self._station.site.home)
        except Exception:
            logger.exception("could not remove every leftover VM")
        await asyncio.gather(*map(self.carry_out, await persist(self._station.sessions.under_way)))

    async def carry_out(self, run: str) -> None:
        """The queue's step. If the queue takes the run away, it ends as `host_lost` before this returns."""
        live = self._begin(run)
        try:
            await asyncio.wait([live.task])
        except asyncio.CancelledError:
            live.hosted.abort()
            await asyncio.wait([live.task])
            raise

    async def drain(self) -> None:
        """Abort the runs that are left, and wait for their bundles."""
        for live in self._live.values():
            live.hosted.abort()
        if self._live:
            await asyncio.wait([live.task for live in self._live.values()], timeout=_GRACE)

    async def expect(self, run: str) -> None:
        queue.wake(self._station.sessions.host)

    async def cancel(self, run: str, by: Principal) -> None:
        if run in self._live:
            self._live[run].hosted.cancel(by)

    async def wait(self, run: str) -> None:
        while True:
            news = self._news
            if await self._is_finished(run):
                return
            await news.wait()

    async def entries(self, run: str, start: int, *, follow: bool) -> AsyncIterator[Sequence[Entry]]:
        while True:
            news = self._news
            finished = await self._is_finished(run)
            log = self._log_of(run)
            # A line that is not yet durable could be gone after a crash, and its number used again.
            stop = None if finished else log.size if log else 0
            async for batch in self._bundles.entries(run, start, stop):
                yield batch
                start += len(batch)
            if finished or not follow:
                return
            if not await self._wait_for_more(run, stop or 0, news):
                yield ()

    async def blob(self, run: str, digest: str) -> bytes:
        return await self._bundles.blob(run, digest)

    async def approvals(self, run: str) -> Sequence[Approval]:
        switch = self._switch_of(run)
        return switch.pending if switch else ()

    async def answer(self, run: str, approval: str, answer: Answer) -> Resolution:
        if (switch := self._switch_of(run)) is None:
            raise Conflict(f"approval {approval} has ended with its task")
        return await switch.answer(approval, answer)

    async def policy(self, run: str) -> PolicyView | None:
        switch = self._switch_of(run)
        return PolicyView(task=task_of(run), version=switch.version, policy=switch.policy) if switch else None

    async def set_policy(
        self, run: str, policy: Policy, by: Principal, replaces: int | None = None
    ) -> PolicyView:
        deadline = time.monotonic() + _TURN
        while (switch := self._switch_of(run)) is None:
            if run not in self._live and time.monotonic() > deadline:
                state = "has finished" if await self._is_finished(run) else "is still queued"
                raise Conflict(
                    f"task {task_of(run)} {state}, and only a running task's policy can change; "
                    "submit it again with the new policy, after `taskcell cancel` if it is queued"
                )
            await asyncio.sleep(_LOG_OPENING)
        version = await switch.set_policy(policy, by, replaces)
        await asyncio.to_thread(self._station.sessions.note_policy, run, policy)
        return PolicyView(task=task_of(run), version=version, policy=policy)

    async def door(self, run: str) -> DoorView | None:
        door, log = self._door_of(run), self._log_of(run)
        return DoorView(state=door.state, logged=log.size if log else 0) if door else None

    async def ready(self, run: str) -> None:
        await (await self._reach(run)).ready()

    async def visit(self, run: str, visit: Visit, pipe: Pipe, by: Principal, via: Via) -> None:
        await (await self._reach(run)).visit(visit, pipe, by, via)

    async def pause(self, run: str, by: Principal) -> None:
        await (await self._reach(run)).pause(by)

    async def resume(self, run: str, by: Principal) -> None:
        await (await self._reach(run)).resume(by)

    async def close(self, run: str, by: Principal, *, deliver: bool) -> None:
        await (await self._reach(run)).close(by, deliver=deliver)

    async def _reach(self, run: str) -> Door:
        task, deadline = task_of(run), time.monotonic() + _ARRIVAL
        while (door := self._door_of(run)) is None:
            if await self._is_finished(run):
                raise Conflict(f"{task} has ended, and its guest is gone; `taskcell show {task}` says how")
            if run not in self._live and time.monotonic() > deadline:
                raise Conflict(f"{task} is still queued, and has no guest yet; try again when it runs")
            await asyncio.sleep(_LOG_OPENING)
        return door

    def _door_of(self, run: str) -> Door | None:
        return self._live[run].hosted.door if run in self._live else None

    def _begin(self, run: str) -> _Live:
        """Never awaits, so that a run that is handed over twice is carried out once."""
        if run not in self._live:
            hosted = HostedRun(self._station, run)
            self._live[run] = _Live(hosted, asyncio.create_task(self._attend(run, hosted)))
            self._announce()
        return self._live[run]

    async def _attend(self, run: str, hosted: HostedRun) -> None:
        try:
            await hosted.carry_out()
        except Exception:
            logger.exception("run %s could not be ended here", run)
        finally:
            del self._live[run]
            self._on_room()
            self._announce()

    def _announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    def _log_of(self, run: str) -> Log | None:
        return self._live[run].hosted.log if run in self._live else None

    def _switch_of(self, run: str) -> Switch | None:
        return self._live[run].hosted.switch if run in self._live else None

    async def _is_finished(self, run: str) -> bool:
        return run not in self._live and await asyncio.to_thread(self._records.is_finished, run)

    async def _wait_for_more(self, run: str, seen: int, news: asyncio.Event) -> bool:
        """False if nothing happened for a heartbeat's time."""
        signals: list[asyncio.Task[object]] = [asyncio.create_task(news.wait())]
        log = self._log_of(run)
        if log and (log.size > seen or not log.closed):
            signals.append(asyncio.create_task(log.wait_beyond(seen)))
        elif log is None and run in self._live:
            signals.append(asyncio.create_task(asyncio.sleep(_LOG_OPENING)))
        try:
            done, _ = await asyncio.wait(signals, timeout=_HEARTBEAT, return_when=asyncio.FIRST_COMPLETED)
            return bool(done)
        finally:
            for signal in signals:
                signal.cancel()
