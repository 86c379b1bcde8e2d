"""Gets a run's evidence off its host: a copy while it runs, and its bundle before its result counts."""

import asyncio
import logging
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.core.result import Result
from taskcell.core.units import MIB
from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.database import OUTAGES, persist
from taskcell.fleet.storage import copies
from taskcell.fleet.storage.objects import Objects
from taskcell.fleet.workers import salvage
from taskcell.fleet.workers.sessions import Sessions
from taskcell.proof import pack
from taskcell.proof.files import file_digest
from taskcell.proof.layout import ATTESTATION
from taskcell.run.order import Order, Site

_POLL = 1.0  # seconds between looks at a run's checkpoint

logger = logging.getLogger(__name__)


class Custody:
    """One machine's, where evidence stays in the home."""

    @asynccontextmanager
    async def copying(self, run: str) -> AsyncIterator[None]:
        yield

    async def secure_verdict(self, run: str) -> None:
        """Within `copying`. Once it returns, another host could finish the run's delivery."""

    async def adopt(self, site: Site, order: Order, lost: str) -> None:
        """Bring here what there is of a run that started on the host `lost`."""

    async def publish(self, result: Result) -> Result:
        """The result, with the place where its bundle now is."""
        return result

    async def release(self, run: str) -> None:
        """Its result is recorded."""


class BucketCustody(Custody):
    def __init__(self, home: Home, objects: Objects, sessions: Sessions, trusted: TrustedKeys) -> None:
        self._home = home
        self._objects = objects
        self._sessions = sessions
        self._trusted = trusted
        self._copiers: dict[str, copies.Copier] = {}

    @asynccontextmanager
    async def copying(self, run: str) -> AsyncIterator[None]:
        self._copiers[run] = copies.Copier(self._objects, run, self._home.bundle(run))
        keeping_up = asyncio.create_task(self._keep_up(run))
        try:
            yield
        finally:
            keeping_up.cancel()
            del self._copiers[run]

    async def secure_verdict(self, run: str) -> None:
        if copier := self._copiers.get(run):
            await persist(copier.secure_verdict)

    async def adopt(self, site: Site, order: Order, lost: str) -> None:
        await salvage.adopt(self._objects, site, order, lost, await persist(lambda: self._trusted.of(lost)))

    async def publish(self, result: Result) -> Result:
        """Under a name that only this bundle can have, so that it never takes another's place."""
        folder = self._home.bundle(result.run)
        if not (folder / ATTESTATION).exists():
            return result
        digest = await asyncio.to_thread(file_digest, folder / ATTESTATION)
        key = f"bundles/{result.run}/{self._sessions.host}-{digest[:16]}.tar.gz"

        def upload() -> int:
            with tempfile.SpooledTemporaryFile(8 * MIB, dir=str(folder.parent)) as archive:
                pack(folder, archive)
                self._objects.put(key, archive)
                return archive.seek(0, os.SEEK_END)

        size = await persist(upload)
        await persist(lambda: self._sessions.note_archive(result.run, key, size))
        return result.model_copy(update={"bundle": self._objects.url(key)})

    async def release(self, run: str) -> None:
        with suppress(*OUTAGES):  # gc removes what is left
            if await asyncio.to_thread(self._sessions.is_published, run):
                await asyncio.to_thread(copies.discard, self._objects, run)

    async def _keep_up(self, run: str) -> None:
        """An outage of the bucket does not stop a run, which only has more to copy afterwards."""
        while True:
            await asyncio.sleep(_POLL)
            try:
                await asyncio.to_thread(self._copiers[run].catch_up)
            except (TaskcellError, OSError) as error:
                logger.warning("could not copy the log of run %s: %s", run, error)
