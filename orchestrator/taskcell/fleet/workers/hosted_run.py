"""One run on this worker, from claiming it to recording its result. Whatever goes wrong, it gets one."""

import asyncio
import logging
import shutil
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial

from taskcell.core.errors import LogUnavailable, TaskcellError
from taskcell.core.principal import Principal
from taskcell.core.result import Result
from taskcell.core.text import one_line
from taskcell.fleet.database import OUTAGES, persist
from taskcell.fleet.environment import unpacked
from taskcell.fleet.monitoring.redaction import hidden_from_logs
from taskcell.fleet.search.index import index_ended
from taskcell.fleet.views import State
from taskcell.fleet.webhooks.events import announce_approvals
from taskcell.fleet.workers.sessions import Assignment, Duty
from taskcell.fleet.workers.staging import stage
from taskcell.fleet.workers.station import Station
from taskcell.policy.operator import load_config
from taskcell.proof import Log
from taskcell.proof.keyring import Keyring
from taskcell.proof.layout import ATTESTATION, LOG
from taskcell.run.ending.recovery import seal_abandoned, unsealed_result
from taskcell.run.lifecycle import Run
from taskcell.run.order import Order, Site
from taskcell.run.oversight.switch import Switch
from taskcell.run.sandbox.door import Door

_STOPPED = "The worker stopped before this run had ended. Submit the task again."
_LOST = "Host {} was lost before this run had ended. Unless the fleet has retried the task, submit it again."
_LOG_OPENING = 0.1  # seconds

logger = logging.getLogger(__name__)


