"""Changes that must be logged and then take effect, with nothing in between."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from taskcell.core.errors import RunFailure, TaskcellError
from taskcell.run.oversight.halt import Halt

logger = logging.getLogger(__name__)

_T = TypeVar("_T")


class Steps:
    """Runs one step at a time, in order, and each to its end even if whoever wanted it has gone.

    A step that raises `RunFailure`, as for want of a log, halts the run.
    """

    def __init__(self, halt: Halt) -> None:
        self._halt = halt
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, step: Callable[[], Awaitable[_T]]) -> asyncio.Task[_T]:
        task = asyncio.create_task(self._take_turn(step))
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def run(self, step: Callable[[], Awaitable[_T]]) -> _T:
        return await asyncio.shield(self.start(step))

    async def _take_turn(self, step: Callable[[], Awaitable[_T]]) -> _T:
        async with self._turn:
            try:
                return await step()
            except RunFailure as failure:
                self._halt.trigger(failure.reason)
                raise

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and not isinstance(error := task.exception(), TaskcellError | None):
            logger.error("a step of the policy switch failed", exc_info=error)
