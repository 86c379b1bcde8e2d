"""Puts a change's LFS content where its branch is about to go."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from taskcell.core.text import one_line
from taskcell.delivery.access import Access
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.ownership import as_owner
from taskcell.delivery.parts.batch import LfsServer, endpoint_of
from taskcell.delivery.parts.clones import Clone
from taskcell.delivery.parts.declared import read_declared
from taskcell.delivery.parts.reach import Reach
from taskcell.delivery.parts.store import Pointer, Store
from taskcell.delivery.parts.urls import is_own_server
from taskcell.proof.layout import MAX_UNPACKED

ARCHIVE = "change.lfs.tar"  # in a bundle


async def hand_over(bundle: Path, git: Git, commit: str, branch: str, to: Access | Path) -> None:
    """Safe to repeat. `git` has the commit, and `to` is a forge or a clone. Raises `GitError`."""
    if not (bundle / ARCHIVE).is_file():
        return
    declared = await read_declared(git, commit)
    with tempfile.TemporaryDirectory(dir=git.folder, prefix="lfs-") as folder:
        store = Store(Path(folder))
        kept = await asyncio.to_thread(store.unpack, bundle / ARCHIVE, MAX_UNPACKED)
        paths = {pointer: path for path, pointer in declared.pointers.items() if pointer in kept}
        if not paths:
            return
        if isinstance(to, Path):
            await _store(store, list(paths), to)
            return
        if not is_own_server(declared.lfs_config.get("lfs.pushurl") or declared.lfs_url, to.remote):
            raise GitError(
                ".lfsconfig names an LFS server other than the forge's, and the host has no login for it; "
                f"push the branch yourself, with the content in {ARCHIVE}"
            )
        server = LfsServer(Reach(to, to.environment), to, endpoint_of(to), store)
        for pointer, why in (await server.upload(list(paths), branch)).items():
            raise GitError(f"the LFS content of {one_line(paths[pointer])} was not taken: {why}")


async def _store(store: Store, pointers: Sequence[Pointer], clone: Path) -> None:
    """By tar, since only another process can write with the rights of the clone's owner."""
    theirs, archive = (await Clone.at(clone)).lfs, store.folder / "new.tar"
    await asyncio.to_thread(store.pack, [each for each in pointers if not theirs.holds(each)], archive)
    extract = ("tar", "--extract", "--touch", "--no-same-owner", "--file=-", f"--directory={theirs.folder}")
    for command in (("mkdir", "-p", str(theirs.folder)), extract):
        with archive.open("rb") as content:
            process = await asyncio.create_subprocess_exec(
                *as_owner(clone),
                *command,
                env={"PATH": os.environ.get("PATH", os.defpath)},
                stdin=content,
                stderr=asyncio.subprocess.PIPE,
            )
        _, complaints = await process.communicate()
        if process.returncode:
            raise GitError(f"its LFS content could not be stored ({one_line(os.fsdecode(complaints), 300)})")
