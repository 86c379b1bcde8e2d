"""Keeps playing rounds, and hands what they place to each host's queue. Every API node runs one."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from sqlalchemy import Engine

from taskcell.fleet.scheduling.queue import Sender
from taskcell.fleet.scheduling.rounds import note_handed_over, play_round

_TICK = 0.25  # seconds between rounds that nobody asked for
_REST = 4  # times as long as a round that placed nothing took, so that a flood of submissions shares rounds

logger = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, engine: Engine, sender: Sender, term: float, tick: float = _TICK) -> None:
        self._engine = engine
        self._sender = sender
        self._term = term
        self._tick = tick
        self._asked = asyncio.Event()
        self._in_touch_since = self._last_round = time.monotonic()

    def ask(self) -> None:
        """Something has changed: play a round soon."""
        self._asked.set()

    @asynccontextmanager
    async def running(self, tell: Callable[[str], Awaitable[None]]) -> AsyncIterator[None]:
        """`tell` hears of each run that was handed over, and only saves its host the wait for a poll."""
        playing = asyncio.create_task(self._play(tell), name="scheduler")
        try:
            yield
        finally:
            playing.cancel()
            await asyncio.wait([playing])

    async def _play(self, tell: Callable[[str], Awaitable[None]]) -> None:
        async with asyncio.TaskGroup() as telling:
            while True:
                self._asked.clear()
                began, placed = time.monotonic(), []
                try:
                    for run in (placed := await asyncio.to_thread(self._round)):
                        telling.create_task(_quietly(tell(run)))
                except Exception as error:
                    self._in_touch_since = time.monotonic()
                    logger.warning("could not schedule: %s", error)
                    await asyncio.sleep(1)
                rest = 0 if placed else min(_REST * (time.monotonic() - began), self._tick)
                await asyncio.sleep(rest)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._asked.wait(), self._tick - rest)

    def _round(self) -> list[str]:
        # After an outage every lease has run out, so the hosts first get their chance to renew.
        if (moment := time.monotonic()) - self._last_round > self._term / 2:  # this node was suspended
            self._in_touch_since = moment
        self._last_round, reap = moment, moment - self._in_touch_since > self._term / 2
        tickets = play_round(self._engine, self._term, reap=reap)
        for ticket in tickets:
            self._sender.send(ticket.id, ticket.run, ticket.host)
        note_handed_over(self._engine, tickets)
        return [ticket.run for ticket in tickets]


async def _quietly(telling: Awaitable[None]) -> None:
    try:
        await telling
    except Exception as error:
        logger.debug("a host will find its run at its next poll: %s", error)
