"""The commits of all a forge's branches and tags, for asking which of them hold a commit.

They are kept apart from the repository's mirror, and never reach a workbench.
"""

import asyncio
import dataclasses
import hashlib
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from taskcell.delivery.access import Access
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.history import History, link_packs, packs_in
from taskcell.delivery.mirror import Mirrors, entries_of
from taskcell.delivery.workbench import Workbench
from taskcell_images.shelf import Shelf

_MOST_PACKS = 64  # each fetch that brings something adds one; past this, the next starts afresh
_REFS = "packed-refs"


@asynccontextmanager
async def commit_graph(access: Access, sample: str, mirrors: Mirrors | None) -> AsyncIterator[Git]:
    """Without files, if the server can. `sample` shows the kind of hash. Raises `GitError`.

    Its refs are the forge's of this moment. It may also have commits that none of them holds any longer.
    """
    async with AsyncExitStack() as stack:
        if mirrors:
            folder = await stack.enter_async_context(mirrors.scratch())
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="taskcell-")))
        bench = Workbench(folder, sample)
        bench.create()
        history = History(bench.git, sample)
        shelf = mirrors and dataclasses.replace(mirrors.shelf(f"commits of {access.git_url}"), keep=1)
        if not (shelf and await _updated(access, history, shelf)):
            await _fetch(access, folder)
        if shelf:
            with suppress(OSError):  # the next submission will only be slower
                await _keep(history, shelf)
        yield bench.git


async def _updated(access: Access, history: History, shelf: Shelf) -> bool:
    """From what was kept, if that can be done. If not, the repository is left empty."""
    try:
        with entries_of(shelf) as entries:
            if not entries or len(packs := packs_in(entries[0].path)) > _MOST_PACKS:
                return False
            await asyncio.to_thread(link_packs, entries[0].path, history.folder, packs)
            shutil.copyfile(entries[0].path / _REFS, history.git.folder / _REFS)
        for name in packs:  # tells git that the trees are absent by design
            (history.folder / name).with_suffix(".promisor").touch()
        await _fetch(access, history.git.folder)
    except (GitError, OSError):
        await asyncio.to_thread(history.clear)
        return False
    return True


async def _fetch(access: Access, folder: Path) -> None:
    settings = {**access.git_settings, "remote.forge.url": access.git_url, "fetch.unpackLimit": "1"}
    wanted = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
    git = Git(folder, settings, hidden=access.secrets)
    await git.run("fetch", "-q", "--filter=tree:0", "--prune", "forge", *wanted)


async def _keep(history: History, shelf: Shelf) -> None:
    await history.git.run("pack-refs", "--all")
    refs, packs = (history.git.folder / _REFS).read_bytes(), packs_in(history.folder)

    async def fill(draft: Path) -> None:
        await asyncio.to_thread(link_packs, history.folder, draft, packs)
        (draft / _REFS).write_bytes(refs)

    key = hashlib.sha256(repr((refs, sorted(packs))).encode()).hexdigest()
    (await shelf.obtain(key, fill, lambda: None)).release()
