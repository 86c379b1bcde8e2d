"""A run's whole life."""

import asyncio
import logging
from contextlib import AsyncExitStack

from taskcell.core.errors import LogUnavailable, RunFailure
from taskcell.core.events.lifecycle import CancelRequested
from taskcell.core.principal import Principal
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import Result
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.workbench import Workbench
from taskcell.gateway.registries import discover, wanted
from taskcell.proof import BundleWriter, Log
from taskcell.run.attempts.deciding import decide, take_stock
from taskcell.run.caching.obtaining import cached_setup
from taskcell.run.context import Context
from taskcell.run.ending.conclusion import conclude
from taskcell.run.ending.recovery import seal_abandoned
from taskcell.run.guests.network import Network
from taskcell.run.guests.prepare import prepared
from taskcell.run.images.recipe import build_image
from taskcell.run.images.root import with_image
from taskcell.run.lineage.replay import replay
from taskcell.run.order import Order, Site
from taskcell.run.oversight.halt import Halt
from taskcell.run.oversight.switch import Switch
from taskcell.run.readiness import get_ready
from taskcell.run.reprove import reprove
from taskcell.run.sandbox.door import Door
from taskcell.run.sandbox.life import keep_sandbox
from taskcell.run.work import do_work

logger = logging.getLogger(__name__)


class Run:
    def __init__(self, site: Site, order: Order) -> None:
        self.log: Log | None = None
        self.switch: Switch | None = None
        self._site = site
        self._order = order
        self._halt = Halt()
        self.door = Door(order, self._halt)
        self._cancelled_by: Principal | None = None

    async def execute(self) -> Result:
        """Ends in a sealed bundle, whatever happens, as long as the host's disk takes one."""
        site, order = self._site, self._order
        try:
            return await self._live()
        except asyncio.CancelledError:
            await seal_abandoned(site, order)
            raise
        except RunFailure as error:
            return await seal_abandoned(site, order, f"The run was stopped: {error}")
        except Exception as error:
            logger.exception("run %s failed on the host", order.run)
            why = f"The host failed ({type(error).__name__}). See the server's log, and submit again."
            return await seal_abandoned(site, order, why)
        finally:
            self.door.shut()

    def cancel(self, by: Principal) -> None:
        """Too late once the checks have ended: the run then concludes as it would have."""
        self._cancelled_by = self._cancelled_by or by
        message = f"{by.name} cancelled the task. Submit it again to start afresh."
        self._halt.trigger(Reason(code=ReasonCode.CANCELLED, message=message))

    async def _live(self) -> Result:
        site, order = self._site, self._order
        async with AsyncExitStack() as undo:
            self.log = log = await Log.create(site.home.bundle(order.run), order.origin, site.signer)
            undo.push_async_callback(log.close)
            mirrors = Mirrors(site.home, order.project)
            workbench = Workbench(site.home.workbench(order.run), order.base.commit, mirrors)
            undo.push_async_callback(asyncio.to_thread, workbench.remove)
            await log.append(order.started(site))

            registries = await discover(
                site.config, site.home, wanted(order.policy, order.spec), order.environment
            )
            self.switch = switch = Switch(order, site, log, self._halt, registries.registries)
            bundle = BundleWriter(log.folder, log, site.signer)
            network = Network(order, switch, log, registries)
            context = Context(site, order, log, bundle, self._halt, workbench, switch, network)
            await self._attempt(context)
            return await conclude(context)

    async def _attempt(self, context: Context) -> None:
        try:
            take_stock(context)
            async with self._halt.scope():
                await get_ready(context)
            async with with_image(context):
                context.switch.start_clock()
                async with context.network.opened(), prepared(context), cached_setup(context):
                    await context.layers.falling_back(lambda: self._work(context))
            self._halt.check()  # a budget that ran out during the last step counts too
        except LogUnavailable:
            raise
        except RunFailure as failure:
            context.findings.failures.append(failure.reason)
            if self._cancelled_by:
                await context.journal.append(CancelRequested(principal=self._cancelled_by))
        finally:
            self.door.shut()
            await context.switch.close()

    async def _work(self, context: Context) -> None:
        spec = self._order.spec
        if spec.sandbox:
            await keep_sandbox(context, self.door, spec.sandbox)
        elif self._order.entrants:
            self.door.shut()
            await decide(context)
        elif spec.is_replay:
            self.door.shut()
            await replay(context)
        elif spec.build:
            self.door.shut()
            await build_image(context, spec.build)
        elif spec.reprove:
            self.door.shut()
            await reprove(context)
        else:
            await do_work(context, self.door)
