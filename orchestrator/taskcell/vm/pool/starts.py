"""Keeps the pool's own work out of the way of the VMs that somebody is waiting for."""

import asyncio
import math
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any


class Starts:
    def __init__(self, aftermath: float) -> None:
        """A start is taken to go on for `aftermath` seconds more, in which its run sets the guest up."""
        self._aftermath = aftermath
        self._under_way = 0
        self._quiet_from = -math.inf
        self._work: asyncio.Task[None] | None = None

    @contextmanager
    def one(self) -> Iterator[None]:
        self._under_way += 1
        self._interrupt()
        try:
            yield
        finally:
            self._under_way -= 1
            self._quiet_from = time.monotonic() + self._aftermath

    async def lull(self) -> None:
        while self._under_way or time.monotonic() < self._quiet_from:
            await asyncio.sleep(self._aftermath if self._under_way else self._quiet_from - time.monotonic())

    async def giving_way(self, work: Coroutine[Any, Any, None]) -> None:
        """Do the work, unless or until a start is in progress."""
        if self._under_way or time.monotonic() < self._quiet_from:
            work.close()
            return
        self._work = task = asyncio.create_task(work)
        try:
            await asyncio.wait([task])
        finally:
            self._interrupt()
            await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    def _interrupt(self) -> None:
        """Only once, so that the work's own clearing up is never cut short."""
        if self._work:
            self._work.cancel()
            self._work = None
