"""Puts an ended run's bundle on this node, whichever host sealed it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from sqlalchemy import Engine
from sqlmodel import Session

from taskcell.core.errors import Conflict, NotFound
from taskcell.core.home import Home
from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.storage.objects import Objects
from taskcell.fleet.storage.scratch import scratch_folder, writing
from taskcell.fleet.tables.runs import ArchiveRow, RunRow
from taskcell.fleet.views import Removal
from taskcell.proof import unpack
from taskcell.proof.keyring import Keyring
from taskcell.run.sealed import SealedRun


class SealedRuns:
    def __init__(self, engine: Engine, objects: Objects, home: Home) -> None:
        self._engine = engine
        self._objects = objects
        self._home = home

    @asynccontextmanager
    async def staged(
        self, project: str, run: str, seal_sha256: str | None = None
    ) -> AsyncIterator[SealedRun]:
        """Verified by a key that this fleet trusts. Raises `TaskcellError`, or one of the `OUTAGES`."""
        async with AsyncExitStack() as stack:
            folder = self._home.bundle(run)
            if key := await asyncio.to_thread(self._archive_key, project, run):
                scratch = await stack.enter_async_context(scratch_folder(self._home))
                folder = await asyncio.to_thread(self._download, key, scratch)
            sealed = await asyncio.to_thread(lambda: SealedRun.verified(folder, self._keys(), project, run))
            if seal_sha256 not in (None, sealed.seal_sha256):
                raise Conflict(f"the bundle of run {run} is no longer the one that this task was built from")
            yield sealed

    def _archive_key(self, project: str, run: str) -> str | None:
        """None on one machine, where a bundle stays in the home."""
        with Session(self._engine) as db:
            row = db.get(RunRow, run)
            if row is None or row.project != project:
                raise NotFound(f"this project has no run {run}; `taskcell runs` lists a task's")
            if row.removal:
                removal = Removal.model_validate(row.removal)
                raise Conflict(
                    f"the bundle of run {run} was removed on {removal.time:%Y-%m-%d} by {removal.by}, "
                    "so nothing can be built on it; submit a new task"
                )
            archive = db.get(ArchiveRow, (run, row.sealed_by or ""))
            return archive.key if archive else None

    def _download(self, key: str, scratch: Path) -> Path:
        archive, folder = scratch / "bundle.tar.gz", scratch / "bundle"
        with writing(archive) as file:
            self._objects.get(key, file)
        unpack(archive, folder)
        archive.unlink()
        return folder

    def _keys(self) -> bytes:
        own = b"".join(key.pem for key in Keyring(self._home.keys).public_keys())
        return TrustedKeys(self._engine).pem() + own
