"""A check VM that starts while the agent works, and waits for the change.

Until it is taken it has the base's history, has checked nothing out and has run nothing of the repository's.
So it is as fresh as one that starts after the turn.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Self

from taskcell.core.errors import RunFailure, VmFailure
from taskcell.core.text import one_line
from taskcell.run.caching.layers import Layer
from taskcell.run.context import Context
from taskcell.run.guests.starting import EquippedVm, equipped_vm
from taskcell.vm.rehearsal import rehearse


class Standby:
    """Entering begins to start the VM. Leaving destroys it, unless it was taken."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._layer = context.layers.layer
        self._vm: EquippedVm | None = None
        self._undo = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._starting = asyncio.create_task(self._start())
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is asyncio.CancelledError:
            self._starting.cancel()
        async with self._undo:
            await self._started()

    async def take(self, layer: Layer | None) -> AbstractAsyncContextManager[EquippedVm] | None:
        """Once. None if it is not running, or not from that layer; it has then made room for another VM."""
        await self._started()
        vm, self._vm = self._vm, None
        if vm and layer is self._layer and await self._answers(vm):
            return self._handed_over(vm)
        await self._undo.aclose()
        return None

    async def _answers(self, vm: EquippedVm) -> bool:
        try:
            async with self._context.halt.scope():
                await vm.launched.guest.health()
        except VmFailure:
            return False
        return True

    @asynccontextmanager
    async def _handed_over(self, vm: EquippedVm) -> AsyncIterator[EquippedVm]:
        async with self._undo:
            yield vm

    async def _started(self) -> None:
        if not self._starting.cancelling():
            await self._starting
        await asyncio.wait([self._starting])

    async def _start(self) -> None:
        """A failure must not cost the agent its turn. If its cause lasts, the next VM meets it too."""
        context, layer = self._context, self._layer
        try:
            async with AsyncExitStack() as undo:
                vm = await undo.enter_async_context(equipped_vm(context, "check", layer))
                async with context.halt.scope():
                    await vm.workspace.stock(context.order.branch, layer.pack if layer else None)
                    if not vm.launched.pooled:  # the pool has done it
                        await rehearse(vm.launched.guest, equipped=True)
                self._undo.push_async_exit(undo.pop_all())
                self._vm = vm
        except RunFailure as failure:
            if not context.halt.reason:
                context.progress(f"no check VM stands by, so one starts later: {one_line(str(failure), 400)}")
