"""Repositories that clients have sent. Each belongs to one project, and only git ever reads one.

A node keeps the packs of those that it has opened beside its mirrors, so it downloads each bundle once.
Whether a project may use one is for the records alone to say.
"""

import asyncio
import json
import logging
import shutil
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from sqlalchemy import Engine

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.remote import is_upload
from taskcell.core.upload import Upload, require_small, upload_name
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.history import link_packs, packs_in
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.packing import Packing, create, open_bundle, place, require_whole, tips_of
from taskcell.delivery.trimming import trim
from taskcell.fleet.storage.objects import Objects
from taskcell.fleet.storage.scratch import scratch_folder, writing
from taskcell.fleet.storage.upload_store import CHAIN_LIMIT, UploadStore
from taskcell.fleet.tables.uploads import UploadRow
from taskcell_images.shelf import Shelf

_REFS = "refs.json"

logger = logging.getLogger(__name__)


class Uploads(UploadStore):
    def __init__(self, engine: Engine, objects: Objects, home: Home) -> None:
        super().__init__(engine, objects)
        self._home = home

    async def receive(self, project: str, chunks: AsyncIterable[bytes], after: str | None = None) -> Upload:
        """`chunks` are a git bundle. Raises `BadInput` unless it holds the whole history of its refs.

        It may leave out what the upload `after` holds.
        """
        chain = await asyncio.to_thread(self.chain, project, after) if after else []
        async with scratch_folder(self._home) as scratch:
            bundle, folder, size = scratch / "upload.bundle", scratch / "repository", 0
            earlier = sum(row.size for row in chain)
            with writing(bundle) as file:
                async for chunk in chunks:
                    require_small(earlier + (size := size + len(chunk)))
                    await asyncio.to_thread(file.write, chunk)
            await self._open(chain, folder)
            try:
                refs = await open_bundle(bundle, folder)
                await require_whole(folder)
            except GitError as error:
                cause = str(error).replace(str(bundle), "the body")
                raise BadInput(
                    f"the upload is not a whole git bundle ({cause}); "
                    "make one with `git bundle create FILE BRANCH`"
                ) from None
            if rewritten := len(chain) == CHAIN_LIMIT:  # as a whole, which lets the chain go in time
                bundle, after = await Packing(refs, Git(folder)).write(), None
            upload = Upload(repo=upload_name(refs), size=bundle.stat().st_size, commits=tips_of(refs))
            upload = await asyncio.to_thread(self.keep, project, upload, bundle, after)
            if not rewritten:
                await self._shelve(project, chain[0].repo if chain else upload.repo, folder, refs)
            return upload

    @asynccontextmanager
    async def staged(self, project: str, repo: str | None) -> AsyncIterator[Path | None]:
        """The upload as a bare repository on this machine, or None if `repo` names no upload."""
        if repo is None or not is_upload(repo):
            yield None
            return
        async with scratch_folder(self._home) as scratch:
            await self._open(await asyncio.to_thread(self.chain, project, repo), scratch / "repository")
            yield scratch / "repository"

    async def _open(self, chain: list[UploadRow], folder: Path) -> None:
        """From the last of the chain that this node has opened before."""
        done = len(chain)
        while done and not await self._restore(chain[0].repo, chain[done - 1], folder):
            done -= 1
        bundle = folder.with_name("earlier.bundle")
        for row in chain[done:]:
            await asyncio.to_thread(self.download, row, bundle)
            refs = await open_bundle(bundle, folder)
            bundle.unlink()
            if row is chain[-1]:
                await self._shelve(row.project, chain[0].repo, folder, refs)

    async def _restore(self, first: str, row: UploadRow, folder: Path) -> bool:
        shelf, entry = self._shelf(row.project, first), None
        try:
            if entry := shelf.hold(row.repo):
                refs = json.loads((entry.path / _REFS).read_bytes())
                await create(folder, refs)
                await asyncio.to_thread(link_packs, entry.path, folder / "objects/pack", packs_in(entry.path))
                await place(folder, refs)
        except (GitError, OSError, ValueError) as error:
            logger.warning("what was kept of %s is of no use: %s", row.repo, error)
            if entry:
                shelf.drop(entry)
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
            return False
        finally:
            if entry:
                entry.release()
        return entry is not None

    async def _shelve(self, project: str, first: str, folder: Path, refs: Mapping[str, str]) -> None:
        packs = folder / "objects/pack"

        async def fill(draft: Path) -> None:
            await asyncio.to_thread(link_packs, packs, draft, packs_in(packs))
            (draft / _REFS).write_text(json.dumps(refs))

        try:
            (await self._shelf(project, first).obtain(upload_name(refs), fill, lambda: None)).release()
        except OSError as error:
            logger.warning("an opened upload could not be kept: %s", error)
        await asyncio.to_thread(trim, self._home)

    def _shelf(self, project: str, first: str) -> Shelf:
        """A chain's own."""
        return Mirrors(self._home, project).shelf(f"opened {first}")
