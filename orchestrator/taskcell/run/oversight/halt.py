"""Stops whatever step a run is in, while leaving it able to save its work and clean up."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from taskcell.core.errors import RunFailure
from taskcell.core.reasons import Reason, ReasonCode

_HOST_FAILED = Reason(code=ReasonCode.HOST_LOST, message="The host failed. See the server's log.")


class Halt:
    """Only code inside a `scope` is interrupted. Scopes must not nest within one task."""

    def __init__(self) -> None:
        self.reason: Reason | None = None
        self._scopes: set[asyncio.Timeout] = set()

    def trigger(self, reason: Reason) -> None:
        """The first reason stands."""
        if self.reason is None:
            self.reason = reason
            for scope in self._scopes:
                scope.reschedule(0)

    def check(self) -> None:
        if self.reason is not None:
            raise RunFailure(self.reason.code, self.reason.message)

    @asynccontextmanager
    async def scope(self) -> AsyncIterator[None]:
        """Raises `RunFailure` in place of its body, once the run is halted."""
        self.check()
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._scopes.add(scope)
                yield
        except TimeoutError:
            if scope.expired():
                self.check()
            raise
        finally:
            self._scopes.discard(scope)

    @asynccontextmanager
    async def alongside(self, step: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
        """Takes the step while the body runs. Leaving waits for both, and raises the first failure.

        A failure halts the other side and does not cancel it, so that it still logs and cleans up.
        """
        failures: list[Exception] = []

        def fail(error: Exception) -> None:
            failures.append(error)
            self.trigger(error.reason if isinstance(error, RunFailure) else _HOST_FAILED)

        async def take() -> None:
            try:
                await step()
            except Exception as error:
                fail(error)

        async with asyncio.TaskGroup() as group:
            group.create_task(take())
            try:
                yield
            except Exception as error:
                fail(error)
        if failures:
            raise failures[0]
