"""Reads what runs have written, without blocking the event loop."""

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import IO

from sqlalchemy import Engine
from sqlmodel import Session

from taskcell.core.errors import Conflict, NotFound
from taskcell.core.events.base import Entry
from taskcell.core.home import Home
from taskcell.fleet.storage.objects import Objects
from taskcell.fleet.tables.runs import ArchiveRow, RunRow
from taskcell.proof import pack, read_blob, read_entries, read_seal, unpack

_BATCH = 128  # entries
_KEPT = 600.0  # seconds after its last use, for which an API node keeps a bundle unpacked


class Bundles:
    """Those in this home."""

    def __init__(self, home: Home) -> None:
        self.home = home

    def folder(self, run: str) -> Path:
        """Blocks."""
        return self.home.bundle(run)

    async def entries(self, run: str, start: int, stop: int | None = None) -> AsyncIterator[Sequence[Entry]]:
        """In batches, none of them empty."""

        def read_batch() -> list[Entry]:
            return list(islice(read_entries(self.folder(run), start, stop), _BATCH))

        while batch := await asyncio.to_thread(read_batch):
            yield batch
            start += len(batch)

    async def blob(self, run: str, digest: str) -> bytes:
        return await asyncio.to_thread(lambda: read_blob(self.folder(run), digest))

    async def archive(self, run: str, host: str | None = None) -> IO[bytes]:
        """A temporary file for the caller to close. It is made whole first, so no error comes midway."""
        return await asyncio.to_thread(self._archive, run, host)

    def tidy(self) -> None:
        """Blocks."""

    def _archive(self, run: str, host: str | None) -> IO[bytes]:
        folder = self.folder(run)
        if read_seal(folder) is None:
            raise Conflict(
                f"there is no sealed bundle in {folder}: it was removed, or the task's result says why"
            )
        with ExitStack() as on_failure:
            archive = on_failure.enter_context(tempfile.TemporaryFile(dir=folder.parent))
            pack(folder, archive)
            archive.seek(0)
            on_failure.pop_all()
        return archive


class FetchedBundles(Bundles):
    """Those of finished runs, from the fleet's bucket."""

    def __init__(self, home: Home, engine: Engine, objects: Objects) -> None:
        super().__init__(Home(home.root / "fetched", home.cache))
        self._engine = engine
        self._objects = objects
        self._parent = self.home.bundles
        self._parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    def folder(self, run: str) -> Path:
        folder = self.home.bundle(run)
        with suppress(FileNotFoundError):
            os.utime(folder)
            return folder
        with self._archive(run, None) as archive, tempfile.TemporaryDirectory(dir=self._parent) as draft:
            unpack(archive, Path(draft) / run)
            with suppress(OSError):  # another request was quicker
                (Path(draft) / run).rename(folder)
        return folder

    def tidy(self) -> None:
        for folder in self._parent.iterdir():
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - _KEPT:
                    shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}")))

    def _archive(self, run: str, host: str | None) -> IO[bytes]:
        with Session(self._engine) as db:
            row = db.get(ArchiveRow, (run, host or db.get_one(RunRow, run).sealed_by or ""))
        if row is None:
            raise Conflict(f"run {run} has no sealed bundle; its result says why")
        with ExitStack() as on_failure:
            archive = on_failure.enter_context(tempfile.TemporaryFile(dir=self._parent))
            try:
                self._objects.get(row.key, archive)
            except NotFound as error:
                raise Conflict(
                    f"{error}, though taskcell did not remove it; restore it from a backup"
                ) from None
            archive.seek(0)
            on_failure.pop_all()
        return archive
