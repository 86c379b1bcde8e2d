"""A VM that waits, paused, for whichever run first asks for its kind."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from taskcell.core.errors import VmFailure
from taskcell.core.ids import new_id
from taskcell.vm import disks
from taskcell.vm.channel import Service
from taskcell.vm.launcher import Launched, Launcher, LaunchRequest
from taskcell.vm.pool.demand import Kind

_WAKING_SECONDS = 2  # at native speed; past that, a new VM is the quicker way

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Spare:
    kind: Kind
    lost: asyncio.Task[VmFailure]
    _launched: Launched
    _services: dict[str, Service]  # empty until it is taken, so its guest can reach nothing
    _snapshot_key: str
    _inodes: list[int | None]
    _undo: AsyncExitStack

    @classmethod
    async def start(cls, launcher: Launcher, kind: Kind) -> Self:
        services: dict[str, Service] = {}
        request = replace(kind.request, id=f"pool-{new_id()}", services=services, progress=logger.info)
        key = await launcher.snapshot_key(request)
        async with AsyncExitStack() as undo:
            launched = await undo.enter_async_context(launcher.launch_unnamed(request))
            inodes = list(map(_inode, launched.sources))
            await launched.vm.pause()
            lost = asyncio.create_task(launched.guest.lost())
            undo.callback(lost.cancel)
            return cls(kind, lost, launched, services, key, inodes, undo.pop_all())

    async def hand_over(self, request: LaunchRequest, snapshot_key: str) -> Launched:
        """Raises `VmFailure` unless it is as good as a VM that was started just now."""
        launched = self._launched
        inodes = list(map(_inode, launched.sources))
        if snapshot_key != self._snapshot_key or inodes != self._inodes or None in inodes:
            raise VmFailure("What it was started from has since been replaced.")
        disks.require_space(launched.scratch, request.disk, purpose="Its disk", advice="")
        self._services.update(request.services)
        try:
            async with asyncio.timeout(_WAKING_SECONDS * launched.guest.patience):
                await launched.vm.resume()
                await launched.guest.activate(request.hostname)
        except TimeoutError:
            raise VmFailure("Its guest did not answer.") from None
        return replace(launched, pooled=True)

    async def end(self) -> None:
        await self._undo.aclose()

    async def discard(self) -> None:
        """For one that no run has used, so that no run should fail for it."""
        try:
            await self.end()
        except (OSError, VmFailure) as error:
            logger.warning("a pooled VM could not be cleared away: %s", error)


def _inode(path: Path) -> int | None:
    """The VM holds its sources open, so no other file can be given their numbers."""
    with suppress(OSError):
        return path.stat().st_ino
    return None
