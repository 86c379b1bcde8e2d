"""Drains the outbox. Each webhook has a lane of its own, so a slow receiver delays only itself."""

import asyncio
import logging
import os
import random
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from taskcell.core.text import one_line
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.webhooks.outbox import Claim, Outbox, collect
from taskcell.fleet.webhooks.posting import Reply, post
from taskcell.gateway.upstream import trust

_WIDTH = 4  # tries at once, from one node to a receiver that is taking its events
_THREADS = 64  # at most; a name that does not resolve holds one for as long as the resolver tries
_POLL = 1.0  # seconds between looks for what other nodes have added
_SWEEP = 3600.0  # seconds between collections
_AFTER_FAULT = 2.0  # seconds

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Schedule:
    """In seconds."""

    delays: tuple[float, ...] = (5, 30, 120, 300, 1800, 3600, 7200, 21600, 50400)  # between tries
    timeout: float = 15  # for a whole try
    claim: float = 60  # after which a try is taken to have died with its node
    last_call: float = 3  # for what is due when the node stops


@asynccontextmanager
async def sending(engine: Engine, vault: Vault, schedule: Schedule | None = None) -> AsyncIterator[None]:
    """Send while inside it. What is left at the end waits for another node, or for the next start."""
    # A loop of its own, since name lookups share a loop's threads, and requests must not wait behind them.
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS, "webhooks"))
    sender = _Sender(engine, vault, schedule or Schedule())
    with ThreadPoolExecutor(1, "webhooks") as thread:
        running = asyncio.wrap_future(thread.submit(loop.run_until_complete, sender.run()))
        running.add_done_callback(lambda _: loop.close())
        try:
            with Outbox(engine).watched(lambda: loop.call_soon_threadsafe(sender.wake)):
                yield
        finally:
            loop.call_soon_threadsafe(sender.stop)
            await asyncio.shield(running)


class _Sender:
    def __init__(self, engine: Engine, vault: Vault, schedule: Schedule) -> None:
        self._engine = engine
        self._outbox = Outbox(engine)
        self._vault = vault
        self._schedule = schedule
        self._trusted = cache(lambda: trust(os.environ))  # slow to load, and most servers never need it
        self._lanes: dict[str, asyncio.Task[None]] = {}
        self._news = asyncio.Event()
        self._stopping = False
        self._next_sweep = 0.0

    def wake(self) -> None:
        self._news.set()

    def stop(self) -> None:
        self._stopping = True
        self._news.set()

    async def run(self) -> None:
        while not self._stopping:
            self._news.clear()
            pause = await self._open_lanes()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), pause)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._schedule.last_call):
                await self._open_lanes()
                while self._lanes:
                    await asyncio.wait(self._lanes.values())
                    await self._open_lanes()
        for lane in self._lanes.values():
            lane.cancel()
        await asyncio.gather(*self._lanes.values(), return_exceptions=True)

    async def _open_lanes(self) -> float:
        """Returns the seconds until the next look."""
        try:
            if time.monotonic() >= self._next_sweep:
                self._next_sweep = time.monotonic() + _SWEEP
                await asyncio.to_thread(collect, self._engine)
            turns = await asyncio.to_thread(self._outbox.turns)
        except Exception as error:
            _report(error)
            return _AFTER_FAULT
        # Only this process writes to an SQLite file, and `wake` tells of that.
        pause = _SWEEP if self._engine.dialect.name == "sqlite" else _POLL
        for webhook in turns.keys() - self._lanes.keys():
            if (wait := turns[webhook] - time.time()) > 0:
                pause = min(pause, wait)
            else:
                self._lanes[webhook] = asyncio.create_task(self._lane(webhook))
        return pause

    async def _lane(self, webhook: str) -> None:
        width = 1
        try:
            while claims := await asyncio.to_thread(self._outbox.claim, webhook, width, self._schedule.claim):
                async with asyncio.TaskGroup() as group:
                    tries = [group.create_task(self._try(claim)) for claim in claims]
                width = _WIDTH if all(taken.result() for taken in tries) else 1
        except Exception as error:
            _report(error)
            await asyncio.sleep(_AFTER_FAULT)
        finally:
            del self._lanes[webhook]
            self.wake()

    async def _try(self, claim: Claim) -> bool:
        delays = self._schedule.delays
        if claim.number > len(delays) + 1:
            reply = Reply(None, "the node that made the last try stopped before it had a reply")
        else:
            try:
                reply = await post(claim, self._vault, self._trusted, self._schedule.timeout)
            except asyncio.CancelledError:
                with suppress(SQLAlchemyError):  # the claim then runs out by itself
                    await asyncio.to_thread(self._outbox.release, claim)
                raise
        again = None
        if reply.trouble is not None:
            if claim.number <= len(delays) and reply.status != HTTPStatus.GONE:
                again = max(delays[claim.number - 1] * random.uniform(0.8, 1.2), reply.pause)
            logger.log(
                logging.WARNING if again is None else logging.INFO,
                "webhook %s did not take %s at try %d: %s; %s",
                *(claim.webhook, claim.delivery, claim.number, reply.trouble),
                "giving up" if again is None else f"trying again in {again:.0f} s",
            )
        await asyncio.to_thread(self._outbox.settle, claim, reply.status, reply.trouble, again)
        return reply.trouble is None


def _report(error: Exception) -> None:
    cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
    if isinstance(cause, SQLAlchemyError):
        logger.warning("cannot use the webhooks' outbox for now: %s", one_line(str(cause)))
    else:
        logger.error("sending webhooks failed", exc_info=error)
