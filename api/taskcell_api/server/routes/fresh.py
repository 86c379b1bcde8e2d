"""Lets any number of callers cost no more than one."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from typing import Generic, TypeVar

_T = TypeVar("_T")


class Fresh(Generic[_T]):
    """Callers share the look that is under way, and then its answer or its error for `seconds`."""

    def __init__(self, look: Callable[[], Coroutine[None, None, _T]], seconds: float) -> None:
        self._look = look
        self._seconds = seconds
        self._latest: asyncio.Task[_T] | None = None
        self._stale_at = math.inf

    async def get(self) -> _T:
        if self._latest is None or time.monotonic() >= self._stale_at:
            self._stale_at = math.inf
            self._latest = asyncio.create_task(self._renew())
        return await asyncio.shield(self._latest)

    async def _renew(self) -> _T:
        try:
            return await self._look()
        finally:
            self._stale_at = time.monotonic() + self._seconds
