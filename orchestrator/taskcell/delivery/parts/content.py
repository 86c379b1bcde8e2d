"""The LFS content of one run, and the project's cache of what was downloaded."""

import asyncio
import hashlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from taskcell.core.units import GIB, format_size
from taskcell.core.upload import UPLOAD_LIMIT
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.parts.batch import LfsServer, endpoint_of
from taskcell.delivery.parts.errors import Unavailable, before
from taskcell.delivery.parts.reach import Reach
from taskcell.delivery.parts.sources import ENCLOSED_LFS, Sources
from taskcell.delivery.parts.store import Pointer, Store, trim
from taskcell.delivery.parts.urls import is_own_server

CACHE_LIMIT = 10 * GIB  # of a home, for all its projects
NEW_LIMIT = GIB  # that a run's changes may add


class Content:
    """`room` bounds what is fetched, in bytes."""

    def __init__(self, folder: Path, reach: Reach, mirrors: Mirrors | None, room: int) -> None:
        self.store = Store(folder)
        self.received: set[Pointer] = set()  # from a guest or a bundle, so never for the cache
        self.downloaded = 0  # bytes
        self._reach = reach
        self._mirrors = mirrors
        self._limit = self._room = room
        self._fetched: set[Pointer] = set()
        self._failed: dict[tuple[str | None, Pointer], str] = {}
        self._has_upload = False

    def has(self, pointer: Pointer) -> bool:
        return pointer in self.received or pointer in self._fetched

    async def receive(self, archive: Path) -> None:
        """Raises `Unavailable` past the limit."""
        room = NEW_LIMIT - sum(pointer.size for pointer in self.received)
        self.received |= await asyncio.to_thread(self.store.unpack, archive, room)

    async def fetch(
        self, pointers: Collection[Pointer], sources: Sources, url: str | None, deadline: float
    ) -> dict[Pointer, str]:
        """The smallest first. Returns why each of the rest is missing. `url` is `.lfsconfig`'s."""
        where = url or (sources.remote.url if sources.remote else None)
        wanted = []
        for pointer in sorted(set(pointers), key=lambda pointer: (pointer.size, pointer.oid)):
            if self.has(pointer) or (where, pointer) in self._failed:
                continue
            if pointer.size <= self._room:
                self._room -= pointer.size
                wanted.append(pointer)
            else:
                most = format_size(self._limit)
                self._failed[where, pointer] = f"it would pass {most}, a quarter of the policy's limits.disk"
        try:
            async with before(deadline):
                failed = await self._find(wanted, sources, url) if wanted else {}
        except Unavailable as error:
            failed = dict.fromkeys(self._lacking(wanted), str(error))
        for pointer, why in failed.items():
            self._room += pointer.size
            self._failed[where, pointer] = why + "; or run `git lfs fetch` in your clone" * sources.is_local
        self._fetched.update(pointer for pointer in wanted if (where, pointer) not in self._failed)
        return {pointer: self._failed[where, pointer] for pointer in pointers if not self.has(pointer)}

    async def _find(self, wanted: list[Pointer], sources: Sources, url: str | None) -> dict[Pointer, str]:
        if sources.upload and not self._has_upload:
            self._has_upload = True
            await self._open_enclosed(sources.upload)
        for clone in sources.clones:
            await asyncio.to_thread(self.store.copy_from, clone.lfs, self._lacking(wanted))
        if not (wanted := self._lacking(wanted)):
            return {}
        return await self._download(wanted, sources, url)

    async def _download(self, wanted: list[Pointer], sources: Sources, url: str | None) -> dict[Pointer, str]:
        remote = sources.remote
        if remote and is_own_server(url, remote):
            access = await self._reach.repository(remote)
            endpoint = endpoint_of(access)
        elif url:
            access = await self._reach.server(url)
            endpoint = access.remote.url
        else:
            raise Unavailable("no LFS server is known for it")
        if cache := self._cache(f"{endpoint} {bool(access.token)}"):
            await asyncio.to_thread(cache.touch, wanted)
            await asyncio.to_thread(self.store.copy_from, cache, wanted)
        if not (wanted := self._lacking(wanted)):
            return {}
        failed = await LfsServer(self._reach, access, endpoint, self.store).download(wanted)
        arrived = [pointer for pointer in wanted if pointer not in failed]
        self.downloaded += sum(pointer.size for pointer in arrived)
        if cache and arrived:
            await asyncio.to_thread(cache.copy_from, self.store, arrived)
            await asyncio.to_thread(trim, cache.folder.parent, CACHE_LIMIT)
        return failed

    async def _open_enclosed(self, upload: Path) -> None:
        self.store.folder.mkdir(parents=True, exist_ok=True)
        archive = self.store.folder / "enclosed.tar"
        with suppress(GitError, Unavailable):
            git = Git(upload, file_limit=UPLOAD_LIMIT)
            await git.run("archive", "--format=tar", ENCLOSED_LFS, into=archive)
            await asyncio.to_thread(self.store.unpack, archive, UPLOAD_LIMIT)
        archive.unlink()

    def _cache(self, server: str) -> Store | None:
        if self._mirrors is None:
            return None
        name = hashlib.sha256(f"{self._mirrors.project}\0{server}".encode(errors="replace")).hexdigest()
        return Store(self._mirrors.home.root / "lfs" / name[:32])

    def _lacking(self, pointers: list[Pointer]) -> list[Pointer]:
        return [pointer for pointer in pointers if not self.store.holds(pointer)]
