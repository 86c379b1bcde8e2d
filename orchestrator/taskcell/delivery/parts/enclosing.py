"""Adds to an upload the parts that the submitter's clone has, since the fleet cannot read that clone."""

import asyncio
import dataclasses
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from taskcell.core.units import MIB
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.parts.clones import Clone
from taskcell.delivery.parts.declared import read_declared
from taskcell.delivery.parts.inventory import DEPTH_LIMIT, SUBMODULE_LIMIT
from taskcell.delivery.parts.sources import ENCLOSED, ENCLOSED_LFS
from taskcell.delivery.parts.store import Pointer
from taskcell.delivery.published import IDENTITY

SIZE_LIMIT = 512 * MIB  # half of an upload; submodules come first


async def enclose(clone: Path, commits: Sequence[str], git: Git) -> dict[str, str]:
    """Returns the refs to add. `git` borrows the clone's objects, and gains the parts' and their cuts."""
    enclosure, top = _Enclosure(git, SIZE_LIMIT), await Clone.at(clone)
    for commit in commits:
        await enclosure.visit([top], commit, 0)
    refs = {ENCLOSED + commit: commit for commit in enclosure.commits}
    return refs | {ENCLOSED_LFS: await enclosure.commit_content()} if enclosure.files else refs


@dataclass
class _Enclosure:
    git: Git
    room: int
    commits: set[str] = field(default_factory=set)
    files: dict[Pointer, Path] = field(default_factory=dict)

    async def visit(self, clones: Sequence[Clone], commit: str, depth: int) -> None:
        declared = await read_declared(self.git, commit)
        for clone in clones:
            held = await asyncio.to_thread(list, filter(clone.lfs.holds, declared.pointers.values()))
            self.files |= {pointer: clone.lfs.path(pointer) for pointer in held}
        for link in declared.links if depth < DEPTH_LIMIT else ():
            if link.skipped or link.commit in self.commits or len(self.commits) >= SUBMODULE_LIMIT:
                continue
            inner = [submodule for clone in clones for submodule in clone.submodules(link)]
            for submodule in inner:
                self._borrow(submodule.folders[0])
            with suppress(GitError):  # the fleet tries its URL, and says so if that fails too
                size = int(await self.git.text("rev-list", "--objects", "--disk-usage", link.commit))
                if size <= self.room:
                    self.room -= size
                    self.commits.add(link.commit)
                    await self.visit(inner, link.commit, depth + 1)

    async def commit_content(self) -> str:
        """The same content makes the same commit, and so the same upload."""
        chosen, room = [], self.room
        for pointer in sorted(self.files, key=lambda pointer: (pointer.size, pointer.oid)):
            if (room := room - pointer.size) >= 0:
                chosen.append(pointer)
        environment = {**IDENTITY, "GIT_INDEX_FILE": "lfs-index"}
        git = dataclasses.replace(self.git, settings={"core.compression": "0"}, environment=environment)
        paths = os.fsencode("".join(f"{self.files[pointer]}\n" for pointer in chosen))
        blobs = await git.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=paths)
        rows = (f"100644 {blob}\t{each.place}\n" for each, blob in zip(chosen, blobs.split(), strict=True))
        await git.run("update-index", "--add", "--index-info", stdin="".join(rows).encode())
        return await git.text("commit-tree", "-m", "LFS content", await git.text("write-tree"))

    def _borrow(self, folder: Path) -> None:
        with (self.git.folder / "objects/info/alternates").open("ab") as alternates:
            alternates.write(os.fsencode(f"{folder}/objects\n"))
        with suppress(FileNotFoundError):
            cuts = (folder / "shallow").read_bytes()
            with (self.git.folder / "shallow").open("ab") as shallow:
                shallow.write(cuts)
