"""What this host has fetched before, so that it fetches only what is new.

A mirror belongs to one project and one repository. It is a shelf with an entry for each recent base: the
packs of exactly that commit's history. Entries and workbenches share those packs as hard links, so nothing
is copied, no entry depends on another, and any of them can be removed while runs go on.

An entry is made from a workbench that has only just been fetched, so nothing from a guest is ever in one.
A mirror answers for nobody: the repository is asked each time, with the task's own credentials.
"""

import asyncio
import hashlib
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.errors import VmFailure
from taskcell.core.home import Home
from taskcell.core.ids import new_id
from taskcell.delivery.git import GitError
from taskcell.delivery.history import History, Packs, link_packs, packs_in
from taskcell.delivery.trimming import mirrors_folder, trim
from taskcell.vm import folders
from taskcell_images.shelf import Hold, Shelf

BASES = 8  # kept of each repository

Pull = Callable[[], Awaitable[object]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mirrors:
    """One project's. They lie in the home and not the cache, which other homes may share."""

    home: Home
    project: str

    def shelf(self, name: str) -> Shelf:
        with suppress(OSError):  # whoever uses the shelf will meet the cause
            mirrors_folder(self.home).mkdir(mode=0o700, parents=True, exist_ok=True)
        digest = hashlib.sha256(os.fsencode(f"{self.project}\0{name}")).hexdigest()[:32]
        return Shelf(mirrors_folder(self.home) / digest, BASES)

    def knows(self, name: str) -> bool:
        return bool(_tips(self.shelf(name)))

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """For a workbench that no run owns, on the mirrors' disk. Raises `GitError`."""
        async with AsyncExitStack() as stack:
            try:
                folder = await stack.enter_async_context(folders.claim(self.home.staging, new_id()))
            except VmFailure as failure:
                raise GitError(f"this host has no room for it: {failure.__cause__}") from None
            yield folder

    async def fill(self, name: str, history: History, pull: Pull) -> None:
        """`pull` fetches the commit into the history's empty repository. Raises `GitError`."""
        filling = _Filling(self.shelf(name), history, pull)
        try:
            await filling.run()
        except (GitError, OSError) as error:
            if isinstance(error, GitError) and not filling.borrowed:
                raise
            await asyncio.to_thread(history.clear)
            await pull()
            logger.warning("the mirror %s was of no use, and starts afresh: %s", filling.shelf.folder, error)
            await asyncio.to_thread(_discard, filling.shelf)
        if filling.grown:
            await asyncio.to_thread(trim, self.home)


class _Shallow(Exception):
    """Such a history is not kept: it is small, and its source may be deepened at any time."""


@dataclass
class _Filling:
    shelf: Shelf
    history: History
    pull: Pull
    borrowed: bool = False
    grown: bool = False

    async def run(self) -> None:
        history = self.history
        try:
            entry = await self.shelf.obtain(history.commit, self._grow, lambda: None)
        except _Shallow:
            return
        try:
            if self.grown:
                return
            self.borrowed = True
            await asyncio.to_thread(history.borrow, entry.path, history.commit)
        finally:
            entry.release()
        await self.pull()  # which proves access and brings the tags
        history.forget_tips()

    async def _grow(self, draft: Path) -> None:
        history, known = self.history, dict[str, Packs]()
        with entries_of(self.shelf) as entries:
            for entry in entries:
                self.borrowed = True
                known[entry.path.name] = await asyncio.to_thread(history.borrow, entry.path, entry.path.name)
        await self.pull()
        if known:
            await history.cut(*await self._footing(known))
        if history.is_shallow:
            raise _Shallow
        await asyncio.to_thread(link_packs, history.folder, draft, packs_in(history.folder))
        self.grown = True

    async def _footing(self, known: dict[str, Packs]) -> tuple[str | None, Packs]:
        """The ancestor whose packs hold most of the history."""
        history = self.history
        if ancestors := await history.ancestors():
            nearest = max(ancestors, key=lambda tip: sum(known[tip].values()))
            if entry := self.shelf.hold(nearest):  # which counts as a use
                entry.release()
            return nearest, known[nearest]
        fork = await history.fork_point(known)
        if fork is None or fork == history.commit or history.is_shallow:
            return None, {}
        # The history must be packed anew. Kept by itself, the shared part will serve other branches too.
        packs = await history.pack([fork])

        async def keep(draft: Path) -> None:
            await asyncio.to_thread(link_packs, history.folder, draft, packs)

        (await self.shelf.obtain(fork, keep, lambda: None)).release()
        return fork, packs


def _tips(shelf: Shelf) -> list[Path]:
    return list(shelf.folder.glob("[0-9a-f]*"))


@contextmanager
def entries_of(shelf: Shelf) -> Iterator[list[Hold]]:
    """All of them, held. That is no use of them, so each keeps its place in the order of pruning."""
    with ExitStack() as held:
        entries = []
        for path in _tips(shelf):
            with suppress(FileNotFoundError):
                used = path.stat().st_mtime
                if entry := shelf.hold(path.name):
                    held.callback(entry.release)
                    os.utime(path, (used, used))
                    entries.append(entry)
        yield entries


def _discard(shelf: Shelf) -> None:
    with suppress(OSError), entries_of(shelf) as entries:
        for entry in entries:
            shelf.drop(entry)