class HostedRun:
    """Stop it with `cancel` or `abort`, never by cancelling its coroutine, which has a result to record."""

    def __init__(self, station: Station, run: str) -> None:
        self._station = station
        self._id = run
        self._keys = Keyring(station.site.home.keys)
        self._run: Run | None = None
        self._execution: asyncio.Task[Result] | None = None
        self._cancelled_by: Principal | None = None
        self._aborted = False
        self._delivering: asyncio.Task[object] | None = None

    @property
    def log(self) -> Log | None:
        return self._run.log if self._run else None

    @property
    def switch(self) -> Switch | None:
        return self._run.switch if self._run else None

    @property
    def door(self) -> Door | None:
        return self._run.door if self._run else None

    def cancel(self, by: Principal) -> None:
        """The run ends as `cancelled`, and keeps its work."""
        self._cancelled_by = by
        if self._run is not None:
            self._run.cancel(by)

    def abort(self) -> None:
        """This host may not go on: the run ends as `host_lost`."""
        if not self._aborted and self._execution is not None:
            self._execution.cancel()
        self._aborted = True

    async def carry_out(self) -> None:
        """Does nothing unless this host has the run's session."""
        station = self._station
        if (duty := await persist(lambda: station.sessions.take(self._id))) is None:
            return
        with station.leases.holding(self._id, self._on_lost()):
            assignment = await persist(lambda: station.sessions.assignment(self._id))
            assert assignment, "a session has its run"
            result = await (self._conclude if duty is Duty.RUN else self._recover)(assignment)
            result = await station.custody.publish(result)
            await asyncio.to_thread(self._keys.release, self._id)
            counts = await persist(lambda: station.sessions.finish(result))
        if counts:
            logger.info("run %s ended: %s", self._id, result.outcome)
            await station.custody.release(self._id)
            folder = station.site.home.bundle(self._id)
            await asyncio.to_thread(index_ended, station.sessions.engine, self._id, folder)
        else:
            logger.warning("run %s is no longer this host's, so its result here does not count", self._id)

    async def hand_in_late(self) -> None:
        """Seal and publish what a dead worker left of a run that is no longer this host's."""
        station, folder = self._station, self._station.site.home.bundle(self._id)
        if (assignment := await persist(lambda: station.sessions.assignment(self._id))) is None:
            return  # not this fleet's, or later than the backup that the database came from
        if assignment.task.state is not State.FINISHED:
            return  # it may yet be this host's to end
        if assignment.started_on == station.sessions.host or (folder / ATTESTATION).exists():
            await station.custody.publish(await self._seal(self._order(assignment), _STOPPED))
        else:
            await asyncio.to_thread(shutil.rmtree, folder)  # only a copy of another host's
        await asyncio.to_thread(self._keys.release, self._id)

    async def _recover(self, assignment: Assignment) -> Result:
        """End a run that a dead worker left, on this host or on another."""
        station, order, lost = self._station, self._order(assignment), str(assignment.started_on)
        folder, ours = station.site.home.bundle(self._id), lost == station.sessions.host
        with suppress(TaskcellError):  # they serve only to finish a delivery that was cut off
            order = self._with_credentials(order, assignment)
        why = _STOPPED if ours else _LOST.format(lost)
        with hidden_from_logs(self._id, order.credentials):
            if (folder / (LOG if ours else ATTESTATION)).exists():
                async with station.custody.copying(self._id):
                    return await self._seal(order, why, delivering=assignment.claimed)
            return await self._seal(order, why, delivering=assignment.claimed, lost=lost)

    async def _conclude(self, assignment: Assignment) -> Result:
        order = self._order(assignment)
        async with AsyncExitStack() as stack:
            try:
                order = self._with_credentials(order, assignment)
                # Read again, since the operator may have lowered the ceiling while the task was queued.
                site = replace(await self._site(), config=load_config(self._station.site.home))
                order = replace(order, policy=site.config.admit(order.policy, order.spec))
                order = await stage(self._station, order, stack, cancelled=bool(assignment.cancelled_by))
            except (TaskcellError, *OUTAGES) as error:
                cause = one_line(str(error), 2000).rstrip(".")
                return await self._seal(order, f"The run could not start: {cause}. Submit the task again.")
            stack.enter_context(hidden_from_logs(self._id, order.credentials))
            await stack.enter_async_context(self._station.custody.copying(self._id))
            stack.callback(asyncio.create_task(self._announce_approvals(order.project)).cancel)
            try:
                result = await self._execute(site, order, assignment.cancelled_by)
            except (Exception, BaseExceptionGroup) as error:
                logger.exception("run %s failed", self._id)
                why = f"The host failed with {type(error).__name__}. See the server's log, and submit again."
                return await self._seal(order, why)
            return result or await self._seal(order, _STOPPED)

    async def _announce_approvals(self, project: str) -> None:
        while self.log is None:
            await asyncio.sleep(_LOG_OPENING)
        await announce_approvals(
            self._station.sessions.engine, project, self._id, self.log, lambda: self.switch
        )

    async def _execute(self, site: Site, order: Order, cancelled_by: Principal | None) -> Result | None:
        """None if it was aborted."""
        if self._aborted:
            return None
        self._run = Run(site, order)
        if by := cancelled_by or self._cancelled_by:
            self._run.cancel(by)
        self._execution = asyncio.create_task(self._run.execute(), name=f"run {self._id}")
        await asyncio.wait([self._execution])
        return None if self._execution.cancelled() else self._execution.result()

    async def _seal(
        self, order: Order, why: str, *, delivering: bool = False, lost: str | None = None
    ) -> Result:
        """With `lost`, from what was copied off that host."""
        site = self._station.site
        try:
            site = await self._site()
            if lost:
                await self._station.custody.adopt(site, order, lost)
            while True:
                sealing = asyncio.create_task(seal_abandoned(site, order, why, delivering=delivering))
                await asyncio.wait([sealing])
                if not sealing.cancelled():  # or else it lost its lease as it delivered, and must claim again
                    return sealing.result()
        except Exception as error:
            if lost not in (None, self._station.sessions.host) and isinstance(
                error, OSError | LogUnavailable
            ):
                raise  # this host's disk is at fault, so its session lapses and another host tries
            logger.exception("run %s could not be sealed", self._id)
            return unsealed_result(site, order, error)

    async def _site(self) -> Site:
        """With the run's own key, which neither a rotation nor a crash changes."""
        station, signer = self._station, await asyncio.to_thread(self._keys.hold, self._id)
        await persist(lambda: station.trusted.add(station.sessions.host, signer.public_key))
        return replace(station.site, signer=signer)

    async def _claim_delivery(self) -> bool:
        """The verdict leaves this host first, so whoever takes over can finish the same delivery."""
        await self._station.custody.secure_verdict(self._id)
        if claimed := await persist(lambda: self._station.sessions.claim_delivery(self._id)):
            self._delivering = asyncio.current_task()
            self._station.leases.hold(self._id, self._on_lost())  # it may have been given up in an outage
        return claimed

    def _on_lost(self) -> Callable[[], object]:
        """For another thread to call. A delivery stops at once, even one that is part of the sealing."""

        def lose() -> None:
            if self._delivering is None:
                self.abort()
            else:
                self._aborted = True
                self._delivering.cancel()

        return partial(asyncio.get_running_loop().call_soon_threadsafe, lose)

    def _with_credentials(self, order: Order, assignment: Assignment) -> Order:
        credentials, environment = unpacked(self._station.vault.decrypt(order.task, assignment.ciphertext))
        return replace(order, credentials=credentials, environment=environment)

    def _order(self, assignment: Assignment) -> Order:
        task = assignment.task
        return Order(
            task=task.id,
            run=self._id,
            project=task.project,
            principal=task.principal,
            spec=task.spec,
            policy=assignment.policy,
            base=task.base,
            credentials={},
            claim_delivery=self._claim_delivery,
            slot=assignment.slot,
        )
